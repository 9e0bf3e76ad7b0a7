//! Code mode on a gateway: its config, and whose rules, approvals and audit a script meets.

use toolnexus::{Value, json};

use super::gateway::{Gateway, Person, command, config, folder_with, merge, text};
use crate::code::script;
use crate::mcp::{legacy, result};
use crate::support::{MOCK, assert_has, http, run, wait_until};

/// A config with code mode for clients, and with `more` under `toolnexus`.
fn with_scripts(more: Value) -> Value {
    let mut settings = json!({ "codeMode": { "gateway": true }, "store": "sqlite:tasks.db" });
    merge(&mut settings, more);
    config(json!({ "toolnexus": settings }))
}

async fn run_code(person: &Person, code: &str) -> String {
    text(&person.call("run_code", script(code)).await)
}

#[tokio::test]
async fn clients_are_offered_run_code_only_if_the_config_says_gateway() {
    for (code_mode, is_offered) in [
        (json!({ "gateway": true }), true),
        (json!(true), false),
        (json!({ "gateway": true, "enabled": false }), false),
        (json!(false), false),
    ] {
        let settings = json!({ "toolnexus": { "codeMode": code_mode } });
        let gateway = Gateway::start(config(settings)).await;
        let ann = gateway.person("ann");

        let (_, card) = ann.get("/a2a/tools/.well-known/agent-card.json").await;

        assert_eq!(!ann.tools("run_code").await.is_empty(), is_offered);
        assert_eq!(run_code(&ann, "return 1").await == "1", is_offered);
        assert_eq!(card["skills"].to_string().contains("run_code"), is_offered);
    }
}

#[tokio::test]
async fn a_mistake_in_the_settings_of_code_mode_is_named() {
    for (settings, pieces) in [
        (
            json!({ "codeMode": "yes" }),
            ["codeMode", "`true`, `false` or an object"],
        ),
        (
            json!({ "codeMode": { "gatway": true } }),
            ["gatway", "did you mean `gateway`"],
        ),
        (
            json!({ "limits": { "scriptMemoryBytes": 64 } }),
            ["scriptMemoryBytes", "at least"],
        ),
        (
            json!({ "limits": { "scriptStackBytes": 1 << 30 } }),
            ["scriptStackBytes", "16777216"],
        ),
        (
            json!({ "limits": { "scriptCpuMs": 0 } }),
            ["scriptCpuMs", "at least 1"],
        ),
    ] {
        let folder = folder_with(&json!({ "toolnexus": settings }));

        let ended = run(&mut command(&folder, &["tools"]), "").await;

        assert_ne!(ended.status, 0);
        assert_has(ended.stderr, &pieces);
    }
}

#[tokio::test]
async fn the_command_call_runs_a_script_over_the_tools_of_a_server() {
    let arguments = script("return Object.keys(tools).some((it) => it.startsWith('up_'))");
    let arguments = ["call", "run_code", "--args", &arguments.to_string()];
    for (code_mode, expected) in [(true, "true\n"), (false, "unknown tool `run_code`\n")] {
        let folder = folder_with(&json!({
            "mcpServers": { "up": { "command": [MOCK] } },
            "toolnexus": { "codeMode": code_mode },
        }));

        let ended = run(&mut command(&folder, &arguments), "").await;

        assert_eq!(ended.stdout, expected, "{}", ended.stderr);
    }
}

#[tokio::test]
async fn a_script_has_the_rights_of_its_caller_and_each_of_its_calls_is_audited() {
    let access = json!([
        { "callers": ["ann"], "tools": ["*"] },
        { "callers": ["*"], "tools": ["whoami"] },
        { "callers": ["ann", "mia"], "tools": ["*"], "exceptTools": ["run_code"] },
    ]);
    let gateway = Gateway::start(with_scripts(json!({ "access": access }))).await;
    let [ann, bob, mia] = ["ann", "bob", "mia"].map(|name| gateway.person(name));
    let code = "
        const name = await tools.whoami();
        return `${name} ${await tools.add({ a: 1, b: 2 }).catch((it) => it.kind)}`";

    let (of_ann, of_bob) = tokio::join!(run_code(&ann, code), run_code(&bob, code));

    assert_eq!([of_ann, of_bob], ["ann 3", "bob unknownTool"]);
    assert_has(run_code(&mia, code).await, &["unknown tool `run_code`"]);
    let listed = bob.request("tools/list", json!({})).await;
    let found = bob
        .call("search_tools", json!({ "query": "add integers" }))
        .await;
    assert!(!format!("{listed}{found}").contains("addend"));

    let audit = async || gateway.run(&["audit", "--caller", "bob"]).await.stdout;
    wait_until(async || audit().await.contains("search_tools")).await;
    let summarize = |line: &str| {
        let record: Value = line.parse().unwrap();
        format!("{} {}", record["tool"], record["outcome"]).replace('"', "")
    };
    let records: Vec<_> = audit().await.lines().map(summarize).collect();
    assert_eq!(
        records[..3],
        ["whoami done", "add refused", "run_code done"]
    );
}

#[tokio::test]
async fn a_rule_may_name_run_code_without_a_warning() {
    let access =
        json!([{ "callers": ["*"], "tools": ["*"], "exceptTools": ["run_code", "run_coed"] }]);
    let folder = folder_with(&with_scripts(json!({ "access": access })));

    let checked = run(&mut command(&folder, &["check", "--json"]), "").await;

    assert_has(&checked.stdout, &["run_coed"]);
    assert!(!checked.stdout.contains("run_code"), "{}", checked.stdout);
}

#[tokio::test]
async fn a_script_at_an_endpoint_has_only_the_tools_of_that_endpoint() {
    let endpoints = json!({ "maths": ["add"] });
    let gateway = Gateway::start(with_scripts(json!({ "endpoints": endpoints }))).await;
    let code = "return `${Object.keys(tools)} ${await tools.whoami().catch((it) => it.kind)}`";
    let call = json!({ "name": "run_code", "arguments": script(code) });
    let mut request = legacy(&gateway.url, "tools/call", call)
        .bearer_auth("ann-token")
        .build()
        .unwrap();
    request.url_mut().set_path("/mcp/maths");

    let ended = result(reqwest::RequestBuilder::from_parts(http(), request)).await;

    assert_eq!(text(&ended), "add unknownTool");
}

#[tokio::test]
async fn a_manager_approves_the_real_call_of_a_script_after_a_crash() {
    let rules = json!([{ "tools": ["add"], "by": { "roles": ["manager"] } }]);
    let gateway = Gateway::start(with_scripts(json!({ "approval": { "rules": rules } }))).await;
    let ann = gateway.person("ann").with_tasks();
    let code = "
        await Promise.all([tools.charge({ job: 'a' }), tools.charge({ job: 'b' })]);
        return tools.add({ a: 40, b: 2 })";
    let started = ann.call("run_code", script(code)).await;
    gateway.person("mike").next_approval().await;

    let gateway = gateway.crash_and_restart().await;
    let approval = gateway.person("mike").approve_next().await;

    assert_eq!(approval["requester"], "ann");
    assert_eq!(approval["tool"], "add");
    assert_eq!(approval["arguments"], json!({ "a": 40, "b": 2 }));
    assert_eq!(ann.result_of(&started).await, "42");
    let ledger = std::fs::read_to_string(gateway.folder.path().join("ledger")).unwrap();
    assert_eq!(ledger.lines().count(), 2, "{ledger}");
}

#[tokio::test]
async fn a_script_never_sees_a_secret_that_is_redacted() {
    let redact = json!({ "values": ["out of stock"] });
    let gateway = Gateway::start(with_scripts(json!({ "redact": redact }))).await;
    // The spaces would take the secret past the redaction of the script's own result.
    let code = "return [...await tools.refuse().catch((it) => it.message)].join(' ')";

    assert_eq!(run_code(&gateway.person("ann"), code).await, "* * *");
}

/// This needs a process of its own, which ends the thread that the script leaves behind.
#[tokio::test]
async fn a_script_that_is_stuck_in_a_built_in_function_fails_and_keeps_only_its_callers_slot() {
    let limits = json!({ "scriptCpuMs": 100, "runningScripts": 2 });
    let gateway = Gateway::start(with_scripts(json!({ "limits": limits }))).await;
    let ann = gateway.person("ann");
    // The search compares more than 10^13 characters, and cannot be interrupted.
    let code = "console.log('searching'); 'a'.repeat(1e7).indexOf('a'.repeat(5e6) + 'b')";

    assert_has(run_code(&ann, code).await, &["scriptCpuMs", "searching"]);

    gateway.logged(&["WARN", "a script is stuck"]).await;
    assert_has(run_code(&ann, "return 1").await, &["runningScripts"]);
    assert_eq!(run_code(&gateway.person("bob"), "return 1").await, "1");
}

#[cfg(unix)]
#[tokio::test]
async fn a_client_whose_server_stops_is_not_told_to_send_its_script_again() {
    let rules = json!([{ "tools": ["add"], "by": { "roles": ["manager"] } }]);
    let gateway = Gateway::start(with_scripts(json!({ "approval": { "rules": rules } }))).await;
    let ann = gateway.person("ann");

    let stopping = async {
        gateway.person("mike").next_approval().await;
        gateway.signal("TERM").await;
    };
    let (told, ()) = tokio::join!(run_code(&ann, "return tools.add({ a: 1, b: 2 })"), stopping);

    assert_has(&told, &["the call has begun and may still go on"]);
}

#[tokio::test]
async fn a_change_to_code_mode_or_to_the_budgets_waits_for_the_next_start() {
    let gateway = Gateway::start(config(json!({}))).await;
    let settings =
        json!({ "codeMode": { "gateway": true }, "budgets": { "task": { "tokens": 1 } } });

    gateway
        .edit(&config(json!({ "toolnexus": settings })))
        .await;

    let warning = ["`toolnexus.budgets`", "`toolnexus.codeMode`", "next start"];
    gateway.logged(&warning).await;
    assert!(gateway.person("ann").tools("run_code").await.is_empty());
}
