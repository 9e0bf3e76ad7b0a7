//! The PostgreSQL engine: a pool, and one connection that listens for notifications.
//!
//! The listener learns of other replicas' appends. It is also the health check, which lets
//! statements fail at once while the database is down.
//!
//! Nothing here relies on how the server, the database or the role has been set up. Each connection
//! sets what the store needs with ordinary statements, which a pooler passes on where it would
//! refuse them as parameters of the connection.

mod appends;
mod dialect;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{TryFutureExt as _, TryStreamExt as _};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgListener, PgPool, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions as _, Connection as _, Either, Executor as _, Row as _};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use self::appends::{Appends, Batched, INSERT_ONE};
use self::dialect::DIALECT;
use super::append::Append;
use super::migrations::{SELECT_VERSION, migration_from};
use super::statement::{Argument, Executed, Failure, STATEMENT_TIMEOUT, expand, valid_text};
use super::turns::Turns;
use super::wakeups::Wakeups;
use crate::support::error::StoreError;

/// Overrides the defaults under which the store would fail, or break its promises.
///
/// Each write is one statement that is safe when reads are committed, and a stricter level would
/// fail those that meet. A commit must be on disk before it is acknowledged, but a stricter setting
/// than that stays. The store has its own timeout for statements.
const SET_UP_SESSION: &str = "
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = 0;
    SET lock_timeout = 0;
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    SELECT set_config(name, '0', false) FROM pg_settings
        WHERE name IN ('idle_session_timeout', 'transaction_timeout')";

const POOL_SIZE: u32 = 10;
/// How many task ids fit in the 8,000 bytes of one notification.
const IDS_PER_NOTIFICATION: usize = 200;
/// How many task ids may wait to be announced. Further ones are dropped.
const MAX_UNANNOUNCED: usize = 16 * IDS_PER_NOTIFICATION;
/// The pause after a notification that is not full, in which ids gather for the next.
const NOTIFICATION_PAUSE: Duration = Duration::from_millis(10);
/// The listener pings the database after this much silence, and waits as long for the answer.
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// How long it may take to connect, which for a database that wakes on demand is several seconds.
const CONNECT_TIMEOUT: Duration = STATEMENT_TIMEOUT;
/// The least time between one new pool and the next, while the database is read-only.
const READ_ONLY_PAUSE: Duration = Duration::from_secs(1);
/// The error code of a write to a standby, or to a database that has been made read-only.
const READ_ONLY: &str = "25006";
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// The pool, or the reason why the database cannot be reached.
///
/// Each outage ends with a new pool, since a connection to an address that no longer answers would
/// keep its place in the old one.
type PoolStatus = Result<Arc<Pool>, String>;

/// The connections on which statements run.
struct Pool {
    connections: PgPool,
    /// Notified when one of them has refused a write as read-only.
    found_read_only: Notify,
}

impl Pool {
    fn new(options: &PgConnectOptions) -> Arc<Self> {
        Arc::new(Self {
            connections: new_pool(options, POOL_SIZE),
            found_read_only: Notify::new(),
        })
    }
}

fn is_read_only(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| code == READ_ONLY)
}

pub(super) struct Postgres {
    pool: watch::Receiver<PoolStatus>,
    appends: Appends,
    /// The ids of changed tasks, to be announced to the other replicas.
    changed: mpsc::Sender<String>,
    _listening: AbortOnDropHandle<Infallible>,
}

impl Postgres {
    pub(super) async fn open(url: &str, wakeups: &Arc<Wakeups>) -> Result<Self, StoreError> {
        // The parser's own message may quote the password.
        let options: PgConnectOptions = url.parse().map_err(|_| {
            StoreError::new("its URL must look like `postgres://user:password@host:5432/database`")
        })?;
        // PgBouncer refuses a connection that asks for `extra_float_digits`, and no column is a
        // float.
        let options = options.disable_statement_logging().extra_float_digits(None);
        migrate_schema(&options).await.map_err(StoreError::new)?;

        let (status, pool) = watch::channel(Ok(Pool::new(&options)));
        let listening = tokio::spawn(keep_listening(options, wakeups.clone(), status));
        let (changed, unannounced) = mpsc::channel(MAX_UNANNOUNCED);
        tokio::spawn(send_notifications(pool.clone(), unannounced));
        Ok(Self {
            appends: Appends::start(pool.clone()),
            pool,
            changed,
            _listening: AbortOnDropHandle::new(listening),
        })
    }

    /// Tells the other replicas that the task `id` has changed. If the notification is lost, their
    /// readers find the change when they next poll.
    pub(super) fn announce(&self, id: &str) {
        let _ = self.changed.try_send(id.to_owned());
    }

    /// Writes `append` with those of other tasks, or else alone, and returns whether it did.
    pub(super) async fn append(&self, append: Append, turns: &Turns) -> Result<bool, StoreError> {
        let turn = turns.take().await;
        let append = match self.appends.offer(append).await? {
            Batched::Written => return Ok(true),
            Batched::Skipped(append) => append,
        };
        drop(turn);
        let arguments = append.into_arguments();
        let executed = Box::pin(self.run(INSERT_ONE, &arguments, turns)).await?;
        Ok(executed.has_changed)
    }

    pub(super) async fn run(
        &self,
        sql: &str,
        arguments: &[Argument],
        turns: &Turns,
    ) -> Result<Executed, StoreError> {
        let running = async {
            let mut pools = self.pool.clone();
            pools.mark_unchanged();
            let result = self.attempt(sql, arguments, turns).await;
            // A connection stays read-only once the database takes writes again, also beside newer
            // ones in its pool. The refusal has changed nothing, so the next pool may be asked.
            if result.as_ref().is_err_and(is_read_only) && pools.changed().await.is_ok() {
                return self.attempt(sql, arguments, turns).await;
            }
            result
        };
        unless_down(&self.pool, running.map_err(StoreError::new)).await
    }

    /// Runs a statement on the present pool. It holds the caller's turn and the pool only while it
    /// runs, so a write that waits for the next pool delays no read and keeps no connection open.
    async fn attempt(
        &self,
        sql: &str,
        arguments: &[Argument],
        turns: &Turns,
    ) -> Result<Executed, sqlx::Error> {
        let _turn = turns.take().await;
        let pool = self.pool.borrow().clone().map_err(std::io::Error::other)?;
        let result = execute(&pool.connections, sql, arguments).await;
        if result.as_ref().is_err_and(is_read_only) {
            pool.found_read_only.notify_one();
        }
        result
    }
}

/// Awaits `statement`, but fails at once while the database is down, when the pool by itself would
/// keep trying to connect.
async fn unless_down<T>(
    status: &watch::Receiver<PoolStatus>,
    statement: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let mut status = status.clone();
    let outage = async {
        let failed = status.wait_for(Result::is_err).await.ok()?;
        failed.clone().err()
    };
    tokio::select! {
        biased;
        Some(cause) = outage => Err(StoreError::new(cause)),
        result = statement => result,
    }
}

async fn execute(pool: &PgPool, sql: &str, arguments: &[Argument]) -> sqlx::Result<Executed> {
    let mut query = sqlx::query(AssertSqlSafe(expand(DIALECT, sql)));
    for argument in arguments {
        query = match argument {
            Argument::Text(text) => query.bind(text.as_deref()),
            Argument::Number(number) => query.bind(*number),
        };
    }
    let mut executed = Executed::default();
    let mut replies = pool.fetch_many(query);
    while let Some(reply) = replies.try_next().await? {
        match reply {
            Either::Left(summary) => executed.has_changed = summary.rows_affected() > 0,
            Either::Right(row) => {
                let text = valid_text(row.try_get_unchecked(1)?);
                executed.rows.push((row.try_get_unchecked(0)?, text));
            }
        }
    }
    Ok(executed)
}

/// Migrates the schema on a connection of its own, under a lock that makes other replicas wait.
async fn migrate_schema(options: &PgConnectOptions) -> Result<(), Failure> {
    let mut connection = timeout(CONNECT_TIMEOUT, PgConnection::connect_with(options))
        .await
        .map_err(|_| "the database does not answer")??;
    set_up_session(&mut connection).await?;
    let mut transaction = connection.begin().await?;

    let take_lock = "SET LOCAL idle_in_transaction_session_timeout = '10s';
                     SET LOCAL client_min_messages = warning;
                     SELECT pg_advisory_xact_lock(hashtext('toolnexus_schema'))";
    transaction.execute(sqlx::raw_sql(take_lock)).await?;

    let count_schema_tables = "SELECT count(*) FROM pg_tables \
                               WHERE tablename = 'toolnexus_schema' \
                               AND schemaname = current_schema()";
    let version = match select_number(&mut transaction, count_schema_tables).await? {
        0 => 0,
        _ => select_number(&mut transaction, SELECT_VERSION).await?,
    };
    if let Some(migration) = migration_from(version, DIALECT)? {
        let migration = sqlx::raw_sql(AssertSqlSafe(migration));
        transaction.execute(migration).await?;
    }
    transaction.commit().await?;
    let _ = connection.close().await;
    Ok(())
}

async fn select_number(connection: &mut PgConnection, sql: &'static str) -> sqlx::Result<i64> {
    sqlx::query_scalar(sql).fetch_one(connection).await
}

async fn set_up_session(connection: &mut PgConnection) -> Result<(), sqlx::Error> {
    connection.execute(sqlx::raw_sql(SET_UP_SESSION)).await?;
    Ok(())
}

fn new_pool(options: &PgConnectOptions, size: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(STATEMENT_TIMEOUT)
        // The first statement after a quiet time should not have to wait for a connection.
        .min_connections(1)
        .after_connect(|connection, _| Box::pin(set_up_session(connection)))
        .after_release(|connection, _| {
            // Otherwise each connection would keep buffers for the largest task that it has seen.
            connection.shrink_buffers();
            Box::pin(std::future::ready(Ok(true)))
        })
        .test_before_acquire(false)
        .before_acquire(|connection, metadata| {
            Box::pin(async move {
                // A connection that was in use a moment ago is not worth a round trip to test.
                let was_just_used = metadata.idle_for < RECONNECT_PAUSE;
                Ok(was_just_used || connection.ping().await.is_ok())
            })
        })
        .connect_lazy_with(options.clone())
}

/// Sends the ids of changed tasks to the other replicas, many in each notification.
///
/// A transaction that notifies holds a server-wide lock until its commit is on disk. So appends do
/// not notify by themselves, which lets them share a flush.
async fn send_notifications(
    status: watch::Receiver<PoolStatus>,
    mut changed: mpsc::Receiver<String>,
) {
    let mut ids = Vec::new();
    while changed.recv_many(&mut ids, IDS_PER_NOTIFICATION).await > 0 {
        let notify = sqlx::query("SELECT pg_notify('toolnexus', $1)").bind(ids.join(" "));
        let pool = status.borrow().clone();
        if let Ok(pool) = pool {
            let _ = timeout(PING_TIMEOUT, notify.execute(&pool.connections)).await;
        }
        if ids.len() < IDS_PER_NOTIFICATION {
            sleep(NOTIFICATION_PAUSE).await;
        }
        ids.clear();
    }
}

/// Listens for notifications. After each failure it marks the database as down, and reconnects.
///
/// It also reconnects, with a new pool, when the database has been found read-only. After a
/// failover the old connections lead to a standby for good, and only new ones reach the primary.
/// Reads go on in the meantime.
async fn keep_listening(
    options: PgConnectOptions,
    wakeups: Arc<Wakeups>,
    status: watch::Sender<PoolStatus>,
) -> Infallible {
    loop {
        match listen(&options, &wakeups, &status).await {
            Ok(()) => status.send_modify(|status| *status = Ok(Pool::new(&options))),
            Err(cause) => {
                status.send_modify(|status| {
                    *status = Err(format!("the database cannot be reached: {cause}"));
                });
                sleep(RECONNECT_PAUSE).await;
            }
        }
    }
}

/// Connects, marks the database as up, and passes notifications on. It fails when the connection
/// does, and returns once the database has been found read-only.
async fn listen(
    options: &PgConnectOptions,
    wakeups: &Wakeups,
    status: &watch::Sender<PoolStatus>,
) -> Result<(), Failure> {
    let own = new_pool(options, 1);
    let mut listener = timeout(CONNECT_TIMEOUT, PgListener::connect_with(&own)).await??;
    listener.eager_reconnect(false);
    timeout(PING_TIMEOUT, listener.listen("toolnexus")).await??;

    if status.borrow().is_err() {
        status.send_modify(|status| *status = Ok(Pool::new(options)));
        tracing::info!("the database is back");
    }
    // Notifications that were sent while nothing was listening are lost.
    wakeups.wake_all();

    let pool = status.borrow().clone()?;
    let found_read_only = async {
        sleep(READ_ONLY_PAUSE).await;
        pool.found_read_only.notified().await;
    };
    tokio::select! {
        Err(failure) = pass_notifications_on(&mut listener, wakeups) => Err(failure),
        () = found_read_only => Ok(()),
    }
}

async fn pass_notifications_on(
    listener: &mut PgListener,
    wakeups: &Wakeups,
) -> Result<Infallible, Failure> {
    loop {
        match timeout(PING_TIMEOUT, listener.try_recv()).await {
            Ok(received) => {
                let notification = received?.ok_or("it closed the connection")?;
                for id in notification.payload().split(' ') {
                    wakeups.wake(id);
                }
            }
            Err(_) => {
                let ping = sqlx::raw_sql("SELECT 1").execute(&mut *listener);
                timeout(PING_TIMEOUT, ping).await??;
            }
        }
    }
}
