//! The audit in the store and in the log, and the caller on the command line.

use toolnexus::{Message, Value, json};

use super::approvals::one_and_two;
use super::gateway::{Gateway, command, config, folder_with};
use crate::stores::{create_postgres, execute};
use crate::support::{assert_has, http, reply, run, wait_until};

const SQLITE: &str = "sqlite:tasks.db";

/// A config in which Bob may use only `whoami`.
fn stored_in(store: &str) -> Value {
    let access = json!([
        { "callers": ["ann"], "tools": ["*"] },
        { "callers": ["bob"], "tools": ["whoami"] },
    ]);
    config(json!({ "toolnexus": { "store": store, "access": access } }))
}

/// Runs `audit` with `filters`, and returns the kind, caller, tool and outcome of each record.
async fn query(gateway: &Gateway, filters: &[&str]) -> Vec<String> {
    let ended = gateway.run(&[&["audit"], filters].concat()).await;
    assert_eq!(ended.status, 0, "{}", ended.stderr);
    let summarize = |line: &str| {
        let record: Value = serde_json::from_str(line).unwrap();
        let fields = ["kind", "caller", "tool", "outcome"];
        fields
            .map(|field| record[field].as_str().unwrap_or("-"))
            .join(" ")
    };
    ended.stdout.lines().map(summarize).collect()
}

async fn the_audit_is_stored_and_can_be_queried(store: &str) {
    let gateway = Gateway::start(stored_in(store)).await;
    gateway.person("ann").call("add", one_and_two()).await;
    gateway.person("bob").call("add", one_and_two()).await;
    gateway.person("bob").text("whoami").await;
    gateway.person("eve").get("/a2a").await;
    let all = [
        "call ann add done",
        "call bob add refused",
        "call bob whoami done",
        "sign-in - /a2a refused",
    ];
    wait_until(async || query(&gateway, &[]).await.len() == all.len()).await;

    let gateway = gateway.crash_and_restart().await;

    assert_eq!(query(&gateway, &[]).await, all);
    assert_eq!(query(&gateway, &["--caller", "bob"]).await, all[1..3]);
    assert_eq!(query(&gateway, &["--tool", "add"]).await, all[..2]);
    assert_eq!(
        query(
            &gateway,
            &["--tool", "who*", "--caller", "bob", "--since", "1h"]
        )
        .await,
        all[2..3]
    );
    assert_eq!(query(&gateway, &["--since", "2020-01-01"]).await, all);
    assert!(
        query(&gateway, &["--since", "2999-01-01T00:00:00Z"])
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn on_sqlite_the_audit_is_stored_and_can_be_queried() {
    the_audit_is_stored_and_can_be_queried(SQLITE).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/postgres"]
async fn on_postgres_the_audit_is_stored_and_can_be_queried() {
    the_audit_is_stored_and_can_be_queried(&create_postgres("audit").await).await;
}

#[tokio::test]
async fn records_are_deleted_after_their_own_retention() {
    let mut config = stored_in(SQLITE);
    let gateway = Gateway::start(config.clone()).await;
    gateway.person("ann").text("whoami").await;
    wait_until(async || !query(&gateway, &[]).await.is_empty()).await;

    config["toolnexus"]["audit"] = json!({ "retentionMs": 1 });
    gateway.edit(&config).await;
    let gateway = gateway.crash_and_restart().await;

    wait_until(async || query(&gateway, &[]).await.is_empty()).await;
}

#[tokio::test]
async fn without_a_database_the_command_says_what_it_needs() {
    let ended = run(
        &mut command(&folder_with(&config(json!({}))), &["audit"]),
        "",
    )
    .await;

    assert_ne!(ended.status, 0);
    assert_has(ended.stderr, &["only in a database", "--store"]);
}

#[tokio::test]
async fn the_logged_audit_is_json_and_does_not_depend_on_the_log_level() {
    let folder = folder_with(&config(json!({})));
    let arguments = ["call", "whoami", "--caller", "ann", "--log-format", "json"];

    let ended = run(command(&folder, &arguments).env("RUST_LOG", "off"), "").await;

    let line: Value = serde_json::from_str(&ended.stderr).expect(&ended.stderr);
    assert_has(
        &line,
        &[
            r#""caller":"ann""#,
            r#""tool":"whoami""#,
            r#""outcome":"done""#,
        ],
    );
}

#[tokio::test]
async fn the_caller_on_stdio_and_in_call_has_their_own_rules() {
    let folder = folder_with(&stored_in(SQLITE));
    let call = |tool: &str| {
        let params = json!({ "name": tool });
        json!({ "jsonrpc": "2.0", "id": tool, "method": "tools/call", "params": params })
    };
    let input = format!("{}\n{}\n", call("whoami"), call("add"));

    let on_stdio = run(
        &mut command(
            &folder,
            &["--stdio", "--config", "mcp.json", "--caller", "bob"],
        ),
        &input,
    )
    .await;
    let called = run(
        &mut command(&folder, &["call", "add", "--caller", "bob"]),
        "",
    )
    .await;

    assert_has(on_stdio.stdout, &[r#""text":"bob""#, "unknown tool `add`"]);
    assert_has(called.stdout, &["unknown tool `add`"]);
    let audit = run(&mut command(&folder, &["audit", "--tool", "add"]), "").await;
    assert_eq!(audit.stdout.lines().count(), 2, "{}", audit.stdout);
}

#[tokio::test]
async fn a_damaged_record_is_named_and_hides_no_other() {
    let gateway = Gateway::start(stored_in(SQLITE)).await;
    gateway.person("ann").call("add", one_and_two()).await;
    gateway.person("bob").text("whoami").await;
    wait_until(async || query(&gateway, &[]).await.len() == 2).await;

    let database = format!(
        "sqlite:{}",
        gateway.folder.path().join("tasks.db").display()
    );
    let damage = "UPDATE toolnexus_audit SET id = 'r1', record = '{' WHERE record LIKE '%ann%'";
    execute(&database, damage).await;

    assert_eq!(query(&gateway, &[]).await, ["call bob whoami done"]);
    assert_has(gateway.run(&["audit"]).await.stderr, &["r1 is damaged"]);
}

/// Has Ann call `whoami` on the command line with `audit` as that setting. Returns whether the call
/// was logged, and whether it was stored.
async fn is_logged_and_stored(audit: Value) -> (bool, bool) {
    let mut config = stored_in(SQLITE);
    config["toolnexus"]["audit"] = audit;
    let folder = folder_with(&config);

    let called = run(
        &mut command(&folder, &["call", "whoami", "--caller", "ann"]),
        "",
    )
    .await;
    let stored = run(&mut command(&folder, &["audit"]), "").await;

    assert_eq!((called.status, stored.status), (0, 0), "{}", stored.stderr);
    (called.stderr.contains("audit {"), !stored.stdout.is_empty())
}

#[tokio::test]
async fn the_audit_can_be_kept_out_of_the_database_or_turned_off() {
    assert_eq!(is_logged_and_stored(json!(true)).await, (true, true));
    assert_eq!(
        is_logged_and_stored(json!({ "retentionMs": 0 })).await,
        (true, false)
    );
    assert_eq!(is_logged_and_stored(json!(false)).await, (false, false));
}

#[tokio::test]
async fn a_flood_of_refused_sign_ins_is_thinned_out_and_counted() {
    let gateway = Gateway::start(config(json!({}))).await;
    let client = http();
    let refuse = async || {
        let request = client.get(format!("{}/a2a", gateway.url));
        assert_eq!(reply(request.bearer_auth("unknown")).await.0, 401);
    };

    // The count comes with the first event after the flood has been cut.
    tokio::select! {
        line = gateway.logged(&["more that are left out"]) => assert_has(line, &["sign-in"]),
        _ = async { loop { refuse().await } } => {}
    }
}

#[tokio::test]
async fn by_default_records_are_kept_for_90_days() {
    const DAY_IN_MICROSECONDS: u64 = 24 * 60 * 60 * 1_000_000;
    let mut gateway = Gateway::start(stored_in(SQLITE)).await;
    gateway.person("ann").text("whoami").await;
    gateway.person("bob").text("whoami").await;
    wait_until(async || query(&gateway, &[]).await.len() == 2).await;
    gateway.crash().await;

    let url = format!("sqlite:{}/tasks.db", gateway.folder.path().display());
    for (caller, days) in [("ann", 89), ("bob", 90)] {
        let age = days * DAY_IN_MICROSECONDS;
        let is_theirs = format!(r#"record LIKE '%"{caller}"%'"#);
        let sql = format!("UPDATE toolnexus_audit SET at = at - {age} WHERE {is_theirs}");
        execute(&url, &sql).await;
    }
    let gateway = gateway.replica().await;

    wait_until(async || query(&gateway, &[]).await == ["call ann whoami done"]).await;
}

#[tokio::test]
async fn in_a_json_log_the_members_of_an_event_are_those_of_its_line() {
    let folder = folder_with(&config(json!({})));
    let arguments = ["call", "whoami", "--caller", "ann", "--log-format", "json"];

    let ended = run(command(&folder, &arguments).env("RUST_LOG", "off"), "").await;

    let line: Value = ended.stderr.parse().unwrap();
    assert_eq!([&line["kind"], &line["caller"]], ["call", "ann"]);
}

#[tokio::test]
async fn a_message_to_an_agent_that_the_caller_may_not_use_is_audited() {
    let gateway = Gateway::start(stored_in(SQLITE)).await;
    let message = json!({ "message": Message::user("hi") });

    let (status, _) = gateway
        .person("ann")
        .post("/a2a/clerk/message:send", message)
        .await;

    assert_eq!(status, 404);
    gateway
        .logged(&[r#""kind":"agent","caller":"ann","tool":"clerk","outcome":"refused""#])
        .await;
}

#[tokio::test]
async fn on_the_command_line_a_caller_has_their_roles_and_no_caller_has_no_rules() {
    let access = json!([{ "roles": ["manager"], "tools": ["whoami"] }]);
    let folder = folder_with(&config(json!({ "toolnexus": { "access": access } })));

    for (flags, expected) in [
        (&["--caller", "mike"][..], "mike"),
        (&["--caller", "ann"], "unknown tool"),
        (&[], "anonymous"),
    ] {
        let ended = run(command(&folder, &["call", "whoami"]).args(flags), "").await;

        assert_has(ended.stdout, &[expected]);
    }
}

#[tokio::test]
async fn an_event_that_is_not_yet_stored_at_a_crash_is_only_in_the_log() {
    let mut gateway = Gateway::start(stored_in(SQLITE)).await;
    let url = format!("sqlite:{}/tasks.db", gateway.folder.path().display());
    let outage = "CREATE TRIGGER outage BEFORE INSERT ON toolnexus_audit \
                  BEGIN SELECT RAISE(ABORT, 'down'); END";
    execute(&url, outage).await;

    assert_eq!(gateway.person("ann").text("whoami").await, "ann");
    gateway
        .logged(&[r#""caller":"ann","tool":"whoami","outcome":"done""#])
        .await;
    gateway.crash().await;

    execute(&url, "DROP TRIGGER outage").await;
    let gateway = gateway.replica().await;
    gateway.person("bob").text("whoami").await;
    wait_until(async || !query(&gateway, &[]).await.is_empty()).await;
    assert_eq!(query(&gateway, &[]).await, ["call bob whoami done"]);
}

#[tokio::test]
async fn on_stdio_any_name_can_be_given_and_without_one_no_rule_applies() {
    let access = json!([{ "callers": ["stranger"], "tools": ["whoami"] }]);
    let folder = folder_with(&config(json!({ "toolnexus": { "access": access } })));
    let params = json!({ "name": "whoami" });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });

    for (flags, expected) in [
        (&["--caller", "stranger"][..], r#""text":"stranger""#),
        (&[], r#""text":"anonymous""#),
    ] {
        let mut on_stdio = command(&folder, &["--stdio", "--config", "mcp.json"]);

        let ended = run(on_stdio.args(flags), &format!("{call}\n")).await;

        assert_has(ended.stdout, &[expected]);
    }
}
