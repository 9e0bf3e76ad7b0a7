//! Sends the appends of many tasks in one statement, and so in one round trip and one commit.
//!
//! A batch only tries. It skips a task whose row is locked or has another version, so that no
//! append waits for that row and no two batches can deadlock. What it has not written is then sent
//! alone, which tells a conflict from a lock.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use sqlx::Postgres;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnection, PgDatabaseError, PgSeverity};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;

use super::{Pool, PoolStatus, unless_down};
use crate::support::error::StoreError;
use crate::tasks::store::sql::append::Append;
use crate::tasks::store::sql::batch::{MAX_BATCH, gather};
use crate::tasks::store::sql::statement::within_timeout;

/// A longer append is sent alone, so that it delays no other.
const MAX_APPEND_BYTES: usize = 32 * 1024;
/// How long the connection is kept for the next batch. The pool tests each one that it gets back,
/// which takes a round trip.
const KEEP_CONNECTION: Duration = Duration::from_millis(100);
/// After this long, the next batch takes another connection instead of waiting for the last.
const SLOW_BATCH: Duration = Duration::from_millis(500);
/// How many batches may be under way, so that slow ones leave most of the pool to other statements.
const MAX_OPEN_BATCHES: usize = 3;

/// Inserts one [`Append`]. It locks the task's row first, as a batch does, so that the two cannot
/// deadlock.
pub(super) const INSERT_ONE: &str = "
    INSERT INTO toolnexus_events
    SELECT id, version, version + $4, $5, $6, $7, $8, $9 FROM toolnexus_tasks
    WHERE id = $1 AND scope = $2 AND version = $3 FOR NO KEY UPDATE
    ON CONFLICT DO NOTHING";

/// The parameters are those of [`INSERT_ONE`], each as an array.
const INSERT_MANY: &str = "
    INSERT INTO toolnexus_events
    SELECT task.id, task.version, task.version + given.added,
        given.state, given.status_at, given.is_settled, given.events, given.wake_at
    FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9)
        AS given (id, scope, version, added, state, status_at, is_settled, events, wake_at),
    LATERAL (SELECT id, version FROM toolnexus_tasks
        WHERE id = given.id AND scope = given.scope AND version = given.version
        FOR NO KEY UPDATE SKIP LOCKED) AS task
    ON CONFLICT DO NOTHING RETURNING task_id";

/// What has become of an append that was offered to a batch.
pub(super) enum Batched {
    Written,
    /// Nothing of it is written, so it must be sent alone.
    Skipped(Append),
}

struct Offer {
    append: Append,
    reply: oneshot::Sender<Result<Batched, StoreError>>,
}

/// The queue of the appends that wait for the next batch.
pub(super) struct Appends(mpsc::Sender<Offer>);

impl Appends {
    pub(super) fn start(pool: watch::Receiver<PoolStatus>) -> Self {
        let (offers, queue) = mpsc::channel(MAX_BATCH);
        tokio::spawn(send_batches(pool, queue));
        Self(offers)
    }

    /// Offers `append` to the next batch. After an error it may or may not be written.
    pub(super) async fn offer(&self, append: Append) -> Result<Batched, StoreError> {
        if append.events.len() > MAX_APPEND_BYTES {
            return Ok(Batched::Skipped(append));
        }
        let (reply, replied) = oneshot::channel();
        let _ = self.0.send(Offer { append, reply }).await;
        replied
            .await
            .map_err(|_| StoreError::new("its writer has stopped"))?
    }
}

async fn send_batches(mut pools: watch::Receiver<PoolStatus>, mut queue: mpsc::Receiver<Offer>) {
    let open_batches = Arc::new(Semaphore::new(MAX_OPEN_BATCHES));
    let mut kept = None;
    while let Ok(permit) = open_batches.clone().acquire_owned().await {
        let first = match timeout(KEEP_CONNECTION, queue.recv()).await {
            Ok(first) => first,
            Err(_) => {
                kept = None;
                queue.recv().await
            }
        };
        let Some(first) = first else {
            return;
        };
        let offers = gather(first, &mut queue).await;

        // The connection of an earlier pool may lead to a server that is gone.
        if pools.borrow_and_update().has_changed() {
            kept = None;
        }
        let sending = send(pools.clone(), kept, offers);
        let sending = tokio::spawn(async move {
            let _permit = permit;
            sending.await
        });
        kept = match timeout(SLOW_BATCH, sending).await {
            Ok(Ok(connection)) => connection,
            _ => None,
        };
    }
}

/// Writes what it can of `offers`, and replies to each. Returns its connection, unless that failed.
async fn send(
    pools: watch::Receiver<PoolStatus>,
    mut kept: Option<PoolConnection<Postgres>>,
    mut offers: Vec<Offer>,
) -> Option<PoolConnection<Postgres>> {
    offers.retain(|offer| !offer.reply.is_closed());
    // The rows that come back name only the task, so it can have one append in a batch.
    let mut ids = HashSet::default();
    for offer in offers.extract_if(.., |offer| !ids.insert(offer.append.id.clone())) {
        let _ = offer.reply.send(Ok(Batched::Skipped(offer.append)));
    }

    let written = try_write(&pools, &mut kept, &offers).await;
    for Offer { append, reply } in offers {
        let _ = reply.send(match &written {
            Ok(ids) if ids.contains(&append.id) => Ok(Batched::Written),
            Ok(_) => Ok(Batched::Skipped(append)),
            Err(error) => Err(error.copy()),
        });
    }
    kept
}

/// Returns the ids of the tasks that were appended to. After an error those are unknown.
async fn try_write(
    pools: &watch::Receiver<PoolStatus>,
    kept: &mut Option<PoolConnection<Postgres>>,
    offers: &[Offer],
) -> Result<HashSet<String>, StoreError> {
    let pool = pools.borrow().clone().map_err(StoreError::new)?;
    let writing = async {
        match write(&pool, kept, offers).await {
            Err(error) if is_rolled_back(&error) => Ok(HashSet::default()),
            written => written.map_err(StoreError::new),
        }
    };
    within_timeout(unless_down(pools, writing)).await
}

async fn write(
    pool: &Pool,
    kept: &mut Option<PoolConnection<Postgres>>,
    offers: &[Offer],
) -> sqlx::Result<HashSet<String>> {
    let mut connection = match kept.take() {
        Some(connection) => connection,
        None => pool.connections.acquire().await?,
    };
    let ids = insert_many(&mut connection, offers).await?;
    *kept = Some(connection);
    Ok(ids.into_iter().collect())
}

async fn insert_many(connection: &mut PgConnection, offers: &[Offer]) -> sqlx::Result<Vec<String>> {
    fn column<'a, T>(offers: &'a [Offer], value: impl Fn(&'a Append) -> T) -> Vec<T> {
        offers.iter().map(|offer| value(&offer.append)).collect()
    }

    sqlx::query_scalar(INSERT_MANY)
        .bind(column(offers, |append| append.id.as_str()))
        .bind(column(offers, |append| append.scope_key.as_str()))
        .bind(column(offers, |append| append.version))
        .bind(column(offers, |append| append.added))
        .bind(column(offers, |append| append.state))
        .bind(column(offers, |append| append.status_at))
        .bind(column(offers, |append| i64::from(append.becomes_idle)))
        .bind(column(offers, |append| append.events.as_str()))
        .bind(column(offers, |append| append.wake_at))
        .fetch_all(connection)
        .await
}

/// Whether the server has refused the statement, which is then sure to have changed nothing. An
/// error that ends the connection may also follow a commit.
fn is_rolled_back(error: &sqlx::Error) -> bool {
    let refusal = error.as_database_error();
    let refusal = refusal.and_then(|error| error.try_downcast_ref::<PgDatabaseError>());
    refusal.is_some_and(|refusal| refusal.severity() == PgSeverity::Error)
}
