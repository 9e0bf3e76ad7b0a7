//! What work counts as, and the figures that `docs/reference/limits.md` derives from that.

use std::time::Duration;

use toolnexus::llm::{ConversationStore as _, MemoryConversations, Message};
use toolnexus::store::{MemoryStore, Scope, TaskStore as _};
use toolnexus::{A2aProfile, Agent, App, Caller, Limits, TaskContext, Value, json};

use super::program::{Program, array_of, bridge_call, with_callers};
use super::results::serve_everywhere;
use crate::manual::reference::page::Page;
use crate::support::{assert_has, builder, http, reply, serve, wait_until};

const MIB: usize = 1 << 20;

fn weighing(data: &str) -> String {
    format!(r#"{{"data":{data}}}"#)
}

fn letters(count: usize) -> String {
    format!(r#""{}""#, "x".repeat(count))
}

/// The base64 of an image of 16 MiB.
fn image() -> String {
    letters(16 * MIB / 3 * 4)
}

fn a_million_numbers() -> String {
    array_of("0", 2_000_000)
}

/// The bytes in flight while a call with `data` runs.
async fn counted_for(data: &str) -> usize {
    let program = Program::with_a_gigabyte(json!({})).await;
    let arguments = format!(r#"{{"data":{data},"job":"stuck"}}"#);
    counted_while_stuck(&program, "weigh", arguments).await
}

/// The bytes in flight once a call of `tool` has begun a job that is stuck.
async fn counted_while_stuck(program: &Program, tool: &'static str, arguments: String) -> usize {
    let anyone = program.caller("anyone");
    let call = tokio::spawn(async move { anyone.call(tool, &arguments).await });
    wait_until(async || program.jobs_begun() == 1).await;

    let response = http().get(format!("{}/metrics", program.url)).send().await;
    let metrics = response.unwrap().text().await.unwrap();
    call.abort();

    let (_, rest) = metrics.split_once("\ntoolnexus_in_flight_bytes ").unwrap();
    rest.lines().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_request_counts_as_four_times_its_text_and_twice_its_tree() {
    for (data, megabytes) in [(image(), 90), (a_million_numbers(), 160)] {
        let counted = counted_for(&data).await;

        assert_eq!(counted.div_ceil(10_000_000) * 10, megabytes, "{counted}");
    }
}

#[tokio::test]
async fn a_small_request_counts_as_8_kib() {
    let counted = counted_for("[]").await;

    assert!((8 * 1024..20 * 1024).contains(&counted), "{counted}");
}

#[tokio::test]
async fn a_script_counts_as_its_stack_and_the_most_memory_that_it_has_used() {
    let settings =
        json!({ "codeMode": { "gateway": true }, "limits": { "scriptStackBytes": 4 * MIB } });
    let program = Program::start(json!({ "toolnexus": settings })).await;
    let code = "new ArrayBuffer(8 << 20); await tools.weigh({ data: [], job: 'stuck' })";
    let arguments = json!({ "code": code }).to_string();

    let counted = counted_while_stuck(&program, "run_code", arguments).await;

    assert_eq!(counted / (2 * MIB) * 2, 12, "{counted}");
}

/// With 64 MiB in flight, the first size fits four times but not five, and the second three times
/// but not four.
const FITTING_AND_TOO_LARGE: [usize; 2] = [13 * MIB, 17 * MIB];

#[tokio::test]
async fn a_servers_result_counts_as_four_times_its_text() {
    for (size, expected) in FITTING_AND_TOO_LARGE
        .into_iter()
        .zip(["xxxx", "inFlightBytes"])
    {
        let content = format!(r#"{{"type":"text","text":{}}}"#, letters(size));
        let mut config = serve_everywhere(content).await;
        config["toolnexus"]["limits"] = json!({ "inFlightBytes": 64 * MIB });
        let program = Program::start(config).await;

        let (_, text) = program.caller("anyone").call("up_give", "{}").await;

        assert!(text.contains(expected), "{size}: {text:.500}");
    }
}

#[tokio::test]
async fn a_tasks_result_counts_as_four_times_its_text() {
    for (size, expected) in FITTING_AND_TOO_LARGE
        .into_iter()
        .zip(["xxxx", "result is lost"])
    {
        let writer =
            Agent::new("Writer").handler(move |_: TaskContext| async move { "x".repeat(size) });
        let config = json!({ "toolnexus": { "limits": { "inFlightBytes": 64 * MIB } } });
        let app = App::new(builder().config(config)).a2a(A2aProfile::new().agent(writer));
        let server = serve(app).await;
        let send = http().post(format!("{}/a2a/writer/message:send", server.url()));
        let body = json!({ "message": toolnexus::Message::user("Write.") });

        let sent = send.json(&body).send().await.unwrap().text().await.unwrap();

        assert!(sent.contains(expected), "{size}: {sent:.500}");
    }
}

#[tokio::test]
async fn the_program_itself_takes_less_than_32_mib() {
    let program = Program::start(json!({})).await;

    program.assert_still_serves().await;

    let taken = program.resident_kib();
    assert!(taken < 32 * 1024, "{taken} KiB");
}

#[tokio::test]
async fn the_memory_for_work_in_flight_grows_with_the_other_limits_unless_it_is_set() {
    // This would take more than a gigabyte, and so its refusal has the limit.
    let nested = weighing(&array_of(r#"{"":{"":{"":{"":0}}}}"#, 8 * MIB));

    for (limits, expected) in [
        (json!({}), 384),
        (json!({ "requestBytes": 25 * MIB }), 400),
        (json!({ "messageBytes": 70 * MIB }), 420),
        (json!({ "storedBytes": 300 * MIB }), 450),
        (
            json!({ "storedBytes": 300 * MIB, "inFlightBytes": 200 * MIB }),
            200,
        ),
    ] {
        let program = Program::with_limits(limits).await;

        let (_, refusal) = program.caller("anyone").call("weigh", &nested).await;

        assert_has(refusal, &[&format!("{} bytes", expected * MIB)]);
    }
}

#[tokio::test]
async fn the_limits_for_a_container_of_512_mb_pass_an_image_but_not_a_million_numbers() {
    let page = Page::reference("limits");
    let config: Value = page.blocks("json").last().unwrap().parse().unwrap();
    let program = Program::start(with_callers(config)).await;
    let ann = program.caller("ann");

    assert_eq!(ann.call("weigh", &weighing(&image())).await.0, 200);
    assert_eq!(
        ann.call("weigh", &weighing(&a_million_numbers())).await.0,
        413
    );

    for (size, expected) in [(13 * MIB, "xxxx"), (15 * MIB, "has run")] {
        let call = bridge_call("write_out", &json!({ "letters": size }).to_string());
        let sent = ann.send("tools", &call).await.1.to_string();
        assert!(sent.contains(expected), "{size}: {sent:.500}");
    }
}

#[tokio::test]
async fn further_refusals_by_one_limit_are_counted_and_not_logged() {
    let limits = json!({ "runningTasks": 1, "waitingTasks": 1 });
    let program = Program::start(with_callers(json!({ "toolnexus": { "limits": limits } }))).await;
    let ann = program.caller("ann");

    for _ in 0..5 {
        ann.submit("tools", &bridge_call("hang", "{}")).await;
    }

    program.log.wait_for(&["refusals by `waitingTasks`"]).await;
    assert!(program.log.lines_with(&["`ann` has met a limit"]).len() < 3);
}

#[tokio::test]
async fn the_usual_limit_on_open_files_allows_683_connections() {
    let program = Program::start_with_shell_setup(json!({}), &["ulimit -S -n 1024"]).await;

    let mut idle = Vec::new();
    for _ in 0..684 {
        idle.push(program.connect("").await);
    }

    let warning = program
        .log
        .wait_for(&["`toolnexus.limits.connections`"])
        .await;
    assert_has(warning, &["683"]);
}

/// Sends 40 messages that each call `tool` and have 100 KiB of metadata to a program that may store
/// 8 MiB. Returns how many of their tasks it keeps, and the status of the last message.
///
/// An eighth of that holds eight to ten such tasks, since each takes more than its metadata.
async fn kept_of(tool: &str, arguments: &str) -> (u64, u16) {
    let program = Program::start(with_callers(json!({ "toolnexus": {
        "limits": { "storedBytes": 8 * MIB, "callerShare": 100 },
        "approval": { "rules": [{ "tools": ["whoami"], "by": { "callers": ["bob"] } }] },
    }})))
    .await;
    let ann = program.caller("ann");
    let mut status = 0;
    for number in 0..40 {
        let message = json!({
            "messageId": number.to_string(),
            "role": "ROLE_USER",
            "parts": [bridge_call(tool, arguments).parse::<Value>().unwrap()],
            "metadata": { "padding": "x".repeat(100 * 1024) },
        });
        let body = json!({ "message": message }).to_string();
        status = reply(ann.post("a2a/tools/message:send", body)).await.0;
    }

    let (_, page) = ann.get("a2a/tools/tasks?pageSize=1").await;
    (page["totalSize"].as_u64().unwrap(), status)
}

#[tokio::test]
async fn tasks_that_have_ended_keep_three_eighths_of_stored_bytes() {
    let (kept, status) = kept_of("refuse", "{}").await;

    assert!((24..=31).contains(&kept), "{kept}");
    assert_eq!(status, 200);
}

#[tokio::test]
async fn tasks_that_wait_for_input_keep_a_quarter_of_stored_bytes() {
    let (kept, status) = kept_of("delete", r#"{"id":"7"}"#).await;

    assert!((15..=21).contains(&kept), "{kept}");
    assert_eq!(status, 200);
}

#[tokio::test]
async fn new_tasks_are_refused_once_those_that_wait_for_an_approver_take_a_quarter() {
    let (kept, status) = kept_of("whoami", "{}").await;

    assert!((15..=21).contains(&kept), "{kept}");
    assert_eq!(status, 429);
}

fn storing(bytes: usize) -> Limits {
    let mut limits = Limits::default();
    limits.stored_bytes = bytes;
    limits
}

#[tokio::test]
async fn conversations_keep_a_quarter_of_stored_bytes() {
    let store = MemoryConversations::new(&storing(8 * MIB));
    let scope = Scope::new(&Caller::default(), None, "agent");
    let messages = [Message::user("x".repeat(100 * 1024))];
    let ids = Vec::from_iter((0..40).map(|number| number.to_string()));

    for id in &ids {
        store.save(&scope, id, &messages).await.unwrap();
    }

    let mut kept = 0;
    for id in &ids {
        kept += store.load(&scope, id).await.unwrap().len();
    }
    assert_eq!(kept, 20);
}

/// The list of open approvals is kept in these values.
#[tokio::test]
async fn the_values_of_a_store_in_memory_take_a_further_eighth_of_stored_bytes() {
    let values = MemoryStore::new(&storing(16 * MIB)).value_store().unwrap();
    let text = "x".repeat(100 * 1024);

    let mut kept = 0;
    for number in 0..40 {
        let put = values.put(&number.to_string(), &text, Duration::MAX).await;
        kept += usize::from(put.is_ok());
    }

    assert_eq!(kept, 20);
}

#[tokio::test]
async fn past_stored_items_the_oldest_conversation_is_evicted() {
    let mut limits = Limits::default();
    limits.stored_items = 2;
    let store = MemoryConversations::new(&limits);
    let scope = Scope::new(&Caller::default(), None, "agent");

    for id in ["a", "b", "c"] {
        store
            .save(&scope, id, &[Message::user("hi")])
            .await
            .unwrap();
    }

    assert_eq!(store.load(&scope, "a").await.unwrap().len(), 0);
    assert_eq!(store.load(&scope, "b").await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_idle_conversation_stays_in_memory_for_retention_ms() {
    let mut limits = Limits::default();
    limits.retention_ms = 60_000;
    let store = MemoryConversations::new(&limits);
    let scope = Scope::new(&Caller::default(), None, "agent");
    store
        .save(&scope, "a", &[Message::user("hi")])
        .await
        .unwrap();

    for (seconds, kept) in [(59, 1), (61, 0)] {
        tokio::time::advance(Duration::from_secs(seconds)).await;

        assert_eq!(store.load(&scope, "a").await.unwrap().len(), kept);
    }
}
