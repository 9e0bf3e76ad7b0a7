//! PostgreSQL as it is run: behind a pooler, through a failover, slow to connect, and with other
//! defaults.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Url;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use toolnexus::a2a::{Client, TaskState};
use toolnexus::{Message, SqlStore, json};

use super::cluster::{Cluster, Replica, answer, recall, settled, submit};
use super::databases::{control_standby, create_postgres, execute};
use crate::a2a::task;
use crate::interop::variable;
use crate::support::{assert_has, http, wait_until};

fn port_of(url: &str) -> u16 {
    Url::parse(url).unwrap().port().unwrap()
}

fn with_port(url: &str, port: u16) -> String {
    let mut url = Url::parse(url).unwrap();
    url.set_port(Some(port)).unwrap();
    url.into()
}

/// Starts a proxy that connects to the database at `url` after `delay`. Returns the URL through it,
/// and a sender that moves it to another port, which cuts its connections.
async fn proxy(url: &str, delay: Duration) -> (String, watch::Sender<u16>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let through = with_port(url, listener.local_addr().unwrap().port());
    let (target, targets) = watch::channel(port_of(url));
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut targets = targets.clone();
            let port = *targets.borrow_and_update();
            let relay = async move {
                tokio::time::sleep(delay).await;
                let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            };
            tokio::spawn(async move {
                tokio::select! {
                    _ = relay => {}
                    _ = targets.changed() => {}
                }
            });
        }
    });
    (through, target)
}

async fn wait_for_readiness(replica: &Replica, status: u16) {
    let url = format!("{}/readyz", replica.url);
    wait_until(async || http().get(&url).send().await.unwrap().status() == status).await;
}

#[tokio::test]
#[ignore = "needs PgBouncer; run tests/interop/postgres"]
async fn postgres_behind_pgbouncer_serves_two_replicas() {
    let direct = create_postgres("pooled").await;
    let url = with_port(&direct, variable("PGBOUNCER_PORT").parse().unwrap());
    let cluster = Cluster::new(&url, json!({})).await;
    let first = cluster.start_replica().await;
    let second = cluster.start_replica().await;

    let asked = task(first.agent("courier").await.send("confirm").await);
    let shipped = answer(&second.agent("courier").await, &asked.id, "yes").await;

    assert_eq!(shipped.state(), TaskState::Completed);
    wait_for_readiness(&first, 200).await;
}

/// Makes the database `name` read-only, and waits until `replica` has connected to it again.
async fn make_read_only(name: &str, replica: &Replica) {
    let admin = format!("{}/postgres", variable("POSTGRES"));
    let alter = format!("ALTER DATABASE {name} SET default_transaction_read_only = on");
    execute(&admin, &alter).await;
    let cut =
        format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'");
    execute(&admin, &cut).await;
    replica.log.wait_for(&["the database is back"]).await;
}

/// Lets new connections write to the database `name`. Those that are open stay read-only for good.
async fn make_writable(name: &str) {
    let admin = format!("{}/postgres", variable("POSTGRES"));
    let alter = format!("ALTER DATABASE {name} RESET default_transaction_read_only");
    execute(&admin, &alter).await;
}

/// Sends enough messages at once to use every connection of the replica's pool.
async fn assert_completes_many_at_once(courier: &Client) {
    for sent in join_all((0..20).map(|job| courier.send(format!("after {job}")))).await {
        assert_eq!(task(sent).state(), TaskState::Completed);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/interop/postgres"]
async fn postgres_that_is_read_only_is_not_ready_and_recovers() {
    let url = create_postgres("frozen").await;
    let cluster = Cluster::new(&url, json!({})).await;
    let replica = cluster.start_replica().await;
    let courier = replica.agent("courier").await;
    let before = task(courier.send("before").await);

    make_read_only("frozen", &replica).await;

    assert_eq!(
        courier.task(&before.id).await.unwrap().state(),
        TaskState::Completed
    );
    assert_eq!(
        courier.send("during").await.unwrap_err().status(),
        Some(503)
    );
    wait_for_readiness(&replica, 503).await;

    make_writable("frozen").await;
    wait_for_readiness(&replica, 200).await;
    assert_completes_many_at_once(&courier).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/interop/postgres"]
async fn postgres_that_is_writable_again_takes_every_write_though_read_only_connections_are_open() {
    let mut url = Url::parse(&create_postgres("thawed").await).unwrap();
    // The old pool must be closed before the new one can open, since the docs ask for no more.
    let owner = "CREATE ROLE thawed LOGIN PASSWORD 'thawed' CONNECTION LIMIT 11;
                 ALTER DATABASE thawed OWNER TO thawed";
    execute(url.as_str(), owner).await;
    url.set_username("thawed").unwrap();
    url.set_password(Some("thawed")).unwrap();
    let cluster = Cluster::new(url.as_str(), json!({})).await;
    let replica = cluster.start_replica().await;
    let courier = replica.agent("courier").await;
    let before = task(courier.send("before").await);
    make_read_only("thawed", &replica).await;
    for read in join_all((0..100).map(|_| courier.task(&before.id))).await {
        assert_eq!(read.unwrap().state(), TaskState::Completed);
    }

    make_writable("thawed").await;

    assert_completes_many_at_once(&courier).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/interop/postgres"]
async fn postgres_is_ready_again_once_its_standby_is_promoted() {
    let (url, target) = proxy(&create_postgres("failover").await, Duration::ZERO).await;
    let cluster = Cluster::new(&url, json!({})).await;
    let replica = cluster.start_replica().await;
    let courier = replica.agent("courier").await;
    let asked = task(courier.send("confirm").await);
    control_standby("start").await;

    target.send_replace(variable("POSTGRES_STANDBY_PORT").parse().unwrap());
    wait_for_readiness(&replica, 503).await;
    control_standby("promote").await;

    wait_for_readiness(&replica, 200).await;
    assert_eq!(
        answer(&courier, &asked.id, "yes").await.state(),
        TaskState::Completed
    );
    assert_eq!(cluster.ledger(), ["ship confirm"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/interop/postgres"]
async fn postgres_that_is_slow_to_connect_becomes_ready_also_after_an_outage() {
    let direct = create_postgres("sleepy").await;
    let (url, target) = proxy(&direct, Duration::from_millis(2500)).await;
    let cluster = Cluster::new(&url, json!({})).await;
    let replica = cluster.start_replica().await;
    let courier = replica.agent("courier").await;

    wait_for_readiness(&replica, 200).await;
    assert_eq!(
        task(courier.send("first").await).state(),
        TaskState::Completed
    );

    target.send_replace(port_of(&direct));
    replica.log.wait_for(&["the database is back"]).await;
    assert_eq!(
        task(courier.send("second").await).state(),
        TaskState::Completed
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/interop/postgres"]
async fn postgres_with_other_defaults_refuses_no_send_and_commits_to_disk() {
    let url = create_postgres("strict").await;
    let defaults = "ALTER DATABASE strict SET default_transaction_isolation = 'serializable';
                    ALTER DATABASE strict SET lock_timeout = '1ms';
                    ALTER DATABASE strict SET statement_timeout = '20s';
                    ALTER DATABASE strict SET idle_session_timeout = '500ms';
                    ALTER DATABASE strict SET synchronous_commit = off";
    execute(&url, defaults).await;
    let cluster = Cluster::new(&url, json!({})).await;
    // They migrate the schema together.
    let replicas = join_all([cluster.start_replica(), cluster.start_replica()]).await;
    let refuse_unsafe_commits = "SET lock_timeout = 0; ALTER TABLE toolnexus_events \
                                 ADD CHECK (current_setting('synchronous_commit') <> 'off')";
    execute(&url, refuse_unsafe_commits).await;
    // A timeout short enough to strike could also strike the statement that turns it off.
    let refuse_timeouts = "SET lock_timeout = 0; SET statement_timeout = 0; \
                           ALTER TABLE toolnexus_events \
                           ADD CHECK (current_setting('statement_timeout') = '0')";
    execute(&url, refuse_timeouts).await;

    let agents = join_all(replicas.iter().map(|replica| replica.agent("echo"))).await;
    let send = async |job: usize| {
        let agent = &agents[job % 2];
        let id = submit(agent, Message::user(job.to_string())).await;
        settled(agent, &id).await.state()
    };
    let states = join_all((0..240).map(send)).await;

    assert_eq!(states, [TaskState::Completed; 240]);
    assert_eq!(
        recall(&replicas[0].agent("clerk").await, "c").await,
        "recall"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/interop/postgres"]
async fn postgres_with_verify_full_is_reached_only_over_tls_with_a_trusted_certificate() {
    let plain = create_postgres("encrypted").await;
    let untrusting = format!("{plain}?sslmode=verify-full");
    let trusting = format!("{untrusting}&sslrootcert={}", variable("POSTGRES_CA"));
    let switch_tls = async |setting: &str| {
        execute(&plain, &format!("ALTER SYSTEM SET ssl = {setting}")).await;
        execute(&plain, "SELECT pg_reload_conf()").await;
    };
    assert_has(SqlStore::open(&trusting).await.unwrap_err(), &["TLS"]);

    switch_tls("on").await;
    wait_until(async || SqlStore::open(&trusting).await.is_ok()).await;
    let refused = SqlStore::open(&untrusting).await;
    switch_tls("off").await;

    assert_has(refused.unwrap_err(), &["certificate"]);
}
