//! The arguments of `serve!()`, and when it returns.

use tokio::io::{AsyncBufReadExt as _, BufReader};
use toolnexus::json;

use crate::cli::with_own_flags;
use crate::support::{assert_has, http, listening, program, run, with_timeout};

/// Serves HTTP, answers one request and ends on the signal `name`. Returns what the program printed.
#[cfg(unix)]
async fn serve_until(name: &str) -> String {
    use crate::support::signal;

    let folder = tempfile::tempdir().unwrap();
    let (child, url, _log) = listening(&mut with_own_flags(folder.path(), &[])).await;
    http().get(format!("{url}/ping")).send().await.unwrap();

    signal(name, child.id().unwrap()).await;

    let output = with_timeout(child.wait_with_output()).await.unwrap();
    assert!(output.status.success(), "{name}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[cfg(unix)]
#[tokio::test]
async fn it_returns_after_it_has_served_http_until_a_signal() {
    for name in ["INT", "TERM"] {
        assert_has(serve_until(name).await, &["returned"]);
    }
}

#[tokio::test]
async fn it_exits_the_process_after_any_other_command() {
    let folder = tempfile::tempdir().unwrap();
    for arguments in [&["call", "own_name"][..], &["--stdio"]] {
        let ended = run(&mut with_own_flags(folder.path(), arguments), "").await;

        assert_eq!(ended.status, 0, "{}", ended.stderr);
        let output = ended.stdout + &ended.stderr;
        assert!(!output.contains("returned"), "{output}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn setup_runs_last_although_with_is_written_after_it() {
    assert_has(
        serve_until("TERM").await,
        &["wrapped by layer\nwrapped by with\nwrapped by setup\n"],
    );
}

#[tokio::test]
async fn routes_and_layer_may_be_repeated() {
    let folder = tempfile::tempdir().unwrap();
    let (mut child, url, _log) = listening(&mut with_own_flags(folder.path(), &[])).await;

    for (path, body) in [("/ping", "pong"), ("/ding", "dong")] {
        let response = http().get(format!("{url}{path}")).send().await.unwrap();

        assert_eq!(response.headers()["x-wrapped"], "yes");
        assert_eq!(response.text().await.unwrap(), body);
    }
    let mut printed = BufReader::new(child.stdout.take().unwrap()).lines();
    let first = with_timeout(printed.next_line()).await;
    assert_eq!(first.unwrap().unwrap(), "wrapped by layer");
}

#[tokio::test]
async fn state_may_be_repeated_but_only_once_for_each_type() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &["check", "--offline", "--json"]);

    let ended = run(command.env("FIXTURE_STATES", "1"), "").await;

    // The first `char` comes after a `u8`, and is accepted.
    let problems = ended.json()["problems"].to_string();
    assert_eq!(problems.matches("is given twice").count(), 2, "{problems}");
    assert_has(problems, &["`u8` is given twice", "`char` is given twice"]);
}

#[tokio::test]
async fn routes_and_middleware_do_nothing_under_stdio() {
    let folder = tempfile::tempdir().unwrap();
    let params = json!({ "name": "own_name" });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let mut command = with_own_flags(folder.path(), &["--stdio"]);

    let ended = run(&mut command, &format!("{request}\n")).await;

    assert_eq!(ended.json()["result"]["content"][0]["text"], "world");
    for sign in ["listening on", "wrapped by"] {
        assert!(!ended.stderr.contains(sign), "{}", ended.stderr);
    }
}
