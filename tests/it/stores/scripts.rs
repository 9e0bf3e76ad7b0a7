//! Scripts whose process is killed, and what version 2 of the store holds for one that waits.

use toolnexus::a2a::{ListOptions, TaskState};
use toolnexus::{Message, Value, json};

use super::cluster::{Cluster, SQLITE, answer, settled, submit};
use super::databases::{create_postgres, execute, sqlite_url};
use crate::code::script;

const DATABASE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/databases/version-2-scripts.db"
);

/// Charges twice side by side, with a tag that a replay must come to again, and then asks.
const ASKING: &str = "
    const tag = `${Date.now()}-${Math.random()}`;
    const order = [];
    const charge = (id) => tools.charge({ job: `${id} ${tag}` }).then(() => order.push(id));
    await Promise.all([charge('a'), charge('b')]);
    const deleted = await tools.delete({ id: `${tag} ${order}` });
    await charge('c');
    return deleted";

pub(super) fn call_of(code: &str) -> Message {
    Message::user(json!({ "tool": "run_code", "arguments": script(code) }))
}

async fn a_script_goes_on_after_each_kill(store: &str) {
    let cluster = Cluster::with_code_mode(store, json!({ "leaseMs": 500 })).await;
    let mut replica = cluster.start_replica().await;
    let code = "
        await tools.charge({ job: 'first' });
        const ended = await Promise.allSettled([
            tools.charge({ job: 'stuck' }),
            tools.peek({ job: 'stuck' }),
            tools.charge({ job: 'quick' }).then(() => tools.peek({ job: 'after quick' })),
        ]);
        const id = ended.map((it) => it.value ?? it.reason.kind).join();
        const deleted = await tools.delete({ id });
        return `${deleted}, ${await tools.charge({ job: 'last' })}`";
    let id = submit(&replica.agent("tools").await, call_of(code)).await;

    let in_flight = ["charge stuck", "peek stuck", "peek after quick"];
    cluster.wait_until_started(&in_flight).await;
    replica.kill().await;
    cluster.release_stuck_jobs();
    let mut replica = cluster.start_replica().await;
    let asking = settled(&replica.agent("tools").await, &id).await;
    assert_eq!(asking.state(), TaskState::InputRequired, "{asking:?}");
    replica.kill().await;
    let replica = cluster.start_replica().await;
    let done = answer(&replica.agent("tools").await, &id, "yes").await;

    assert_eq!(
        done.text(),
        "deleted outcomeUnknown,peek done,peek done, charge done"
    );
    for job in ["first", "stuck", "quick", "last"] {
        assert_eq!(cluster.runs(&format!("charge {job}")), 1, "{job}");
    }
    assert_eq!(cluster.runs("peek stuck"), 2);
}

#[tokio::test]
async fn a_script_goes_on_after_each_kill_on_sqlite() {
    a_script_goes_on_after_each_kill(SQLITE).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn a_script_goes_on_after_each_kill_on_postgres() {
    a_script_goes_on_after_each_kill(&create_postgres("scripts").await).await;
}

/// Limits under which nothing in the fixture expires.
fn lasting() -> Value {
    json!({ "storeRetentionMs": u64::MAX })
}

#[tokio::test]
#[ignore = "writes the fixture of the format version that is not released yet"]
async fn write_the_database_of_version_2() {
    let cluster = Cluster::with_code_mode(SQLITE, lasting()).await;
    let replica = cluster.start_replica().await;
    let bridge = replica.agent("tools").await;
    bridge.send(call_of(ASKING)).await.unwrap();

    let _ = std::fs::remove_file(DATABASE);
    let url = sqlite_url(cluster.folder.path());
    execute(&url, &format!("VACUUM INTO '{DATABASE}'")).await;
}

#[tokio::test]
async fn a_script_of_version_2_resumes_with_its_time_its_random_numbers_and_its_order() {
    let cluster = Cluster::with_code_mode(SQLITE, lasting()).await;
    std::fs::copy(DATABASE, cluster.folder.path().join("tasks.db")).unwrap();
    let replica = cluster.start_replica().await;
    let bridge = replica.agent("tools").await;
    let waiting = bridge
        .tasks(ListOptions::new())
        .await
        .unwrap()
        .tasks
        .remove(0);

    let done = answer(&bridge, &waiting.id, "yes").await;

    let question = waiting.question().unwrap();
    let id = question
        .prompt()
        .strip_prefix("Delete ")
        .unwrap()
        .trim_end_matches('?');
    assert_eq!(done.text(), format!("deleted {id}"));
    let (tag, _) = id.split_once(' ').unwrap();
    assert_eq!(cluster.ledger(), [format!("charge c {tag}")]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_replay_in_another_time_zone_fails_before_it_makes_a_call() {
    use toolnexus::a2a::Client;

    use crate::support::{assert_has, listening, program};

    let cluster = Cluster::with_code_mode(SQLITE, json!({})).await;
    let start_in = async |zone| {
        let (child, url, _) = listening(program(cluster.folder.path(), &[]).env("TZ", zone)).await;
        (
            child,
            Client::connect(format!("{url}/a2a/tools")).await.unwrap(),
        )
    };
    let code = "
        await tools.charge({ job: `at ${new Date(0).getHours()}` });
        await tools.delete({ id: 'a' })";
    let (mut child, bridge) = start_in("UTC0").await;
    let id = crate::a2a::task(bridge.send(call_of(code)).await).id;
    child.kill().await.unwrap();

    let (_child, bridge) = start_in("EST5").await;
    let ended = answer(&bridge, &id, "yes").await;

    assert_has(ended.text(), &["cannot be resumed", "time zone"]);
    assert_eq!(cluster.ledger(), ["charge at 0"]);
}
