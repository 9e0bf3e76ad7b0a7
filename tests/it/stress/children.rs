//! Child processes that flood the log, stop reading, or would outlive the program.

use toolnexus::{Value, json};

use super::program::Program;
use crate::support::{MOCK, assert_has, is_running, signal, wait_until};

async fn start_with_mock(faults: &[&str], timeout_ms: u64) -> Program {
    let server = json!({ "command": ([&[MOCK], faults].concat()), "timeout": timeout_ms });
    Program::start(json!({ "mcpServers": { "up": server } })).await
}

async fn call(program: &Program, tool: &str) -> String {
    program.caller("anyone").call(tool, "{}").await.1
}

#[tokio::test]
async fn a_flood_on_stderr_and_stdout_is_logged_in_part_with_a_count_of_the_rest() {
    let program = start_with_mock(&["flooding"], 30_000).await;

    assert_eq!(call(&program, "up_extra0").await, "flooded");

    for (line, count) in [
        (
            "up: a line of log",
            "lines on the stderr of `up` were dropped",
        ),
        (
            "not JSON-RPC",
            "warnings about the MCP server `up` were dropped",
        ),
    ] {
        let accounted_for = || {
            let number_in =
                |line: &String| line.split(' ').find_map(|word| word.parse::<usize>().ok());
            let dropped: usize = program
                .log
                .lines_with(&[count])
                .iter()
                .filter_map(number_in)
                .sum();
            program.log.lines_with(&[line]).len() + dropped
        };
        wait_until(async || accounted_for() == 20_000).await;
        assert!(program.log.lines_with(&[line]).len() < 1000);
    }
}

#[tokio::test]
async fn a_child_that_stops_reading_is_failed_and_restarted() {
    let program = start_with_mock(&["deaf"], 1000).await;
    let first = call(&program, "up_pid").await;

    let stuck = ["up_extra0"; 3].map(|tool| call(&program, tool));
    for text in futures_util::future::join_all(stuck).await {
        assert_has(text, &["timed out"]);
    }

    program.log.wait_for(&["has stopped answering"]).await;
    wait_until(async || !is_running(&first)).await;
    wait_until(async || call(&program, "up_pid").await.parse::<u32>().is_ok()).await;
}

#[tokio::test]
async fn a_child_whose_tools_are_only_slow_is_left_running() {
    let program = start_with_mock(&[], 500).await;
    let first = call(&program, "up_pid").await;

    // These outlast the time that the child has to answer a ping.
    for _ in 0..7 {
        assert_has(call(&program, "up_silent").await, &["timed out"]);
    }

    assert_eq!(call(&program, "up_pid").await, first);
}

#[tokio::test]
async fn a_child_that_ignores_the_end_of_its_input_ends_with_a_program_that_is_killed() {
    // The shell has the child and all that it starts ignore SIGTERM too.
    let command = json!(["sh", "-c", r#"trap '' TERM; exec "$0" linger"#, MOCK]);
    let program = Program::start(json!({ "mcpServers": { "up": { "command": command } } })).await;
    let child = call(&program, "up_pid").await;
    let grandchild = call(&program, "up_spawn").await;
    assert!(is_running(&child) && is_running(&grandchild));

    signal("KILL", program.child.id().unwrap()).await;

    wait_until(async || !is_running(&child) && !is_running(&grandchild)).await;
}

#[tokio::test]
async fn a_child_that_has_ended_leaves_no_process_behind() {
    let program = start_with_mock(&[], 30_000).await;
    let children = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", program.child.id().unwrap()));
        let lists = threads
            .unwrap()
            .map(|thread| thread.unwrap().path().join("children"));
        let pids: String = lists
            .filter_map(|list| std::fs::read_to_string(list).ok())
            .collect();
        Value::from_iter(pids.split_whitespace())
    };
    call(&program, "up_pid").await;
    let before = children();

    call(&program, "up_crash").await;

    let pids = before.as_array().unwrap();
    assert_eq!(pids.len(), 2, "the child and its watchdog");
    wait_until(async || !pids.iter().any(|pid| is_running(pid.as_str().unwrap()))).await;
}
