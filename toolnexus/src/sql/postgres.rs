//! PostgreSQL: a pool, and one connection that hears of other replicas' appends and of the database going down.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgConnection, PgListener, PgPool, PgPoolOptions};
use sqlx::{ConnectOptions as _, Connection as _};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::database::{Argument, PATIENCE, Row, Words, fetch, spell};
use super::migrations::migrate;
use super::wakeups::Wakeups;
use crate::store::StoreError;

const WORDS: Words = &[
    ("{after each append}", "CREATE FUNCTION toolnexus_appended() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"),
    (
        "{end}",
        "PERFORM pg_notify('toolnexus', NEW.task_id); RETURN NULL; END $$;
         CREATE TRIGGER toolnexus_appended AFTER INSERT ON toolnexus_events FOR EACH ROW EXECUTE FUNCTION toolnexus_appended();",
    ),
    ("{key}", r#"TEXT COLLATE "C""#),
    ("{now}", "CAST(extract(epoch FROM now()) * 1000 AS BIGINT)"),
    ("{items of $1}", "(SELECT json_array_elements_text(CAST($1 AS json)))"),
    ("{skip locked}", "FOR NO KEY UPDATE SKIP LOCKED"),
    ("{for share}", "FOR SHARE"),
];

const CONNECTIONS: u32 = 10;
/// After this much silence the database is asked whether it is there, and has as long to answer.
const PING: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Postgres {
    pool: PgPool,
    /// Why the database cannot be reached, while that is so.
    outage: watch::Receiver<Option<String>>,
    _listening: AbortOnDropHandle<Infallible>,
}

impl Postgres {
    pub(super) async fn open(url: &str, wakeups: &Arc<Wakeups>) -> Result<Self, StoreError> {
        // The parser's own message may quote the password.
        let options: PgConnectOptions = url
            .parse()
            .map_err(|_| StoreError::new("its URL must look like `postgres://user:password@host:5432/database`"))?;
        let options = options.disable_statement_logging();
        let connected = timeout(PATIENCE, PgConnection::connect_with(&options))
            .await
            .map_err(|_| StoreError::new("the database does not answer"))?;
        let mut connection = connected.map_err(StoreError::new)?;
        let mut transaction = connection.begin().await.map_err(StoreError::new)?;
        let take_turn =
            "SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL client_min_messages = warning;
                         SELECT pg_advisory_xact_lock(hashtext('toolnexus_schema'))";
        sqlx::raw_sql(take_turn).execute(&mut *transaction).await.map_err(StoreError::new)?;
        let has_schema =
            "SELECT count(*) FROM pg_tables WHERE tablename = 'toolnexus_schema' AND schemaname = current_schema()";
        migrate::<sqlx::Postgres>(&mut transaction, WORDS, has_schema).await?;
        transaction.commit().await.map_err(StoreError::new)?;
        let _ = connection.close().await;

        let pool = |size| {
            PgPoolOptions::new().max_connections(size).acquire_timeout(PATIENCE).connect_lazy_with(options.clone())
        };
        let (report, outage) = watch::channel(None);
        let listening = tokio::spawn(listen(pool(2), wakeups.clone(), report));
        Ok(Self { pool: pool(CONNECTIONS), outage, _listening: AbortOnDropHandle::new(listening) })
    }

    /// Fails at once while the database is down, where the pool would go on trying to connect.
    pub(super) async fn run(&self, sql: &str, arguments: Vec<Argument>) -> Result<Vec<Row>, StoreError> {
        let mut outage = self.outage.clone();
        let down = async { outage.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone()) };
        tokio::select! {
            biased;
            Some(cause) = down => Err(StoreError::new(cause)),
            rows = async { fetch!(&self.pool, spell(WORDS, sql), arguments) } => rows,
        }
    }
}

async fn listen(pool: PgPool, wakeups: Arc<Wakeups>, outage: watch::Sender<Option<String>>) -> Infallible {
    loop {
        let Err(cause) = hear(&pool, &wakeups, &outage).await;
        outage.send_replace(Some(format!("the database cannot be reached: {cause}")));
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

async fn hear(
    pool: &PgPool,
    wakeups: &Wakeups,
    outage: &watch::Sender<Option<String>>,
) -> Result<Infallible, Box<dyn std::error::Error + Send + Sync>> {
    let mut listener = timeout(PING, PgListener::connect_with(pool)).await??;
    listener.eager_reconnect(false);
    timeout(PING, listener.listen("toolnexus")).await??;
    if outage.send_replace(None).is_some() {
        tracing::info!("the database is back");
    }
    // What was appended meanwhile went unheard.
    wakeups.wake_all();
    loop {
        match timeout(PING, listener.try_recv()).await {
            Ok(heard) => wakeups.wake(heard?.ok_or("it closed the connection")?.payload()),
            Err(_) => {
                timeout(PING, sqlx::raw_sql("SELECT 1").execute(&mut listener)).await??;
            }
        }
    }
}
