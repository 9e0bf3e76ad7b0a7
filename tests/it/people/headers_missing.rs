//! Forwarded headers that are left out or lost, and what is done without them.

use toolnexus::{Server, Value, json};

use super::approvals::by_manager;
use super::crm::Crm;
use super::gateway::{Gateway, KEY, Person, command, config, folder_with, merge};
use super::headers::{user, with_service_account};
use crate::support::{assert_has, builder, mcp_and_a2a, run, serve, wait_until};

/// The config of a server `up` that needs no header, is forwarded two, and has `entry` too.
fn forwarding_to(upstream: &Server, mut entry: Value) -> Value {
    entry["url"] = format!("{}/mcp", upstream.url()).into();
    entry["forwardHeaders"] = json!(["X-Team", "X-User"]);
    json!({ "mcpServers": { "up": entry } })
}

#[tokio::test]
async fn a_forwarded_header_is_optional_while_the_gateways_account_cannot_stand_in() {
    let upstream = serve(mcp_and_a2a(builder())).await;
    let own = json!({ "X-Key": "k" });

    for (entry, sends_one) in [
        (json!({}), false),
        (json!({ "perCaller": true }), false),
        (json!({ "headers": own }), false),
        (json!({ "headers": own, "perCaller": true }), true),
    ] {
        let gateway = Gateway::start(config(forwarding_to(&upstream, entry.clone()))).await;
        let mut ann = gateway.person("ann");
        if sends_one {
            ann = ann.sending("x-user", "annie");
        }

        assert_eq!(ann.text("up_whoami").await, "anonymous", "{entry}");
    }
}

#[tokio::test]
async fn a_call_whose_headers_are_lost_goes_on_only_at_a_shared_server_with_no_account() {
    let upstream = serve(mcp_and_a2a(builder())).await;
    let oauth = json!({ "grant": "client_credentials", "clientId": "c", "clientSecret": "s" });

    for (entry, expected) in [
        (json!({}), "anonymous"),
        (json!({ "perCaller": true }), "no longer known"),
        (json!({ "oauth": oauth }), "no longer known"),
    ] {
        let mut config = by_manager(&["up_whoami"], forwarding_to(&upstream, entry));
        config["toolnexus"]["store"] = "sqlite:tasks.db".into();
        let mut gateway = Gateway::start(config).await;
        let ann = user(&gateway, "ann", "annie").with_tasks();
        let started = ann.call("up_whoami", json!({})).await;
        gateway.person("mike").next_approval().await;

        gateway.crash().await;
        let gateway = gateway.replica().await;
        gateway.person("mike").approve_next().await;

        let ann = gateway.person("ann").with_tasks();
        let params = json!({ "taskId": started["taskId"] });
        let task = async || ann.request("tasks/get", params.clone()).await;
        wait_until(async || task().await["status"] != "working").await;
        assert_has(task().await, &[expected]);
    }
}

#[tokio::test]
async fn the_header_of_a_waiting_task_cannot_be_read_in_the_database() {
    for key in [Value::Null, KEY.into()] {
        let crm = Crm::start().await;
        let mut config = by_manager(&["crm_*"], crm.config(with_service_account()));
        let settings = json!({ "store": "sqlite:tasks.db", "encryptionKey": key });
        merge(&mut config, json!({ "toolnexus": settings }));
        let mut gateway = Gateway::start(config).await;
        let ann = user(&gateway, "ann", "private-account").with_tasks();

        ann.call("crm_whoami", json!({})).await;
        gateway.person("mike").next_approval().await;
        gateway.crash().await;

        let read = |file| std::fs::read(gateway.folder.path().join(file)).unwrap();
        let bytes = ["tasks.db", "tasks.db-wal"].map(read).concat();
        let stored = String::from_utf8_lossy(&bytes);
        assert!(stored.contains("crm_whoami") && !stored.contains("private-account"));
    }
}

#[tokio::test]
async fn a_shared_server_lists_its_tools_for_the_gateways_account() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(crm.config(with_service_account())).await;
    let root = user(&gateway, "ann", "root");

    assert_eq!(root.text("crm_whoami").await, "root");
    assert!(root.tools("crm_admin").await.is_empty());
}

#[tokio::test]
async fn a_call_on_stdio_uses_the_gateways_account() {
    let crm = Crm::start().await;
    let folder = folder_with(&crm.config(with_service_account()));
    let params = json!({ "name": "crm_whoami" });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let arguments = ["--stdio", "--config", "mcp.json", "--caller", "ann"];

    let ended = run(&mut command(&folder, &arguments), &format!("{call}\n")).await;

    assert_has(ended.stdout, &[r#""text":"service""#]);
}

#[tokio::test]
async fn without_authentication_a_forwarded_token_tells_callers_apart() {
    let crm = Crm::start().await;
    crm.data().access_tokens = vec!["annie.1".into(), "bobby.1".into()];
    let mut config = crm.config(json!({ "perCaller": true, "forwardHeaders": ["Authorization"] }));
    merge(&mut config, json!({ "toolnexus": null }));
    let gateway = Gateway::start(config).await;

    for (token, count) in [("annie.1", "1"), ("bobby.1", "1"), ("annie.1", "2")] {
        let header = format!("Bearer {token}");
        let person = Person::anonymous(&gateway.url).sending("authorization", &header);

        assert_eq!(person.text("crm_count").await, count, "{token}");
    }
}
