//! Headers that are forwarded from a caller's request to a server.

use futures_util::StreamExt as _;
use toolnexus::store::TaskStore as _;
use toolnexus::{Caller, Denied, McpServer, Message, SqlStore, Toolkit, Value, json};

use super::approvals::by_manager;
use super::crm::Crm;
use super::gateway::{Gateway, KEY, Person, command, folder_with, merge};
use crate::stores::execute;
use crate::support::{assert_has, mcp_and_a2a, serve, start_up_log, wait_until, with_timeout};

fn forwarding(mut more: Value) -> Value {
    more["forwardHeaders"] = json!(["X-User"]);
    more
}

pub(super) fn with_service_account() -> Value {
    forwarding(json!({ "headers": { "X-User": "service" } }))
}

pub(super) fn user(gateway: &Gateway, name: &str, account: &str) -> Person {
    gateway.person(name).sending("x-user", account)
}

#[tokio::test]
async fn a_server_that_lists_only_for_a_caller_gets_a_session_for_each() {
    let crm = Crm::start().await;
    crm.data().omits_challenge = true;
    let gateway = Gateway::start(crm.config(forwarding(json!({})))).await;
    let ann = user(&gateway, "ann", "root");
    let bob = user(&gateway, "bob", "bobby");

    // Bob has not listed the tools before he calls one.
    assert_eq!(bob.text("crm_whoami").await, "bobby");

    assert_eq!(ann.tools("crm_a").await, ["crm_admin"]);
    assert!(bob.tools("crm_a").await.is_empty());
    assert_has(bob.text("crm_admin").await, &["unknown tool"]);
    assert_eq!(ann.text("crm_count").await, "1");
    assert_eq!(ann.text("crm_count").await, "2");
    assert_eq!(bob.text("crm_count").await, "1");
}

#[tokio::test]
async fn lists_that_have_made_room_for_those_of_others_are_read_again() {
    let crm = Crm::start().await;
    let mut config = crm.config(forwarding(json!({ "perCaller": true })));
    // An eighth of this holds the lists of a few callers.
    let limits = json!({ "toolnexus": { "limits": { "storedBytes": 400_000 } } });
    merge(&mut config, limits);
    let gateway = Gateway::start(config).await;
    let root = user(&gateway, "ann", "root");
    assert_eq!(root.tools("crm_a").await, ["crm_admin"]);

    for number in 0..30 {
        let other = user(&gateway, "ann", &format!("account{number}"));
        assert_eq!(other.tools("crm_w").await, ["crm_whoami"]);
    }

    assert_eq!(root.tools("crm_a").await, ["crm_admin"]);
}

#[tokio::test]
async fn without_authentication_the_headers_tell_callers_apart() {
    let crm = Crm::start().await;
    let mut config = crm.config(forwarding(json!({ "perCaller": true })));
    merge(&mut config, json!({ "toolnexus": null }));
    let gateway = Gateway::start(config).await;
    let user = |account| Person::anonymous(&gateway.url).sending("x-user", account);

    assert_eq!(user("one").text("crm_count").await, "1");
    assert_eq!(user("two").text("crm_count").await, "1");
    assert_eq!(user("one").text("crm_count").await, "2");
}

#[tokio::test]
async fn a_caller_without_the_header_does_not_become_the_service_account() {
    let crm = Crm::start().await;
    for per_caller in [false, true] {
        let mut settings = with_service_account();
        settings["perCaller"] = per_caller.into();
        let gateway = Gateway::start(crm.config(settings)).await;
        assert_eq!(
            user(&gateway, "ann", "annie").text("crm_whoami").await,
            "annie"
        );
        let ann = gateway.person("ann");

        let over_mcp = ann.text("crm_whoami").await;
        let bridge = ann.agent("tools").await;
        let over_a2a = bridge
            .send(Message::user(json!({ "tool": "crm_whoami" })))
            .await;

        let over_a2a = over_a2a.map_or_else(|error| error.to_string(), |sent| sent.text());
        for refusal in [over_mcp, over_a2a] {
            assert_has(refusal, &["needs the header `x-user` from each caller"]);
        }
        // The command line is the program's own.
        assert_eq!(
            gateway.run(&["call", "crm_whoami"]).await.stdout.trim(),
            "service"
        );
    }
}

#[tokio::test]
async fn a_caller_without_the_header_is_told_so_and_shown_nothing_of_the_programs_account() {
    let crm = Crm::start().await;
    crm.data().omits_challenge = true;
    crm.data().access_tokens.push("root.1".into());
    for headers in [
        json!({}),
        json!({ "X-User": "root" }),
        json!({ "Authorization": "Bearer root.1" }),
    ] {
        let settings = forwarding(json!({ "perCaller": true, "headers": headers }));
        let gateway = Gateway::start(crm.config(settings)).await;
        let ann = gateway.person("ann");

        assert_eq!(ann.tools("crm_").await, [""; 0], "{headers}");
        assert_has(ann.text("crm_whoami").await, &["needs the header `x-user`"]);
    }
}

#[tokio::test]
async fn one_name_with_two_accounts_has_a_session_for_each() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(crm.config(forwarding(json!({ "perCaller": true })))).await;

    assert_eq!(user(&gateway, "ann", "root").text("crm_count").await, "1");

    let other = user(&gateway, "ann", "annie");
    assert_eq!(other.text("crm_count").await, "1");
    assert!(other.tools("crm_admin").await.is_empty());
}

#[tokio::test]
async fn the_header_is_forwarded_from_an_a2a_request() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(crm.config(with_service_account())).await;
    let bridge = user(&gateway, "ann", "annie").agent("tools").await;

    let sent = bridge
        .send(Message::user(json!({ "tool": "crm_whoami" })))
        .await;

    assert_eq!(sent.unwrap().text(), "annie");
}

/// Has Ann's call wait for Mike, with or without a crash in between, and returns its result.
async fn whoami_after_approval(settings: Value, crashes: bool) -> String {
    let crm = Crm::start().await;
    let mut config = by_manager(&["crm_*"], crm.config(with_service_account()));
    merge(&mut config, json!({ "toolnexus": settings }));
    let mut gateway = Gateway::start(config).await;
    let ann = user(&gateway, "ann", "annie").with_tasks();
    let mike = user(&gateway, "mike", "michael");
    let started = ann.call("crm_whoami", json!({})).await;
    mike.next_approval().await;

    if crashes {
        gateway = gateway.crash_and_restart().await;
    }
    mike.approve_next().await;

    let result = ann.result_of(&started).await;
    drop(gateway);
    result
}

#[tokio::test]
async fn an_approved_call_has_the_header_of_its_requester() {
    assert_eq!(whoami_after_approval(json!({}), false).await, "annie");
}

#[tokio::test]
async fn a_task_keeps_its_header_through_a_crash_only_with_a_key() {
    let with_key = json!({ "store": "sqlite:tasks.db", "encryptionKey": KEY });
    let without_key = json!({ "store": "sqlite:tasks.db" });

    assert_eq!(whoami_after_approval(with_key, true).await, "annie");
    assert_has(
        whoami_after_approval(without_key, true).await,
        &["no longer known", "encryptionKey"],
    );
}

#[tokio::test]
async fn no_header_is_kept_for_a_task_that_could_not_be_stored() {
    let crm = Crm::start().await;
    let mut config = crm.config(with_service_account());
    let settings = json!({ "store": "sqlite:tasks.db", "encryptionKey": KEY });
    merge(&mut config, json!({ "toolnexus": settings }));
    let gateway = Gateway::start(config).await;
    let url = format!("sqlite:{}/tasks.db", gateway.folder.path().display());
    let bridge = user(&gateway, "ann", "annie").agent("tools").await;
    let add = || Message::user(json!({ "tool": "add", "arguments": { "a": 1, "b": 2 } }));

    let refuse = "CREATE TRIGGER refusing BEFORE INSERT ON toolnexus_tasks
                  BEGIN SELECT RAISE(ABORT, 'refused'); END";
    execute(&url, refuse).await;
    assert_eq!(bridge.send(add()).await.unwrap_err().status(), Some(503));
    execute(&url, "DROP TRIGGER refusing").await;
    assert_eq!(bridge.send(add()).await.unwrap().text(), "3");

    let values = SqlStore::open(&url).await.unwrap().value_store().unwrap();
    let kept = async || values.range("headers/", "headers0", 1).await.unwrap();
    wait_until(async || kept().await.is_empty()).await;
}

#[tokio::test]
async fn resources_and_their_updates_stay_with_their_caller() {
    let crm = Crm::start().await;
    let mut settings = with_service_account();
    settings["perCaller"] = true.into();
    let gateway = Gateway::start(crm.config(settings)).await;
    let ann = user(&gateway, "ann", "annie");
    let bob = user(&gateway, "bob", "bobby");
    let inbox = json!({ "uri": "crm://inbox" });

    let listed = ann.request("resources/list", json!({})).await.to_string();
    let unlisted = gateway
        .person("mike")
        .request("resources/list", json!({}))
        .await
        .to_string();

    assert!(
        listed.contains("crm://files/annie") && !listed.contains("service"),
        "{listed}"
    );
    assert!(!unlisted.contains("crm://"), "{unlisted}");
    assert_eq!(
        bob.request("resources/read", inbox).await["contents"][0]["text"],
        "bobby"
    );

    let uris =
        json!({ "notifications": { "resourceSubscriptions": ["crm://inbox", "notes://7"] } });
    let mut anns = ann
        .messages("subscriptions/listen", uris.clone())
        .await
        .skip(1);
    let mut bobs = bob.messages("subscriptions/listen", uris).await.skip(1);
    ann.text("crm_touch").await;
    ann.call("edit", json!({ "id": 7 })).await;
    assert_eq!(
        with_timeout(anns.next()).await.unwrap()["params"]["uri"],
        "crm://inbox"
    );
    assert_eq!(
        with_timeout(bobs.next()).await.unwrap()["params"]["uri"],
        "notes://7"
    );
}

#[tokio::test]
async fn an_idle_session_is_ended_on_the_server() {
    let crm = Crm::start().await;
    let gateway =
        Gateway::start(crm.config(forwarding(json!({ "perCaller": true, "idleMs": 200 })))).await;
    let ann = user(&gateway, "ann", "annie");
    assert_eq!(ann.text("crm_count").await, "1");

    wait_until(async || crm.data().sessions.is_empty()).await;

    assert_eq!(ann.text("crm_count").await, "1");
}

#[tokio::test]
async fn a_session_that_the_server_has_forgotten_is_opened_again() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(crm.config(forwarding(json!({ "perCaller": true })))).await;
    let ann = user(&gateway, "ann", "annie");
    ann.text("crm_count").await;

    crm.data().sessions.clear();

    assert_eq!(ann.text("crm_count").await, "1");
}

#[tokio::test]
async fn a_caller_who_may_use_nothing_of_a_server_opens_no_session_with_it() {
    let crm = Crm::start().await;
    let mut config = crm.config(forwarding(json!({ "perCaller": true })));
    let rules = json!([{ "callers": ["ann"], "tools": ["*"], "exceptTools": ["crm_*"] }]);
    merge(&mut config, json!({ "toolnexus": { "access": rules } }));
    let gateway = Gateway::start(config).await;
    let ann = user(&gateway, "ann", "annie");

    assert!(ann.tools("crm_").await.is_empty());
    assert_has(ann.text("crm_whoami").await, &["unknown tool"]);

    assert!(crm.data().sessions.is_empty());
}

#[tokio::test]
async fn without_per_caller_all_callers_share_one_session() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(crm.config(with_service_account())).await;

    assert_eq!(user(&gateway, "ann", "annie").text("crm_count").await, "1");
    assert_eq!(user(&gateway, "bob", "bobby").text("crm_count").await, "2");
}

#[tokio::test]
async fn a_server_that_is_treated_as_per_caller_gets_a_warning() {
    let crm = Crm::start().await;
    crm.data().omits_challenge = true;
    let folder = folder_with(&crm.config(forwarding(json!({}))));

    let (_child, log) = start_up_log(&mut command(&folder, &[])).await;

    assert_has(log, &["WARN", "so each caller has their own session"]);
}

#[tokio::test]
async fn a_new_token_of_a_caller_keeps_their_session() {
    let crm = Crm::start().await;
    crm.data().access_tokens = vec!["annie.1".into(), "annie.2".into()];
    let server = McpServer::remote("crm", format!("{}/mcp", crm.url));
    let builder = Toolkit::builder().server(server.per_caller().forward_header("Authorization"));
    let as_ann = |_: Option<&str>| Ok::<_, Denied>(Caller::named("ann"));
    let gateway = serve(mcp_and_a2a(builder).authenticate(as_ann)).await;

    for (token, count) in [("Bearer annie.1", "1"), ("Bearer annie.2", "2")] {
        let ann = Person::anonymous(gateway.url()).sending("authorization", token);

        assert_eq!(ann.text("crm_count").await, count);
    }
}

#[tokio::test]
async fn with_a_grant_a_forwarded_header_is_optional_only_in_a_shared_session() {
    let crm = Crm::start().await;
    let oauth = json!({ "grant": "client_credentials", "clientId": "c", "clientSecret": "s" });

    for (per_caller, expected) in [(false, "service"), (true, "needs the header `x-user`")] {
        let settings = forwarding(json!({ "oauth": oauth, "perCaller": per_caller }));
        let gateway = Gateway::start(crm.config(settings)).await;

        assert_has(gateway.person("ann").text("crm_whoami").await, &[expected]);
    }
}

#[tokio::test]
async fn a_subscription_keeps_a_session_in_use() {
    let crm = Crm::start().await;
    let mut config = crm.config(forwarding(json!({ "perCaller": true })));
    merge(
        &mut config,
        json!({ "toolnexus": { "limits": { "callerSessions": 1 } } }),
    );
    let gateway = Gateway::start(config).await;
    let ann = user(&gateway, "ann", "annie");
    ann.text("crm_count").await;
    let uris = json!({ "notifications": { "resourceSubscriptions": ["crm://inbox"] } });
    let mut updates = ann.messages("subscriptions/listen", uris).await;
    with_timeout(updates.next()).await.unwrap();

    let refusal = user(&gateway, "bob", "bobby").text("crm_count").await;

    assert_has(refusal, &["callerSessions"]);
}

#[tokio::test]
async fn at_their_share_of_the_sessions_a_caller_gives_up_their_own_longest_idle_one() {
    let crm = Crm::start().await;
    let mut config = crm.config(forwarding(json!({ "perCaller": true })));
    config["toolnexus"]["limits"] = json!({ "callerSessions": 5 });
    let gateway = Gateway::start(config).await;
    let count = async |name, account| user(&gateway, name, account).text("crm_count").await;
    count("bob", "bobby").await;
    // Ann's share is three of the four places that Bob leaves.
    for account in ["a", "b", "c", "a"] {
        count("ann", account).await;
    }

    assert_eq!(count("ann", "d").await, "1");

    assert_eq!(count("bob", "bobby").await, "2");
    for (account, expected) in [("a", "3"), ("c", "2"), ("b", "1")] {
        assert_eq!(count("ann", account).await, expected, "{account}");
    }
}

#[tokio::test]
async fn a_call_fails_if_its_forwarded_token_expires_before_it_is_approved() {
    let crm = Crm::start().await;
    crm.data().access_tokens.push("annie.1".into());
    let entry = json!({ "perCaller": true, "forwardHeaders": ["Authorization"] });
    let mut config = by_manager(&["crm_whoami"], crm.config(entry));
    config["toolnexus"]["auth"]["tokens"]["ann"] = "annie.1".into();
    let gateway = Gateway::start(config).await;
    let ann = Person::anonymous(&gateway.url)
        .sending("authorization", "Bearer annie.1")
        .with_tasks();
    let mike = gateway.person("mike");
    assert_eq!(ann.text("crm_count").await, "1");
    let started = ann.call("crm_whoami", json!({})).await;
    mike.next_approval().await;

    crm.data().access_tokens.clear();
    mike.approve_next().await;

    assert_has(ann.result_of(&started).await, &["401"]);
    assert_eq!(
        crm.data().credentials_seen.last().unwrap(),
        "Bearer annie.1"
    );
}

#[tokio::test]
async fn under_a_lock_a_server_that_lists_only_for_a_header_needs_an_exception() {
    for (except, expected) in [("crm", vec!["crm_whoami"]), ("other", vec![])] {
        let crm = Crm::start().await;
        crm.data().omits_challenge = true;
        let mut config = crm.config(forwarding(json!({})));
        let lock = json!({ "file": "toolnexus.lock", "except": [except] });
        merge(&mut config, json!({ "toolnexus": { "lock": lock } }));
        let gateway = Gateway::start(config).await;

        let tools = user(&gateway, "ann", "annie").tools("crm_w").await;

        assert_eq!(tools, expected);
    }
}
