//! Fifty or more rounds of `kill -9` under load. `workflows` has the durable work that runs beside
//! it.
#![cfg(unix)]

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::TryStreamExt as _;
use futures_util::future::join_all;
use tokio::time::sleep;
use toolnexus::a2a::{Client, SendOptions, StreamEvent, TaskState};
use toolnexus::store::{Scope, TaskStore as _};
use toolnexus::{Caller, CancellationToken, Message, Peer, SqlStore, Value, json};

use super::office::{Office, Replica, settled};
use super::workflows::Customer;
use super::{control_postgres, postgres, sqlite};
use crate::support::{signal, soon};

const ROUNDS: usize = 50;
/// On a slow machine the kills go on past `ROUNDS`, until enough work has ended between them.
const MAX_ROUNDS: usize = 100;
const AGENTS: [&str; 3] = ["clerk", "courier", "counter"];

struct Acknowledged {
    agent: &'static str,
    job: String,
    id: String,
    /// Where another replica was subscribed to it.
    watched: Option<tokio::task::JoinHandle<Vec<StreamEvent>>>,
}

/// How long to wait before the kill of this round, or `None` if the kills are over. Past `ROUNDS`
/// the waits grow, so that a process gets further than taking over its backlog.
fn pause_before(
    round: usize,
    customer: &Customer<'_>,
    random: &mut fastrand::Rng,
) -> Option<Duration> {
    if round >= ROUNDS && customer.has_done_enough() {
        return None;
    }
    Some(Duration::from_millis(
        random.u64(20..300) + 100 * round.saturating_sub(ROUNDS) as u64,
    ))
}

/// Sends jobs to any of `urls` until `done`. One that is not acknowledged is sent again.
async fn load(
    office: &Office,
    urls: &Mutex<Vec<String>>,
    watcher: Option<&str>,
    seed: u64,
    done: &CancellationToken,
) -> Vec<Acknowledged> {
    let (mut random, mut acknowledged) = (fastrand::Rng::with_seed(seed), Vec::new());
    while !done.is_cancelled() {
        let (agent, job) = (
            AGENTS[random.usize(..3)],
            format!(
                "{} {seed}.{}",
                ["job", "ask"][random.usize(..2)],
                acknowledged.len()
            ),
        );
        let message = Message::user(job.as_str());
        let id = loop {
            sleep(Duration::from_millis(30)).await;
            let url = random.choice(urls.lock().unwrap().clone()).unwrap();
            let Ok(client) = Client::connect(
                Peer::new(format!("{url}/a2a/{agent}")).timeout(Duration::from_secs(2)),
            )
            .await
            else {
                continue;
            };
            if let Ok(sent) = client
                .send_with(
                    message.clone(),
                    SendOptions::new()
                        .return_immediately()
                        .webhook(office.webhook.clone()),
                )
                .await
            {
                break sent.into_task().unwrap().id;
            }
        };
        let mut watched = None;
        // A task that has settled has nothing to watch, and none can be opened while the database
        // is down.
        if let Some(url) = watcher
            && let Ok(mut events) = Client::connect(format!("{url}/a2a/{agent}"))
                .await
                .unwrap()
                .subscribe(&id)
                .await
            && let Ok(Some(StreamEvent::Task(task))) = events.try_next().await
            && !task.state().is_settled()
        {
            watched = Some(tokio::spawn(async {
                [
                    vec![StreamEvent::Task(task)],
                    events.try_collect().await.unwrap(),
                ]
                .concat()
            }));
        }
        acknowledged.push(Acknowledged {
            agent,
            job,
            id,
            watched,
        });
    }
    acknowledged
}

/// What an update says, in the form that a stream, a webhook and the log share.
fn gist(update: &Value) -> Option<Value> {
    update
        .get("status")
        .or(update
            .get("artifact")
            .map(|artifact| artifact.get("chunk").unwrap_or(artifact)))
        .cloned()
}

/// Checks each task, and gives the number that were taken over or failed, and that were watched.
async fn verify(
    office: &Office,
    store: &str,
    replica: &Replica,
    acknowledged: Vec<Acknowledged>,
) -> (usize, usize) {
    let (store, agents, mut counts) = (
        SqlStore::open(store).await.unwrap(),
        join_all(AGENTS.map(|name| replica.agent(name))).await,
        (0, 0),
    );
    let total = acknowledged.len();
    for Acknowledged {
        agent,
        job,
        id,
        watched,
    } in acknowledged
    {
        let mut task = settled(
            &agents[AGENTS.iter().position(|name| *name == agent).unwrap()],
            &id,
        )
        .await;
        match (agent, task.state()) {
            ("clerk", TaskState::InputRequired) => assert!(job.starts_with("ask")),
            // The call that would have asked was cut off.
            ("clerk", TaskState::Completed) if job.starts_with("ask") => {
                assert!(task.text().ends_with("its effect"))
            }
            ("clerk", TaskState::Completed) => assert!(task.text().starts_with("peek done")),
            ("counter", TaskState::Completed) => assert_eq!(task.text(), "1234"),
            ("courier", TaskState::Completed) => {}
            ("courier", TaskState::Failed) => assert!(task.text().contains("not declared safe")),
            _ => panic!("{job}: {task:?}"),
        }
        let log = json!(
            store
                .events(
                    &Scope::new(&Caller::default(), None, agent),
                    &id,
                    0,
                    usize::MAX
                )
                .await
                .unwrap()
        );
        counts.0 += usize::from(
            task.state() == TaskState::Failed
                || log.as_array().unwrap().contains(&json!("takenOver")),
        );
        let log: Vec<_> = log.as_array().unwrap().iter().filter_map(gist).collect();

        // A delivery that a crash cut off is made again, so the webhook may hear one twice.
        let delivered = office.deliveries(&task).await;
        let mut heard = delivered
            .iter()
            .filter(|event| event.get("taskId").is_some())
            .filter_map(gist)
            .peekable();
        let start = log
            .iter()
            .position(|event| Some(event) == heard.peek())
            .unwrap_or(log.len());
        assert!(
            log[start..]
                .iter()
                .all(|event| heard.any(|heard| heard == *event)),
            "{log:?} {delivered:?}"
        );

        let Some(watched) = watched else { continue };
        let mut seen = soon(watched).await.unwrap().into_iter();
        let (Some(StreamEvent::Task(mut followed)), updates) =
            (seen.next(), seen.collect::<Vec<_>>())
        else {
            panic!("no task came first")
        };
        let gists: Vec<_> = updates
            .iter()
            .filter_map(|update| gist(json!(update).as_object()?.values().next()?))
            .collect();
        assert!(log.ends_with(&gists), "{log:?} {gists:?}");
        updates
            .into_iter()
            .for_each(|update| update.apply_to(&mut followed));
        task.history.clone_from(&followed.history);
        assert_eq!(followed, task);
        counts.1 += 1;
    }
    let mut ran = HashSet::new();
    for line in office
        .ledger()
        .into_iter()
        .filter(|line| line.starts_with("charge") || line.starts_with("ship"))
    {
        assert!(ran.insert(line.clone()), "`{line}` ran twice");
    }
    println!(
        "{total} tasks, of which {} were cut off and {} watched",
        counts.0, counts.1
    );
    counts
}

#[tokio::test(flavor = "multi_thread")]
async fn no_acknowledged_task_is_lost_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let (store, done, mut random) = (
        sqlite(folder.path()),
        CancellationToken::new(),
        fastrand::Rng::with_seed(1),
    );
    let office = Office::new(&store, json!({ "taskTakeovers": MAX_ROUNDS })).await;
    let mut replica = office.start().await;
    let urls = Mutex::new(vec![replica.url.clone()]);
    let customer = Customer::new(&office, &urls, &done);
    let killing = async {
        for round in 0..MAX_ROUNDS {
            let Some(pause) = pause_before(round, &customer, &mut random) else {
                break;
            };
            sleep(pause).await;
            replica.kill().await;
            replica = office.start().await;
            *urls.lock().unwrap() = vec![replica.url.clone()];
        }
        done.cancel();
    };
    let ((), (), acknowledged) = tokio::join!(
        killing,
        customer.work(),
        join_all([1, 2, 3].map(|seed| load(&office, &urls, None, seed, &done)))
    );
    let (cut_off, _) = verify(
        &office,
        &store,
        &replica,
        acknowledged.into_iter().flatten().collect(),
    )
    .await;
    assert!(cut_off >= 10, "the kills must hit tasks at work");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn no_acknowledged_task_is_lost_by_three_replicas_on_postgres() {
    let (store, done, mut random) = (
        postgres("chaos").await,
        CancellationToken::new(),
        fastrand::Rng::with_seed(2),
    );
    let office = Office::new(
        &store,
        json!({ "leaseMs": 1000, "taskTakeovers": MAX_ROUNDS }),
    )
    .await;
    let mut replicas = join_all([(); 3].map(|()| office.start())).await;
    let watcher = replicas.pop().unwrap();
    let urls = Mutex::new(
        replicas
            .iter()
            .map(|replica| replica.url.clone())
            .collect::<Vec<_>>(),
    );
    let customer = Customer::new(&office, &urls, &done);
    let killing = async {
        for round in 0..MAX_ROUNDS {
            let Some(pause) = pause_before(round, &customer, &mut random) else {
                break;
            };
            sleep(pause).await;
            match round {
                10 => signal("STOP", replicas[1].child.id().unwrap()).await,
                25 => signal("CONT", replicas[1].child.id().unwrap()).await,
                35 => {
                    control_postgres("stop").await;
                    control_postgres("start").await;
                }
                _ => {}
            }
            let victim = if (10..30).contains(&round) {
                0
            } else {
                random.usize(..2)
            };
            replicas[victim].kill().await;
            replicas[victim] = office.start().await;
            urls.lock().unwrap()[victim].clone_from(&replicas[victim].url);
        }
        done.cancel();
    };
    let ((), (), acknowledged) = tokio::join!(
        killing,
        customer.work(),
        join_all([1, 2, 3].map(|seed| load(&office, &urls, Some(&watcher.url), seed, &done)))
    );
    let (cut_off, watched) = verify(
        &office,
        &store,
        &watcher,
        acknowledged.into_iter().flatten().collect(),
    )
    .await;
    assert!(
        cut_off >= 10 && watched >= 10,
        "the kills must hit tasks at work, and subscribers must see some"
    );
}
