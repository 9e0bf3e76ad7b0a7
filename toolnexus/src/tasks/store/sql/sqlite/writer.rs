//! Commits the writes of many tasks together, so that they share one wait for the disk.

use tokio::sync::{mpsc, oneshot};

use super::connection::{Connections, Session};
use crate::support::error::StoreError;
use crate::tasks::store::sql::batch::{MAX_BATCH, gather};
use crate::tasks::store::sql::statement::{Argument, Executed};

type Written = Result<Executed, StoreError>;

/// A statement that waits for the next commit.
struct Write {
    sql: &'static str,
    arguments: Vec<Argument>,
    reply: oneshot::Sender<Written>,
}

/// The queue of the one connection that writes.
pub(super) struct Writer(mpsc::Sender<Write>);

impl Writer {
    pub(super) fn start(connection: Connections) -> Self {
        let (writes, queue) = mpsc::channel(MAX_BATCH);
        tokio::spawn(write_batches(connection, queue));
        Self(writes)
    }

    /// Runs a statement, and returns once it is committed.
    pub(super) async fn write(&self, sql: &'static str, arguments: Vec<Argument>) -> Written {
        let (reply, replied) = oneshot::channel();
        let write = Write {
            sql,
            arguments,
            reply,
        };
        let _ = self.0.send(write).await;
        replied
            .await
            .map_err(|_| StoreError::new("its writer has stopped"))?
    }
}

async fn write_batches(connection: Connections, mut queue: mpsc::Receiver<Write>) {
    while let Some(first) = queue.recv().await {
        let mut batch = gather(first, &mut queue).await;
        batch.retain(|write| !write.reply.is_closed());
        // The replies are sent from here, so that a batch wakes the runtime only once.
        let written = connection.run(|session| (write_batch(session, &batch), batch));
        let Ok((results, batch)) = written.await else {
            return;
        };
        for (write, result) in batch.into_iter().zip(results) {
            let _ = write.reply.send(result);
        }
    }
}

/// Returns the result of each write, in order.
fn write_batch(session: &mut Session<'_>, batch: &[Write]) -> Vec<Written> {
    if batch.len() <= 1 {
        return write_separately(session, batch);
    }
    let outcome = write_together(session, batch);
    if !matches!(outcome, Ok(Transaction::Committed(_))) {
        // This fails if SQLite has rolled back by itself, as it does on a full disk.
        let _ = session.execute("ROLLBACK", &[]);
    }
    match outcome {
        Ok(Transaction::Committed(results)) => results,
        // Running each alone gives the error only to the statement that caused it.
        Ok(Transaction::StatementFailed) => write_separately(session, batch),
        Err(error) => {
            let error = StoreError::new(error);
            batch.iter().map(|_| Err(error.copy())).collect()
        }
    }
}

/// Runs each write that is still awaited in a transaction of its own.
fn write_separately(session: &mut Session<'_>, batch: &[Write]) -> Vec<Written> {
    let run = |write: &Write| {
        if write.reply.is_closed() {
            return Err(StoreError::new("nobody waits for the write"));
        }
        let executed = session.execute(write.sql, &write.arguments);
        executed.map_err(StoreError::new)
    };
    batch.iter().map(run).collect()
}

/// The outcome of running several writes in one transaction.
enum Transaction {
    Committed(Vec<Written>),
    /// One of the statements failed, and nothing is committed.
    StatementFailed,
}

fn write_together(session: &mut Session<'_>, batch: &[Write]) -> rusqlite::Result<Transaction> {
    session.execute("BEGIN IMMEDIATE", &[])?;
    let mut results = Vec::with_capacity(batch.len());
    for write in batch {
        let Ok(executed) = session.execute(write.sql, &write.arguments) else {
            return Ok(Transaction::StatementFailed);
        };
        results.push(Ok(executed));
    }
    session.execute("COMMIT", &[])?;
    Ok(Transaction::Committed(results))
}
