//! `docs/reference/limits.md`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fixtures::agents::Echo;
use tokio::time::Instant;
use toolnexus::a2a::SendOptions;
use toolnexus::testing::a2a_client;
use toolnexus::{
    A2aProfile, Agent, App, Context, Limits, Message, TaskContext, ToolError, json, tool,
};

use super::assert_same;
use super::page::Page;
use crate::mcp::{initialize, legacy};
use crate::support::{
    MOCK, assert_has, builder, http, mcp_and_a2a, reply, serve, skip_time, spawn, write,
};

/// Reads a default such as `24 MiB`, `30 s` or `1,024`, in bytes, milliseconds or items.
fn quantity(text: &str) -> u64 {
    let (number, unit) = text.split_once(' ').unwrap_or((text, ""));
    let factor = match unit {
        "" => 1,
        "KiB" => 1 << 10,
        "MiB" => 1 << 20,
        "s" => 1000,
        "min" => 60 * 1000,
        "h" => 60 * 60 * 1000,
        "days" => 24 * 60 * 60 * 1000,
        other => panic!("`{other}` is no unit"),
    };
    number.replace(',', "").parse::<u64>().unwrap() * factor
}

#[test]
fn every_limit_is_listed_with_its_default() {
    let mut defaults = serde_json::to_value(Limits::default()).unwrap();
    // The value 0 stands for one that is worked out from the other limits.
    assert_eq!(defaults["inFlightBytes"], 0);
    defaults["inFlightBytes"] = (16 * Limits::default().request_bytes).into();
    let mut in_program = BTreeSet::new();
    for (name, default) in defaults.as_object().unwrap() {
        in_program.insert((name.clone(), default.as_u64().unwrap()));
    }

    let rows = Page::reference("limits").rows(&["Setting", "Default"]);
    let on_page = rows
        .iter()
        .map(|row| (row.name().to_owned(), quantity(row.cell(1))));

    assert_same(&on_page.collect(), &in_program);
}

#[test]
fn the_table_of_memory_follows_from_the_defaults_and_stays_within_a_gigabyte() {
    const MIB: usize = 1 << 20;
    let limits = Limits::default();
    let parts = [
        32 * MIB,
        16 * limits.request_bytes,
        limits.stored_bytes / 8 * 9,
        16 * 1024 * limits.connections + 32 * MIB,
    ];
    let total: usize = parts.iter().sum();
    let mut expected = Vec::from(parts.map(|bytes| format!("{} MiB", bytes.div_ceil(MIB))));
    let megabytes = total.div_ceil(1_000_000);
    expected.push(format!("{} MiB, or {megabytes} MB", total.div_ceil(MIB)));

    let rows = Page::reference("limits").rows(&["Part", "At most", "By default"]);

    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.cell(2))), expected);
    assert!(megabytes < 1000);
}

#[tokio::test]
async fn an_idle_task_and_an_idle_session_stay_in_memory_for_retention_ms() {
    const HOUR: Duration = Duration::from_secs(3600);
    let config = json!({ "toolnexus": { "limits": { "retentionMs": 2 * 3_600_000 } } });
    let server = serve(mcp_and_a2a(builder().agent_of::<Echo>().config(config))).await;
    let url = server.url();
    let send = http().post(format!("{url}/a2a/echo/message:send"));
    let (_, sent) = reply(send.json(&json!({ "message": Message::user("hi") }))).await;
    let task = sent["task"]["id"].as_str().unwrap();
    let session = initialize(url, json!({})).await;
    let statuses = async || {
        let read = http().get(format!("{url}/a2a/echo/tasks/{task}"));
        let ping = legacy(url, "ping", json!({})).header("mcp-session-id", &session);
        [reply(read).await.0, reply(ping).await.0]
    };

    skip_time(HOUR).await;
    assert_eq!(statuses().await, [200, 200]);
    skip_time(3 * HOUR).await;
    assert_eq!(statuses().await, [404, 404]);
}

static IS_UNDONE: AtomicBool = AtomicBool::new(false);

/// Takes a step that can be undone, and returns 8 MiB.
#[tool(durable)]
async fn export(cx: Context) -> Result<String, ToolError> {
    let undo = async |()| {
        IS_UNDONE.store(true, Ordering::Relaxed);
        anyhow::Ok(())
    };
    cx.step("hold", async |_| anyhow::Ok(())).undo(undo).await?;
    Ok("x".repeat(8 << 20))
}

#[tokio::test]
async fn no_undo_runs_for_a_result_that_is_lost() {
    let config = json!({ "toolnexus": { "limits": { "inFlightBytes": 16 << 20 } } });
    let server = serve(mcp_and_a2a(builder().function(export).config(config))).await;
    let send = http().post(format!("{}/a2a/tools/message:send", server.url()));
    let message = Message::user(json!({ "tool": "export" }));

    let (_, sent) = reply(send.json(&json!({ "message": message }))).await;
    server.stop().await;

    assert_has(sent, &["TASK_STATE_FAILED", "has run"]);
    assert!(!IS_UNDONE.load(Ordering::Relaxed));
}

#[tokio::test]
async fn inside_another_app_the_open_requests_count_against_connections() {
    let config = json!({ "toolnexus": { "limits": { "connections": 8 } } });
    let router = mcp_and_a2a(builder().config(config)).router().await;
    let url = spawn(router.unwrap()).await;
    let params = json!({ "name": "hang", "_meta": { "progressToken": 1 } });

    let mut responses = Vec::new();
    for _ in 0..8 {
        let call = legacy(&url, "tools/call", params.clone());
        responses.push(call.send().await.unwrap());
    }

    let statuses: Vec<_> = responses.iter().map(|it| it.status().as_u16()).collect();
    assert_eq!(statuses, [200, 200, 200, 200, 200, 200, 200, 429]);
}

#[tokio::test(start_paused = true)]
async fn start_up_waits_for_a_slow_server_for_startup_wait_ms() {
    let config = json!({
        "mcpServers": { "slow": { "command": [MOCK, "sleep"] } },
        "toolnexus": { "limits": { "startupWaitMs": 17_000 } },
    });
    let start = Instant::now();

    let _toolkit = builder().config(config).build().await.unwrap();

    assert_eq!(start.elapsed().as_secs(), 17);
}

#[tokio::test(start_paused = true)]
async fn stopping_waits_for_a_running_task_for_shutdown_grace_ms() {
    let config = json!({ "toolnexus": { "limits": { "shutdownGraceMs": 40_000 } } });
    let idler = Agent::new("Idler").handler(|_: TaskContext| std::future::pending::<String>());
    let app = App::new(builder().config(config)).a2a(A2aProfile::new().agent(idler));
    let service = app.build().await.unwrap();
    let client = a2a_client(&service, "/a2a/idler").await.unwrap();
    let at_once = SendOptions::new().return_immediately();
    client.send_with("hi", at_once).await.unwrap();
    let start = Instant::now();

    service.stop().await;

    let waited = start.elapsed().as_secs();
    assert!((40..43).contains(&waited), "{waited}");
}

#[tokio::test]
async fn a_burst_that_is_less_than_the_rate_has_no_effect() {
    let limits = json!({ "requestsPerSecond": 3, "requestBurst": 1 });
    let config = json!({ "toolnexus": { "limits": limits } });
    let server = serve(mcp_and_a2a(builder().config(config))).await;

    for ping in [(); 3].map(|()| legacy(server.url(), "ping", json!({}))) {
        assert_eq!(reply(ping).await.0, 200);
    }
}

#[tokio::test]
async fn past_stored_items_the_least_recently_used_session_ends() {
    let config = json!({ "toolnexus": { "limits": { "storedItems": 2 } } });
    let server = serve(mcp_and_a2a(builder().config(config))).await;
    let url = server.url();
    let ping = async |session: &str| {
        let request = legacy(url, "ping", json!({})).header("mcp-session-id", session);
        reply(request).await.0
    };
    let used = initialize(url, json!({})).await;
    let idle = initialize(url, json!({})).await;
    ping(&used).await;

    initialize(url, json!({})).await;

    assert_eq!([ping(&used).await, ping(&idle).await], [200, 404]);
}

#[tokio::test]
async fn with_a_database_stored_items_evicts_no_task() {
    let folder = tempfile::tempdir().unwrap();
    let settings = json!({ "store": "sqlite:tasks.db", "limits": { "storedItems": 1 } });
    let config = json!({ "toolnexus": settings });
    let file = write(folder.path(), "mcp.json", config.to_string());
    let server = serve(mcp_and_a2a(builder().agent_of::<Echo>().config(file))).await;
    let echo = format!("{}/a2a/echo", server.url());

    for _ in 0..3 {
        let send = http().post(format!("{echo}/message:send"));
        reply(send.json(&json!({ "message": Message::user("hi") }))).await;
    }

    let (_, page) = reply(http().get(format!("{echo}/tasks"))).await;
    assert_eq!(page["totalSize"], 3);
}

#[tokio::test]
async fn skill_bytes_holds_for_each_further_file_of_a_skill() {
    let folder = tempfile::tempdir().unwrap();
    let skill = "---\nname: trip\ndescription: Packs.\n---\nPack.";
    write(folder.path(), "trip/SKILL.md", skill);
    write(folder.path(), "trip/short.md", "x".repeat(4096));
    write(folder.path(), "trip/long.md", "x".repeat(4097));
    let settings = json!({ "skills": folder.path(), "limits": { "skillBytes": 4096 } });
    let toolkit = builder().config(json!({ "toolnexus": settings }));
    let toolkit = toolkit.build().await.unwrap();

    for (file, expected) in [("short.md", "xxxx"), ("long.md", "skillBytes")] {
        let arguments = json!({ "name": "trip", "file": file });

        assert_has(
            toolkit.execute("skill", arguments).await.text(),
            &[expected],
        );
    }
}
