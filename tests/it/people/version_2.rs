//! What version 2 of the store holds for many people, and the test that writes its file.

use toolnexus::a2a::ListOptions;
use toolnexus::{Message, Value, json};

use super::approvals::by_manager;
use super::crm::Crm;
use super::gateway::{Gateway, KEY, folder_with, merge};
use crate::stores::execute;
use crate::support::{assert_has, wait_until};

const DATABASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/databases/version-2-people.db");

/// A config under which nothing in the file expires.
fn config(crm: &Crm) -> Value {
    let forwarding = crm.config(json!({ "perCaller": true, "forwardHeaders": ["X-User"] }));
    let mut config = by_manager(&["crm_*"], forwarding);
    let settings = json!({
        "store": "sqlite:tasks.db",
        "encryptionKey": KEY,
        "limits": { "storeRetentionMs": u64::MAX },
        "audit": { "retentionMs": u64::MAX },
    });
    merge(&mut config, json!({ "toolnexus": settings }));
    config
}

#[tokio::test]
#[ignore = "writes the fixture of the format version that is not released yet"]
async fn write_the_database_of_version_2() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(config(&crm)).await;
    let bridge = gateway
        .person("ann")
        .sending("x-user", "annie")
        .agent("tools")
        .await;
    bridge
        .send(Message::user(json!({ "tool": "crm_whoami" })))
        .await
        .unwrap();
    wait_until(async || !gateway.run(&["audit"]).await.stdout.is_empty()).await;

    let _ = std::fs::remove_file(DATABASE);
    let url = format!(
        "sqlite:{}",
        gateway.folder.path().join("tasks.db").display()
    );
    execute(&url, &format!("VACUUM INTO '{DATABASE}'")).await;
}

#[tokio::test]
async fn a_stored_approval_resumes_with_its_header_and_the_audit_is_read() {
    let crm = Crm::start().await;
    let folder = folder_with(&config(&crm));
    std::fs::copy(DATABASE, folder.path().join("tasks.db")).unwrap();
    let gateway = Gateway::start_in(folder, &[]).await;
    let audit = gateway.run(&["audit", "--caller", "ann"]).await;

    gateway.person("mike").approve_next().await;

    assert_has(audit.stdout, &["crm_whoami", "suspended"]);
    let bridge = gateway.person("ann").agent("tools").await;
    let id = bridge
        .tasks(ListOptions::new())
        .await
        .unwrap()
        .tasks
        .remove(0)
        .id;
    wait_until(async || bridge.task(&id).await.unwrap().state().is_final()).await;
    assert_eq!(bridge.task(&id).await.unwrap().text(), "annie");
}
