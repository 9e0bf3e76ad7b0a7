//! The PostgreSQL engine: a pool, and one connection that listens for notifications.
//!
//! The listener learns of other replicas' appends. It is also the health check, which lets
//! statements fail at once while the database is down.
//!
//! Nothing here relies on how the server, the database or the role has been set up. Each connection
//! sets what the store needs with ordinary statements, which a pooler passes on where it would
//! refuse them as parameters of the connection.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgConnection, PgListener, PgPool, PgPoolOptions};
use sqlx::{ConnectOptions as _, Connection as _, Executor as _};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::migrations::migrate;
use super::statement::{Argument, Dialect, Row, STATEMENT_TIMEOUT, expand, fetch};
use super::turns::Turns;
use super::wakeups::Wakeups;
use crate::support::error::StoreError;

/// Ends the body of a trigger function, and creates the trigger of the same name.
macro_rules! trigger {
    ($name:literal, $change:literal) => {
        concat!(
            "RETURN NULL; END $$; CREATE TRIGGER ",
            $name,
            " AFTER ",
            $change,
            " FOR EACH ROW EXECUTE FUNCTION ",
            $name,
            "();"
        )
    };
}

const DIALECT: Dialect = &[
    (
        "{after each append}",
        "CREATE FUNCTION toolnexus_appended() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN",
    ),
    (
        "{after each new task}",
        "CREATE FUNCTION toolnexus_created() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN",
    ),
    (
        "{after each pruned task}",
        "CREATE FUNCTION toolnexus_pruned() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN",
    ),
    (
        "{after each write of messages}",
        "CREATE FUNCTION toolnexus_written() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN",
    ),
    (
        "{drop the append trigger}",
        "DROP FUNCTION toolnexus_appended CASCADE;",
    ),
    (
        "{end of write of messages}",
        trigger!("toolnexus_written", "INSERT ON toolnexus_messages"),
    ),
    (
        "{end of append}",
        trigger!("toolnexus_appended", "INSERT ON toolnexus_events"),
    ),
    (
        "{end of new task}",
        trigger!("toolnexus_created", "INSERT ON toolnexus_tasks"),
    ),
    (
        "{end of pruned task}",
        trigger!("toolnexus_pruned", "DELETE ON toolnexus_tasks"),
    ),
    // Two prunes at once could deadlock, each locking a row of counts that the other needs.
    (
        "{no other prunes}",
        "(SELECT pg_try_advisory_xact_lock(hashtext('toolnexus_prune')))",
    ),
    ("{key}", r#"TEXT COLLATE "C""#),
    ("{now}", "CAST(extract(epoch FROM now()) * 1000 AS BIGINT)"),
    (
        "{items of $1}",
        "(SELECT json_array_elements_text(CAST($1 AS json)))",
    ),
    ("{rows of $1}", "json_array_elements(CAST($1 AS json))"),
    ("{skip locked}", "FOR NO KEY UPDATE SKIP LOCKED"),
    ("{for share}", "FOR SHARE"),
];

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
/// The pause after a notification, in which ids gather for the next.
const NOTIFICATION_PAUSE: Duration = Duration::from_millis(2);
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
type Failure = Box<dyn std::error::Error + Send + Sync>;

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
        migrate_schema(&options).await?;

        let (status, pool) = watch::channel(Ok(Pool::new(&options)));
        let listening = tokio::spawn(keep_listening(options, wakeups.clone(), status));
        let (changed, unannounced) = mpsc::channel(MAX_UNANNOUNCED);
        tokio::spawn(send_notifications(pool.clone(), unannounced));
        Ok(Self {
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

    /// Runs a statement. It fails at once while the database is down, when the pool by itself would
    /// keep trying to connect.
    pub(super) async fn run(
        &self,
        sql: &str,
        arguments: &[Argument],
        turns: &Turns,
    ) -> Result<Vec<Row>, StoreError> {
        let mut status = self.pool.clone();
        let outage = async {
            let failed = status.wait_for(Result::is_err).await.ok()?;
            failed.clone().err()
        };
        let rows = async {
            let mut pools = self.pool.clone();
            pools.mark_unchanged();
            let rows = self.attempt(sql, arguments, turns).await;
            // A connection stays read-only once the database takes writes again, also beside newer
            // ones in its pool. The refusal has changed nothing, so the next pool may be asked.
            if rows.as_ref().is_err_and(is_read_only) && pools.changed().await.is_ok() {
                return self.attempt(sql, arguments, turns).await;
            }
            rows
        };
        tokio::select! {
            biased;
            Some(cause) = outage => Err(StoreError::new(cause)),
            rows = rows => rows.map_err(StoreError::new),
        }
    }

    /// Runs a statement on the present pool. It holds the caller's turn and the pool only while it
    /// runs, so a write that waits for the next pool delays no read and keeps no connection open.
    async fn attempt(
        &self,
        sql: &str,
        arguments: &[Argument],
        turns: &Turns,
    ) -> Result<Vec<Row>, sqlx::Error> {
        let _turn = turns.take().await;
        let pool = self.pool.borrow().clone().map_err(std::io::Error::other)?;
        let rows = fetch!(&pool.connections, expand(DIALECT, sql), arguments);
        if rows.as_ref().is_err_and(is_read_only) {
            pool.found_read_only.notify_one();
        }
        rows
    }
}

/// Migrates the schema on a connection of its own, under a lock that makes other replicas wait.
async fn migrate_schema(options: &PgConnectOptions) -> Result<(), StoreError> {
    let mut connection = timeout(CONNECT_TIMEOUT, PgConnection::connect_with(options))
        .await
        .map_err(|_| StoreError::new("the database does not answer"))?
        .map_err(StoreError::new)?;
    set_up_session(&mut connection)
        .await
        .map_err(StoreError::new)?;
    let mut transaction = connection.begin().await.map_err(StoreError::new)?;

    let take_lock = "SET LOCAL idle_in_transaction_session_timeout = '10s'; \
                         SET LOCAL client_min_messages = warning;
                         SELECT pg_advisory_xact_lock(hashtext('toolnexus_schema'))";
    sqlx::raw_sql(take_lock)
        .execute(&mut *transaction)
        .await
        .map_err(StoreError::new)?;

    let count_schema_tables = "SELECT count(*) FROM pg_tables \
                               WHERE tablename = 'toolnexus_schema' \
                               AND schemaname = current_schema()";
    migrate::<sqlx::Postgres>(&mut transaction, DIALECT, count_schema_tables).await?;
    transaction.commit().await.map_err(StoreError::new)?;
    let _ = connection.close().await;
    Ok(())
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
        ids.clear();
        sleep(NOTIFICATION_PAUSE).await;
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
