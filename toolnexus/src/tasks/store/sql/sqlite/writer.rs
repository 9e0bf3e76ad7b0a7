//! Commits the writes of many tasks together, so that they share one wait for the disk.

use tokio::sync::{mpsc, oneshot};

use super::connection::{Connections, Session};
use crate::support::error::StoreError;
use crate::tasks::store::sql::batch::{MAX_BATCH, gather};
use crate::tasks::store::sql::statement::{Argument, Executed};

type Written = Result<Executed, StoreError>;

/// Whether a write shares its commit with others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commit {
    Shared,
    /// For a statement that may change very many pages. Within a batch, SQLite would keep a copy of
    /// each in memory.
    Own,
}

/// A statement that waits for the next commit.
struct Write {
    sql: &'static str,
    arguments: Vec<Argument>,
    commit: Commit,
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
    pub(super) async fn write(
        &self,
        sql: &'static str,
        arguments: Vec<Argument>,
        commit: Commit,
    ) -> Written {
        let (reply, replied) = oneshot::channel();
        let write = Write {
            sql,
            arguments,
            commit,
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
        let written = connection.run(|session| (write_in_order(session, &batch), batch));
        let Ok((results, batch)) = written.await else {
            return;
        };
        for (write, result) in batch.into_iter().zip(results) {
            let _ = write.reply.send(result);
        }
    }
}

/// Commits neighbouring writes together where they allow it, and returns the result of each.
fn write_in_order(session: &mut Session<'_>, writes: &[Write]) -> Vec<Written> {
    let batches = writes.chunk_by(|a, b| a.commit == Commit::Shared && b.commit == Commit::Shared);
    batches
        .flat_map(|batch| write_batch(session, batch))
        .collect()
}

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

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether a write that arrives between two others runs within their transaction.
    async fn runs_within_a_transaction(commit: Commit) -> bool {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        connection
            .execute_batch("PRAGMA foreign_keys = OFF")
            .unwrap();
        let writer = Writer::start(Connections::start("test", vec![connection]).unwrap());
        let write = async |sql, commit| writer.write(sql, Vec::new(), commit).await.unwrap();

        tokio::join!(
            write("CREATE TABLE a (n)", Commit::Shared),
            // SQLite ignores this within a transaction.
            write("PRAGMA foreign_keys = ON", commit),
            write("CREATE TABLE b (n)", Commit::Shared),
        );

        let read = write("SELECT *, '' FROM pragma_foreign_keys", Commit::Shared).await;
        read.rows[0].0 == 0
    }

    #[tokio::test]
    async fn a_write_shares_a_transaction_unless_it_asks_for_its_own() {
        assert!(runs_within_a_transaction(Commit::Shared).await);
        assert!(!runs_within_a_transaction(Commit::Own).await);
    }
}
