//! Fifty or more rounds of `kill -9` under load.
//!
//! Two kinds of load run during the kills. `jobs` sends tasks without waiting for them, and `audit`
//! checks those at the end. `workflows` follows durable work to its end, and checks it as it goes.

mod audit;
mod jobs;
mod workflows;

use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use toolnexus::a2a::Client;
use toolnexus::{CancellationToken, Peer, json};

use self::audit::audit;
use self::jobs::{Acknowledged, send_jobs};
use self::workflows::Workflows;
use super::cluster::{Cluster, Replica};
use super::databases::{create_postgres, sqlite_url, start_postgres, stop_postgres};

const ROUNDS: usize = 50;
/// On a slow machine the kills go on past `ROUNDS`, until enough work has ended between them.
const MAX_ROUNDS: usize = 100;
/// A replica that is paused never answers, so each request needs a timeout.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(30);

/// What the load and the killer share.
struct Chaos {
    cluster: Cluster,
    /// The URLs of the replicas that take the load. A replica gets a new one when it restarts.
    urls: Mutex<Vec<String>>,
    /// Triggered after the last kill, which tells the load to finish.
    over: CancellationToken,
}

impl Chaos {
    fn new(cluster: Cluster, replicas: &[Replica]) -> Self {
        let urls = replicas.iter().map(|replica| replica.url.clone()).collect();
        Self {
            cluster,
            urls: Mutex::new(urls),
            over: CancellationToken::new(),
        }
    }

    fn urls(&self) -> Vec<String> {
        self.urls.lock().unwrap().clone()
    }

    /// Kills `replicas[index]`, and starts another in its place.
    async fn kill_and_replace(&self, replicas: &mut [Replica], index: usize) {
        replicas[index].kill().await;
        replicas[index] = self.cluster.start_replica().await;
        self.urls.lock().unwrap()[index].clone_from(&replicas[index].url);
    }

    /// Runs both kinds of load until the kills are over. Returns the jobs that were acknowledged.
    async fn run_load(
        &self,
        workflows: &Workflows<'_>,
        watcher: Option<&Replica>,
    ) -> Vec<Acknowledged> {
        let senders = join_all([1, 2, 3].map(|seed| send_jobs(self, watcher, seed)));
        let ((), acknowledged) = tokio::join!(workflows.run(), senders);
        acknowledged.into_iter().flatten().collect()
    }
}

/// A client of `agent` on the replica at `url`, or `None` if that replica does not answer.
async fn try_connect(url: &str, agent: &str) -> Option<Client> {
    let peer = Peer::new(format!("{url}/a2a/{agent}")).timeout(REQUEST_TIMEOUT);
    Client::connect(peer).await.ok()
}

/// How long to wait before the kill of this round. Past `ROUNDS` the waits grow, so that a process
/// gets further than taking over its backlog.
fn pause_before(round: usize, random: &mut fastrand::Rng) -> Duration {
    let extra_rounds = round.saturating_sub(ROUNDS) as u64;
    Duration::from_millis(random.u64(20..300) + 100 * extra_rounds)
}

#[tokio::test(flavor = "multi_thread")]
async fn no_acknowledged_task_is_lost_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let store = sqlite_url(folder.path());
    let cluster = Cluster::with_code_mode(&store, json!({ "taskTakeovers": MAX_ROUNDS })).await;
    let mut replicas = [cluster.start_replica().await];
    let chaos = Chaos::new(cluster, &replicas);
    let workflows = Workflows::new(&chaos);

    let killer = async {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..MAX_ROUNDS {
            if round >= ROUNDS && workflows.has_done_enough() {
                break;
            }
            sleep(pause_before(round, &mut random)).await;
            chaos.kill_and_replace(&mut replicas, 0).await;
        }
        chaos.over.cancel();
    };
    let ((), acknowledged) = tokio::join!(killer, chaos.run_load(&workflows, None));

    let counts = audit(&chaos.cluster, &store, &replicas[0], acknowledged).await;
    assert!(counts.interrupted >= 10, "the kills must hit running tasks");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn no_acknowledged_task_is_lost_by_three_replicas_on_postgres() {
    let store = create_postgres("chaos").await;
    let limits = json!({ "leaseMs": 1000, "taskTakeovers": MAX_ROUNDS });
    let cluster = Cluster::with_code_mode(&store, limits).await;
    let mut replicas = join_all((0..3).map(|_| cluster.start_replica())).await;
    // This replica is never killed, and serves the subscribers.
    let watcher = replicas.pop().unwrap();
    let chaos = Chaos::new(cluster, &replicas);
    let workflows = Workflows::new(&chaos);

    let killer = async {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..MAX_ROUNDS {
            if round >= ROUNDS && workflows.has_done_enough() {
                break;
            }
            sleep(pause_before(round, &mut random)).await;
            match round {
                10 => replicas[1].signal("STOP").await,
                25 => replicas[1].signal("CONT").await,
                35 => {
                    stop_postgres().await;
                    start_postgres().await;
                }
                _ => {}
            }
            // The paused replica is spared for a while, so that it wakes up with expired leases.
            let spares_second = (10..30).contains(&round);
            let victim = if spares_second { 0 } else { random.usize(..2) };
            chaos.kill_and_replace(&mut replicas, victim).await;
        }
        chaos.over.cancel();
    };
    let ((), acknowledged) = tokio::join!(killer, chaos.run_load(&workflows, Some(&watcher)));

    let counts = audit(&chaos.cluster, &store, &watcher, acknowledged).await;
    assert!(counts.interrupted >= 10, "the kills must hit running tasks");
    assert!(counts.watched >= 10, "subscribers must see some tasks");
}
