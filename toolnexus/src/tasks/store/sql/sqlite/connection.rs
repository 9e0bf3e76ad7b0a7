//! Runs SQLite's blocking calls on threads that each own one connection.
//!
//! Handing work to another thread costs more than most statements do. So a job is a closure, which
//! may run a whole transaction. The threads are not Tokio's, which sync tools can use up.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};
use tokio::sync::{mpsc, oneshot};

use super::DIALECT;
use crate::support::error::StoreError;
use crate::tasks::store::sql::statement::{Argument, Executed, Row, expand, valid_text};

/// How many jobs may wait for a thread. Further ones wait to be queued.
const MAX_QUEUED_JOBS: usize = 64;

type Job = Box<dyn FnOnce(&mut Session<'_>) + Send>;

/// The threads of some connections, which end when this is dropped.
pub(super) struct Connections(mpsc::Sender<Job>);

impl Connections {
    pub(super) fn start(name: &str, connections: Vec<Connection>) -> std::io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>(MAX_QUEUED_JOBS);
        let queue = Arc::new(Mutex::new(queue));
        for connection in connections {
            let queue = queue.clone();
            let next_job = move || queue.lock().blocking_recv();
            let thread = std::thread::Builder::new().name(name.to_owned());
            thread.spawn(move || {
                let mut session = Session {
                    connection: &connection,
                    prepared: HashMap::default(),
                };
                while let Some(job) = next_job() {
                    job(&mut session);
                }
            })?;
        }
        Ok(Self(jobs))
    }

    /// Runs `job` on a free connection. If this future is dropped first, the job is skipped.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Session<'_>) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, replied) = oneshot::channel();
        let job: Job = Box::new(move |session| {
            if !reply.is_closed() {
                let _ = reply.send(job(session));
            }
        });
        let _ = self.0.send(job).await;
        replied
            .await
            .map_err(|_| StoreError::new("its connection has stopped"))
    }
}

/// One connection, with each statement that it has run so far.
pub(super) struct Session<'a> {
    connection: &'a Connection,
    prepared: HashMap<&'static str, Statement<'a>>,
}

impl Session<'_> {
    pub(super) fn execute(
        &mut self,
        sql: &'static str,
        arguments: &[Argument],
    ) -> rusqlite::Result<Executed> {
        let statement = match self.prepared.entry(sql) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                // SQLite takes `$2` for a name, and only `?2` for the second parameter.
                let sql = expand(DIALECT, sql).replace('$', "?");
                entry.insert(self.connection.prepare(&sql)?)
            }
        };
        let rows = fetch_all(statement, arguments);
        // The statement would otherwise keep its copy of the arguments, which may be large.
        statement.clear_bindings();
        Ok(Executed {
            rows: rows?,
            has_changed: self.connection.changes() > 0,
        })
    }
}

fn fetch_all(statement: &mut Statement<'_>, arguments: &[Argument]) -> rusqlite::Result<Vec<Row>> {
    for (position, argument) in (1..=statement.parameter_count()).zip(arguments) {
        match argument {
            Argument::Text(text) => statement.raw_bind_parameter(position, text)?,
            Argument::Number(number) => statement.raw_bind_parameter(position, number)?,
        }
    }
    statement.raw_query().mapped(decode).collect()
}

/// Reads a row whatever types its columns have, so that a damaged one fails no other.
fn decode(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    let number = row.get_ref(0)?.as_i64().unwrap_or_default();
    let text = match row.get_ref(1)? {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => valid_text(bytes),
        ValueRef::Null | ValueRef::Integer(_) | ValueRef::Real(_) => String::new(),
    };
    Ok((number, text))
}
