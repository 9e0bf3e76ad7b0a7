//! Requests that are large, or that are many, under the default limits and within a gigabyte.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use futures_util::StreamExt as _;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use toolnexus::{Value, json};

use super::program::{
    Program, array_of, bridge_call, call_params, capped_command, rpc_body, with_callers,
};
use crate::support::{assert_has, reply, run, wait_until, with_timeout};

const MIB: usize = 1 << 20;

fn weighing(data: &str) -> String {
    format!(r#"{{"data":{data}}}"#)
}

#[tokio::test]
async fn a_request_of_tiny_values_gets_413_on_every_route() {
    let program = Program::with_a_gigabyte(json!({})).await;
    let anyone = program.caller("anyone");

    for (path, item) in [
        ("mcp", "0"),
        ("a2a/echo", "[0]"),
        ("a2a/echo/message:send", r#"{"":0}"#),
        ("console/api/answer", "0"),
        ("approvals/1", "0"),
    ] {
        let body = rpc_body(
            "tools/call",
            &call_params("weigh", &weighing(&array_of(item, 16 * MIB))),
        );
        let (status, text) = status_and_text(anyone.post(path, body)).await;

        assert_eq!(status, 413, "{path}");
        assert_has(text, &["2000000 values", "jsonValues"]);
    }
    program.assert_still_serves().await;
}

async fn status_and_text(request: reqwest::RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn few_values_that_could_never_fit_get_413_too() {
    let program = Program::with_a_gigabyte(json!({})).await;
    let nested = array_of(r#"{"":{"":{"":{"":0}}}}"#, 8 * MIB);

    let (status, text) = program
        .caller("anyone")
        .call("weigh", &weighing(&nested))
        .await;

    assert_eq!(status, 413);
    assert_has(text, &["inFlightBytes"]);
    program.assert_still_serves().await;
}

#[tokio::test]
async fn tiny_values_within_a_string_are_counted_where_they_are_parsed() {
    let program = Program::with_a_gigabyte(json!({})).await;
    let anyone = program.caller("anyone");
    let values = array_of("[0]", 12 * MIB);

    let call = format!(r#"{{"tool":"weigh","arguments":{}}}"#, weighing(&values));
    let (_, task) = anyone
        .send("tools", &json!({ "text": call }).to_string())
        .await;
    assert_has(task, &["TASK_STATE_FAILED", "jsonValues"]);

    let params = json!({ "id": "1", "historyLength": values }).to_string();
    let get = anyone.post("a2a/echo", rpc_body("GetTask", &params));
    let (_, refusal) = reply(get.header("a2a-version", "1.0")).await;
    assert_has(&refusal["error"]["message"], &["historyLength"]);

    program.assert_still_serves().await;
}

#[tokio::test]
async fn a_line_of_tiny_values_on_stdio_gets_an_error_with_its_id() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = capped_command(folder.path(), &json!({}), &[]);
    let large = rpc_body(
        "tools/call",
        &call_params("weigh", &weighing(&array_of("[0]", 16 * MIB))),
    );
    let small = rpc_body("tools/call", &call_params("weigh", &weighing("[1,2,3]")));

    let ended = run(command.arg("--stdio"), &format!("{large}\n{small}\n")).await;

    let replies: Vec<Value> = ended
        .stdout
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert_eq!(replies[0]["id"], 1);
    assert_has(&replies[0]["error"]["message"], &["jsonValues"]);
    assert_eq!(replies[1]["result"]["content"][0]["text"], "3");
}

#[tokio::test]
async fn a_line_that_is_too_long_for_stdio_gets_an_error_with_its_id() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "toolnexus": { "limits": { "requestBytes": 5000 } } });
    let mut command = capped_command(folder.path(), &config, &[]);
    let params = call_params("weigh", &weighing(&array_of("0", 100_000)));
    let id_first = rpc_body("tools/call", &params);
    let id_last = format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":2}}"#);

    let command = command.args(["--stdio", "--config", "mcp.json"]);
    let ended = run(command, &format!("{id_first}\n{id_last}\n")).await;

    let id_of = |line: &str| line.parse::<Value>().unwrap()["id"].take();
    assert_eq!(Vec::from_iter(ended.stdout.lines().map(id_of)), [1, 2]);
    assert_has(ended.stdout, &["requestBytes"]);
}

/// Each takes about 50 MB, which the allocator would keep for the thread that has handled it.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn large_requests_in_a_row_do_not_add_up_over_the_threads() {
    let many_threads = [
        "ulimit -S -d 2000000",
        "unset MALLOC_ARENA_MAX",
        "export TOKIO_WORKER_THREADS=8",
    ];
    let program = Program::start_with_shell_setup(json!({}), &many_threads).await;
    let peak_kib = || {
        let path = format!("/proc/{}/status", program.child.id().unwrap());
        let status = std::fs::read_to_string(path).unwrap();
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        let number = rest.split_whitespace().next().unwrap();
        number.parse::<usize>().unwrap()
    };
    let call = bridge_call("weigh", &weighing(&array_of(r#"{"":0}"#, MIB / 3)));
    let send = async || assert_eq!(program.caller("anyone").send("tools", &call).await.0, 200);

    send().await;
    let after_one = peak_kib();
    for _ in 0..10 {
        send().await;
    }

    assert!(peak_kib() < after_one * 3 / 2, "{after_one} {}", peak_kib());
}

#[tokio::test]
async fn a_limit_that_would_refuse_every_request_is_an_error_of_the_config() {
    let folder = tempfile::tempdir().unwrap();
    for (limits, expected) in [
        (json!({ "callerShare": 0 }), "from 1 to 100"),
        (json!({ "callerShare": 101 }), "from 1 to 100"),
        (json!({ "inFlightBytes": 384 }), "at least 1048576 bytes"),
        (json!({ "jsonValues": 0 }), "at least 1"),
        (json!({ "connections": -1 }), "at least 1"),
    ] {
        let config = json!({ "toolnexus": { "limits": limits } });
        let ended = run(capped_command(folder.path(), &config, &[]).arg("tools"), "").await;

        let (setting, _) = limits.as_object().unwrap().iter().next().unwrap();
        assert_has(ended.stderr, &["error", setting, expected]);
    }
}

/// Sends `data` to the tool `weigh` in a call, in a task that is waited for, and in one that is
/// polled. It must weigh `expected` each time.
async fn assert_passes(store: &str, data: &str, expected: usize) {
    let config = with_callers(json!({ "toolnexus": { "store": store } }));
    let program = Program::with_a_gigabyte(config).await;
    let ann = program.caller("ann");
    let expected = expected.to_string();

    assert_eq!(
        ann.call("weigh", &weighing(data)).await,
        (200, expected.clone())
    );

    let (_, sent) = ann
        .send("tools", &bridge_call("weigh", &weighing(data)))
        .await;
    assert_eq!(sent["message"]["parts"][0]["text"], expected, "{sent}");

    let held = format!(r#"{{"data":{data},"job":"stuck"}}"#);
    let (_, started) = ann.submit("tools", &bridge_call("weigh", &held)).await;
    ann.wait_for("tools", &started, "WORKING").await;
    program.release_stuck_jobs();
    let task = ann.wait_for("tools", &started, "COMPLETED").await;
    assert_eq!(task["status"]["message"]["parts"][0]["text"], expected);
}

#[tokio::test]
async fn a_million_numbers_pass() {
    let numbers = json!(
        (0..1_000_000)
            .map(|number| f64::from(number) / 8.0)
            .collect::<Vec<_>>()
    );

    assert_passes("memory", &numbers.to_string(), 1_000_000).await;
}

#[tokio::test]
async fn a_picture_of_16_mib_passes() {
    let picture = BASE64_STANDARD.encode(vec![7; 16 * MIB]);

    assert_passes("sqlite:tasks.db", &format!(r#""{picture}""#), picture.len()).await;
}

#[tokio::test]
async fn large_calls_of_a_slow_tool_get_429_past_their_callers_share() {
    const CALLS: usize = 37;
    let program = Program::with_a_gigabyte(with_callers(json!({}))).await;
    let ann = program.caller("ann");
    let arguments = format!(r#"{{"data":{},"job":"stuck"}}"#, array_of("0", MIB));

    let mut calls: FuturesUnordered<_> =
        (0..CALLS).map(|_| ann.call("weigh", &arguments)).collect();
    let mut refusals = 0;
    wait_until(async || {
        let pause = std::time::Duration::from_millis(50);
        while let Ok(Some((status, text))) = tokio::time::timeout(pause, calls.next()).await {
            assert_eq!(status, 429);
            assert_has(text, &["inFlightBytes"]);
            refusals += 1;
        }
        refusals + program.jobs_begun() == CALLS
    })
    .await;

    assert!(program.jobs_begun() > 0);
    ann.assert_is_served().await;
    let large = weighing(&array_of("0", MIB / 2));
    assert_eq!(program.caller("bob").call("weigh", &large).await.0, 200);

    program.release_stuck_jobs();
    while let Some((status, _)) = with_timeout(calls.next()).await {
        assert_eq!(status, 200);
    }
    assert_eq!(ann.call("weigh", &arguments).await.0, 200);
}

#[tokio::test]
async fn unfinished_bodies_get_429_and_leave_room_for_small_requests() {
    let program = Program::with_a_gigabyte(json!({})).await;
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n",
        16 * MIB
    );
    let nearly_all = vec![b' '; 16 * MIB - 1];

    let mut streams = Vec::new();
    for _ in 0..101 {
        let mut stream = program.connect(&head).await;
        // The server may close a connection that it has refused.
        let _ = with_timeout(stream.write_all(&nearly_all)).await;
        streams.push(stream);
    }

    program.assert_still_serves().await;
    let mut refusal = [0; 512];
    let length = with_timeout(streams[100].read(&mut refusal)).await.unwrap();
    assert_has(
        String::from_utf8_lossy(&refusal[..length]),
        &["429", "retry-after", "inFlightBytes"],
    );
}

#[tokio::test]
async fn a_caller_whose_queue_is_full_of_large_tasks_can_still_cancel_them() {
    let program = Program::with_a_gigabyte(with_callers(json!({}))).await;
    let ann = program.caller("ann");
    let held = format!(r#"{{"data":"{}","job":"stuck"}}"#, "x".repeat(8 * MIB));
    let call = bridge_call("weigh", &held);

    let (_, first) = ann.submit("tools", &call).await;
    let mut last = (200, Value::Null);
    for _ in 0..40 {
        last = ann.submit("tools", &call).await;
        if last.0 != 200 {
            break;
        }
    }
    assert_eq!(last.0, 429);
    assert_has(
        last.1,
        &["storedBytes", "callerShare", "now 201326592 bytes"],
    );
    program.log.wait_for(&["`ann` has met a limit"]).await;
    assert_eq!(program.caller("bob").submit("tools", &call).await.0, 200);

    let cancel = format!(
        "a2a/tools/tasks/{}:cancel",
        first["task"]["id"].as_str().unwrap()
    );
    let (_, cancelled) = reply(ann.post(&cancel, "")).await;
    assert_eq!(cancelled["status"]["state"], "TASK_STATE_CANCELED");
}

#[tokio::test]
async fn raising_the_size_of_a_request_raises_the_memory_for_it() {
    let limits = json!({ "requestBytes": 128 * MIB });
    let program = Program::with_a_gigabyte(json!({ "toolnexus": { "limits": limits } })).await;
    let text = format!(r#""{}""#, "x".repeat(100 * MIB));

    let weighed = program
        .caller("anyone")
        .call("weigh", &weighing(&text))
        .await;

    assert_eq!(weighed, (200, (100 * MIB).to_string()));
}

#[tokio::test]
async fn nothing_stays_counted_once_the_work_has_ended() {
    let program = Program::with_a_gigabyte(json!({})).await;
    let anyone = program.caller("anyone");
    let in_flight = async || {
        let metrics = crate::support::http().get(format!("{}/metrics", program.url));
        let (_, text) = status_and_text(metrics).await;
        let value = text
            .lines()
            .find_map(|line| line.strip_prefix("toolnexus_in_flight_bytes "));
        value.unwrap().parse::<usize>().unwrap()
    };
    let held = format!(r#"{{"data":{},"job":"stuck"}}"#, array_of("0", MIB / 8));

    let (_, started) = anyone.submit("tools", &bridge_call("weigh", &held)).await;
    anyone
        .call("write_out", &json!({ "letters": MIB }).to_string())
        .await;
    anyone.call("weigh", &array_of("0", MIB / 8)).await;
    anyone
        .send("tools", &bridge_call("delete", r#"{"id":"7"}"#))
        .await;
    assert!(in_flight().await > 4 * MIB);

    program.release_stuck_jobs();
    anyone.wait_for("tools", &started, "COMPLETED").await;
    wait_until(async || in_flight().await == 0).await;
}

/// Each of the two calls counts as 10 MiB.
#[tokio::test]
async fn a_line_on_stdio_that_does_not_fit_at_the_moment_gets_an_error_and_does_not_run() {
    let folder = tempfile::tempdir().unwrap();
    let limits = json!({ "inFlightBytes": 16 * MIB, "shutdownGraceMs": 200 });
    let config = json!({ "toolnexus": { "limits": limits } });
    let mut command = capped_command(folder.path(), &config, &[]);
    let [first, second] = [(1, "stuck"), (2, "refused")].map(|(id, job)| {
        let arguments = json!({ "data": "x".repeat(5 * MIB / 2), "job": job });
        let params = json!({ "name": "weigh", "arguments": arguments });
        json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
    });

    let command = command.args(["--stdio", "--config", "mcp.json"]);
    let ended = run(command, &format!("{first}\n{second}\n")).await;

    let refusal: Value = ended.stdout.lines().next().unwrap().parse().unwrap();
    assert_eq!(refusal["id"], 2);
    assert_has(&refusal["error"]["message"], &["inFlightBytes"]);
    let ledger = std::fs::read_to_string(folder.path().join("ledger"));
    assert!(!ledger.unwrap_or_default().contains("refused"));
}
