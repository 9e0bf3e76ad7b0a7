//! What a login outlives, and what other features make of it.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sqlx::{Connection as _, SqliteConnection};
use toolnexus::{SqlStore, Value, json};

use super::crm::Crm;
use super::gateway::{Gateway, KEY, Person};
use super::logins::{log_in, per_caller};
use crate::support::{assert_has, builder, mcp_and_a2a, serve, spawn};

#[tokio::test]
async fn a_login_passes_to_whoever_is_given_its_name_next() {
    let crm = Crm::start().await;
    let with_token =
        |token: Value| per_caller(&crm, json!({ "auth": { "tokens": { "ann": token } } }));
    let gateway = Gateway::start(with_token("ann-token".into())).await;
    log_in(&gateway.person("ann"), "annie").await;

    assert!(gateway.edit(&with_token(Value::Null)).await);
    assert!(gateway.edit(&with_token("newcomer-token".into())).await);

    assert_eq!(gateway.person("newcomer").text("crm_whoami").await, "annie");
}

#[tokio::test]
async fn a_login_that_was_not_used_before_its_key_is_dropped_must_be_made_again() {
    let crm = Crm::start().await;
    let with_key = |key: &str| {
        per_caller(
            &crm,
            json!({ "store": "sqlite:tasks.db", "encryptionKey": key }),
        )
    };
    let gateway = Gateway::start(with_key(KEY)).await;
    let ann = gateway.person("ann");
    log_in(&ann, "annie").await;

    gateway.edit(&with_key(&KEY.to_uppercase())).await;
    let _gateway = gateway.crash_and_restart().await;

    assert_has(ann.text("crm_whoami").await, &["needs a login"]);
    log_in(&ann, "annie").await;
}

#[tokio::test]
async fn the_differences_in_a_callers_own_list_are_printed_by_lock_and_not_by_check() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(&crm, json!({ "lock": "toolnexus.lock" }))).await;
    log_in(&gateway.person("bob"), "bobby").await;
    log_in(&gateway.person("ann"), "root").await;
    gateway.run(&["lock", "--caller", "bob"]).await;

    let checked = gateway.run(&["check"]).await;
    let locked = gateway.run(&["lock", "--caller", "ann"]).await;

    assert!(!checked.stdout.contains("`admin`"), "{}", checked.stdout);
    assert_has(locked.stdout, &["`admin`"]);
}

#[tokio::test]
async fn a_login_returns_to_a_router_of_your_own_only_with_a_public_url() {
    let crm = Crm::start().await;

    for (settings, returns_to_it) in [
        (json!({ "publicUrl": "https://corp.example" }), true),
        (json!({}), false),
    ] {
        let app = mcp_and_a2a(builder().config(per_caller(&crm, settings)));
        let url = spawn(app.router().await.unwrap()).await;

        let link = Person::at(&url, "ann").text("crm_login").await;

        assert_eq!(
            link.contains("%2Ftoolnexus%2Flogin"),
            returns_to_it,
            "{link}"
        );
    }
}

#[tokio::test]
async fn with_a_key_but_no_database_a_login_is_kept_in_a_file() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(&crm, json!({ "encryptionKey": KEY }))).await;
    log_in(&gateway.person("ann"), "annie").await;

    let replica = gateway.replica().await;

    assert!(gateway.folder.path().join("state/toolnexus/oauth").exists());
    assert_eq!(replica.person("ann").text("crm_whoami").await, "annie");
}

#[tokio::test]
async fn a_token_at_the_end_of_its_life_is_refreshed_before_the_server_refuses_it() {
    let crm = Crm::start().await;
    // The server goes on accepting each token all the same.
    crm.data().expires_in = Some(0);
    let gateway = Gateway::start(per_caller(&crm, json!({}))).await;
    let ann = gateway.person("ann");
    log_in(&ann, "annie").await;

    assert_eq!(ann.text("crm_whoami").await, "annie");

    assert_eq!(crm.data().token_requests[1]["grant_type"], "refresh_token");
}

#[tokio::test]
async fn a_key_from_code_encrypts_a_login_so_that_only_the_same_key_reads_it() {
    let crm = Crm::start().await;
    let folder = tempfile::tempdir().unwrap();
    let database = format!("sqlite:{}", folder.path().join("tasks.db").display());
    let start = async |key: &str| {
        let app = mcp_and_a2a(builder().config(per_caller(&crm, json!({}))));
        let store = SqlStore::open(&database).await.unwrap();
        serve(app.store(store).encryption_key(key)).await
    };
    let first = start(KEY).await;
    log_in(&Person::at(first.url(), "ann"), "annie").await;

    for (key, expected) in [(KEY, "annie"), (&KEY.to_uppercase(), "needs a login")] {
        let replica = start(key).await;
        let ann = Person::at(replica.url(), "ann");
        assert_has(ann.text("crm_whoami").await, &[expected]);
    }

    let mut connection = SqliteConnection::connect(&database).await.unwrap();
    let select = sqlx::query_scalar("SELECT value FROM toolnexus_values");
    let rows: Vec<String> = select.fetch_all(&mut connection).await.unwrap();
    let token = crm.data().access_tokens[0].clone();
    assert!(!rows.is_empty());
    for row in rows {
        let decoded = BASE64_STANDARD.decode(&row).unwrap_or_default();
        assert!(!row.contains(&token) && !String::from_utf8_lossy(&decoded).contains(&token));
    }
}
