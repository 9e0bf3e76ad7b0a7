//! PostgreSQL: a pool, and one connection that hears of other replicas' appends and of the database
//! going down.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgConnection, PgListener, PgPool, PgPoolOptions};
use sqlx::{ConnectOptions as _, Connection as _};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::migrations::migrate;
use super::statement::{Argument, PATIENCE, Row, Words, fetch, spell};
use super::wakeups::Wakeups;
use crate::support::error::StoreError;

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

const WORDS: Words = &[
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
    // Two at once could each hold a count that the other needs.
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
    ("{skip locked}", "FOR NO KEY UPDATE SKIP LOCKED"),
    ("{for share}", "FOR SHARE"),
];

const CONNECTIONS: u32 = 10;
/// The ids that fit the 8,000 bytes of one notification.
const ANNOUNCED: usize = 200;
/// After this much silence the database is asked whether it is there, and has as long to answer.
const PING: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// The pool, or why the database cannot be reached. Each outage ends with a new pool, since a
/// connection to an address that has gone silent would keep its place in the old one.
type Reach = Result<PgPool, String>;

pub(super) struct Postgres {
    pool: watch::Receiver<Reach>,
    changed: mpsc::Sender<String>,
    _listening: AbortOnDropHandle<Infallible>,
}

impl Postgres {
    pub(super) async fn open(url: &str, wakeups: &Arc<Wakeups>) -> Result<Self, StoreError> {
        // The parser's own message may quote the password.
        let options: PgConnectOptions = url.parse().map_err(|_| {
            StoreError::new("its URL must look like `postgres://user:password@host:5432/database`")
        })?;
        let options = options.disable_statement_logging();
        let connected = timeout(PATIENCE, PgConnection::connect_with(&options))
            .await
            .map_err(|_| StoreError::new("the database does not answer"))?;
        let mut connection = connected.map_err(StoreError::new)?;
        let mut transaction = connection.begin().await.map_err(StoreError::new)?;
        let take_turn =
            "SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL client_min_messages = warning;
                         SELECT pg_advisory_xact_lock(hashtext('toolnexus_schema'))";
        sqlx::raw_sql(take_turn)
            .execute(&mut *transaction)
            .await
            .map_err(StoreError::new)?;
        let has_schema = "SELECT count(*) FROM pg_tables WHERE tablename = 'toolnexus_schema' AND schemaname = current_schema()";
        migrate::<sqlx::Postgres>(&mut transaction, WORDS, has_schema).await?;
        transaction.commit().await.map_err(StoreError::new)?;
        let _ = connection.close().await;

        let (report, pool) = watch::channel(Ok(new_pool(&options, CONNECTIONS)));
        let listening = tokio::spawn(listen(options, wakeups.clone(), report));
        let (changed, unannounced) = mpsc::channel(16 * ANNOUNCED);
        tokio::spawn(announce(pool.clone(), unannounced));
        Ok(Self {
            pool,
            changed,
            _listening: AbortOnDropHandle::new(listening),
        })
    }

    /// If this is lost, readers elsewhere find the change when they next look for themselves.
    pub(super) fn announce(&self, id: &str) {
        let _ = self.changed.try_send(id.to_owned());
    }

    /// Fails at once while the database is down, where the pool would go on trying to connect.
    pub(super) async fn run(
        &self,
        sql: &str,
        arguments: Vec<Argument>,
    ) -> Result<Vec<Row>, StoreError> {
        let mut reach = self.pool.clone();
        let pool = reach.borrow_and_update().clone().map_err(StoreError::new)?;
        let down = async { reach.wait_for(Result::is_err).await.ok()?.clone().err() };
        tokio::select! {
            biased;
            Some(cause) = down => Err(StoreError::new(cause)),
            rows = async { fetch!(&pool, spell(WORDS, sql), arguments) } => rows,
        }
    }
}

fn new_pool(options: &PgConnectOptions, size: u32) -> PgPool {
    let pool = PgPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(PATIENCE)
        .test_before_acquire(false);
    // One that was in use a moment ago is not worth a round trip to test.
    let pool = pool.before_acquire(|connection, about| {
        Box::pin(
            async move { Ok(about.idle_for < RECONNECT_PAUSE || connection.ping().await.is_ok()) },
        )
    });
    pool.connect_lazy_with(options.clone())
}

/// A transaction that notifies takes one lock for the whole server until its commit is on disk. So
/// appends do not notify, and can share a flush, and their ids follow here, many at a time.
async fn announce(pool: watch::Receiver<Reach>, mut changed: mpsc::Receiver<String>) {
    let mut ids = Vec::new();
    while changed.recv_many(&mut ids, ANNOUNCED).await > 0 {
        let notify = sqlx::query("SELECT pg_notify('toolnexus', $1)").bind(ids.join(" "));
        let reach = pool.borrow().clone();
        if let Ok(pool) = reach {
            let _ = timeout(PING, notify.execute(&pool)).await;
        }
        ids.clear();
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

async fn listen(
    options: PgConnectOptions,
    wakeups: Arc<Wakeups>,
    reach: watch::Sender<Reach>,
) -> Infallible {
    loop {
        let Err(cause) = hear(&options, &wakeups, &reach).await;
        reach.send_modify(|reach| *reach = Err(format!("the database cannot be reached: {cause}")));
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

async fn hear(
    options: &PgConnectOptions,
    wakeups: &Wakeups,
    reach: &watch::Sender<Reach>,
) -> Result<Infallible, Box<dyn std::error::Error + Send + Sync>> {
    let mut listener = timeout(PING, PgListener::connect_with(&new_pool(options, 1))).await??;
    listener.eager_reconnect(false);
    timeout(PING, listener.listen("toolnexus")).await??;
    if reach.borrow().is_err() {
        reach.send_modify(|reach| *reach = Ok(new_pool(options, CONNECTIONS)));
        tracing::info!("the database is back");
    }
    // What was appended meanwhile went unheard.
    wakeups.wake_all();
    loop {
        match timeout(PING, listener.try_recv()).await {
            Ok(heard) => heard?
                .ok_or("it closed the connection")?
                .payload()
                .split(' ')
                .for_each(|id| wakeups.wake(id)),
            Err(_) => {
                timeout(PING, sqlx::raw_sql("SELECT 1").execute(&mut listener)).await??;
            }
        }
    }
}
