//! Logins to a server, where each caller has their own and where one serves everyone.

use tokio::io::{AsyncBufReadExt as _, BufReader};
use toolnexus::{Value, json};

use super::crm::Crm;
use super::gateway::{Gateway, KEY, Person, command, folder_with, merge, text};
use crate::mcp::accept;
use crate::stores::create_postgres;
use crate::support::{
    MINUTE, assert_has, builder, closed_port, http, mcp_and_a2a, run, serve, skip_time, wait_until,
    with_timeout,
};

const SQLITE: &str = "sqlite:tasks.db";

pub(super) fn per_caller(crm: &Crm, settings: Value) -> Value {
    let mut config = crm.config(json!({ "perCaller": true }));
    merge(&mut config, json!({ "toolnexus": settings }));
    config
}

/// Logs in to `account` on `page`, and returns the URL to which the browser is sent back.
pub(super) async fn log_in_on(page: &str, account: &str) -> String {
    let browser = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none());
    let response = browser
        .build()
        .unwrap()
        .get(format!("{page}&user={account}"))
        .send()
        .await;
    response.unwrap().headers()["location"]
        .to_str()
        .unwrap()
        .to_owned()
}

/// Opens `url` in the browser of `person`, and returns the status and the text of the page.
pub(super) async fn open(url: &str, person: &Person) -> (u16, String) {
    let response = person.sign(http().get(url)).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// A browser that has no credentials for the gateway.
pub(super) fn browser() -> Person {
    Person::anonymous("")
}

/// Has `person` start a login with a client that can only show text, and returns the link.
pub(super) async fn link_for(person: &Person) -> String {
    let instructions = person.text("crm_login").await;
    let link = instructions.lines().last().unwrap();
    assert!(link.starts_with("http"), "{instructions}");
    link.to_owned()
}

pub(super) async fn code_at(callback: &str) -> String {
    let (status, page) = open(callback, &browser()).await;
    assert_eq!(status, 200, "{page}");
    let first_line = page.lines().next().unwrap();
    first_line
        .strip_prefix("Your code is ")
        .expect(&page)
        .to_owned()
}

pub(super) async fn enter(code: &str, person: &Person) -> String {
    text(&person.call("crm_login", json!({ "code": code })).await)
}

pub(super) async fn log_in(person: &Person, account: &str) {
    let code = code_at(&log_in_on(&link_for(person).await, account).await).await;
    assert_eq!(enter(&code, person).await, "logged in");
}

pub(super) fn question(asked: &Value) -> &Value {
    let questions = asked["inputRequests"]
        .as_object()
        .unwrap_or_else(|| panic!("{asked}"));
    &questions.values().next().unwrap()["params"]
}

#[tokio::test]
async fn each_caller_is_served_as_their_own_account() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(&crm, json!({}))).await;
    let ann = gateway.person("ann");
    let bob = gateway.person("bob");

    log_in(&ann, "root").await;

    assert_eq!(bob.tools("crm_").await, ["crm_login"]);
    assert_has(
        bob.text("crm_whoami").await,
        &["needs a login", "`crm_login`"],
    );
    log_in(&bob, "bobby").await;
    assert_eq!(ann.text("crm_whoami").await, "root");
    assert_eq!(bob.text("crm_whoami").await, "bobby");
    assert_eq!(
        bob.tools("crm_").await,
        ["crm_whoami", "crm_count", "crm_touch"]
    );
    gateway
        .logged(&[r#""kind":"login","caller":"bob","tool":"crm","outcome":"done""#])
        .await;
}

#[tokio::test]
async fn a_client_with_elicitation_is_shown_the_page_and_then_asked_for_the_code() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(&crm, json!({}))).await;
    let ann = gateway.person("ann").with_elicitation();

    let asked = ann.call("crm_login", json!({})).await;
    let code = code_at(&log_in_on(question(&asked)["url"].as_str().unwrap(), "annie").await).await;
    let asked = ann
        .answer("crm_login", &asked, json!({ "action": "accept" }))
        .await;
    let asked = ann
        .answer("crm_login", &asked, accept(json!({ "code": "wrong" })))
        .await;
    assert_has(&question(&asked)["message"], &["not the code"]);
    let as_typed = format!(" {} ", code.to_lowercase().replace('-', ""));
    let result = ann
        .answer("crm_login", &asked, accept(json!({ "code": as_typed })))
        .await;

    assert_eq!(text(&result), "logged in");
    assert_eq!(ann.text("crm_whoami").await, "annie");
}

#[tokio::test]
async fn a_link_that_is_passed_on_does_not_give_away_an_account() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(&crm, json!({}))).await;
    let ann = gateway.person("ann");
    let bob = gateway.person("bob");

    // Ann follows Bob's link, and so only she sees the code.
    let code = code_at(&log_in_on(&link_for(&bob).await, "annie").await).await;

    assert_has(bob.text("crm_whoami").await, &["needs a login"]);
    assert_has(enter(&code, &ann).await, &["no login of this caller's"]);
    for _ in 0..4 {
        assert_has(enter("AAAA-AAAA", &bob).await, &["not the code"]);
    }
    assert_has(enter("AAAA-AAAA", &bob).await, &["too many wrong codes"]);
    assert_has(enter(&code, &bob).await, &["no login of this caller's"]);
}

#[tokio::test]
async fn a_browser_that_signs_in_must_be_the_callers_own_and_needs_no_code() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(&crm, json!({}))).await;
    let ann = gateway.person("ann");
    let bob = gateway.person("bob");

    let bobs_callback = log_in_on(&link_for(&bob).await, "annie").await;
    assert_eq!(open(&bobs_callback, &ann).await.0, 403);
    assert_eq!(open(&bobs_callback, &bob).await.0, 400);
    let anns_callback = log_in_on(&link_for(&ann).await, "annie").await;
    assert_eq!(open(&anns_callback, &ann).await.0, 200);

    assert_eq!(ann.text("crm_whoami").await, "annie");
    assert_has(bob.text("crm_whoami").await, &["needs a login"]);
    gateway
        .logged(&[r#""kind":"login","caller":"bob","tool":"crm","outcome":"refused""#])
        .await;
}

#[tokio::test]
async fn a_callback_with_another_state_or_sent_twice_changes_nothing() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(&crm, json!({}))).await;
    let ann = gateway.person("ann");
    let link = link_for(&ann).await;
    assert_eq!(link_for(&ann).await, link);
    let callback = log_in_on(&link, "annie").await;

    assert_eq!(
        open(&callback.replace("state=", "state=x"), &browser())
            .await
            .0,
        400
    );
    let code = code_at(&callback).await;
    let (status, page) = open(&callback, &browser()).await;

    assert!(status == 400 && !page.contains(&code), "{page}");
    assert_eq!(enter(&code, &ann).await, "logged in");
}

#[tokio::test]
async fn the_browser_returns_to_the_public_url() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(
        &crm,
        json!({ "publicUrl": "https://corp.example/ai" }),
    ))
    .await;
    let ann = gateway.person("ann");

    let callback = log_in_on(&link_for(&ann).await, "annie").await;

    let path = callback
        .strip_prefix("https://corp.example/ai")
        .expect(&callback);
    let code = code_at(&format!("{}{path}", gateway.url)).await;
    assert_eq!(enter(&code, &ann).await, "logged in");
}

async fn a_login_works_on_every_replica(store: &str) -> Gateway {
    let crm = Crm::start().await;
    let first = Gateway::start(per_caller(
        &crm,
        json!({ "store": store, "encryptionKey": KEY }),
    ))
    .await;
    let second = first.replica().await;
    let callback = log_in_on(&link_for(&first.person("ann")).await, "annie").await;

    // The replica that has started the login is gone before it ends.
    let first = first.crash_and_restart().await;
    let code = code_at(&callback.replace(&first.url, &second.url)).await;
    assert_eq!(enter(&code, &first.person("ann")).await, "logged in");

    // A refresh token works only once, so the replicas must not both use it.
    let on_first = first.person("ann");
    let on_second = second.person("ann");
    for _ in 0..3 {
        let accounts = tokio::join!(on_first.text("crm_whoami"), on_second.text("crm_whoami"));
        assert_eq!(accounts, ("annie".into(), "annie".into()));
        crm.data().access_tokens.clear();
    }
    assert_has(
        second.person("bob").text("crm_whoami").await,
        &["needs a login"],
    );
    first
}

#[tokio::test]
async fn on_sqlite_a_login_works_on_every_replica_and_is_stored_encrypted() {
    let gateway = a_login_works_on_every_replica(SQLITE).await;

    let folder = gateway.folder.path();
    assert!(!folder.join("state").exists());
    for file in ["tasks.db", "tasks.db-wal"] {
        let bytes = std::fs::read(folder.join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("annie"), "{file}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run tests/interop/postgres"]
async fn on_postgres_a_login_works_on_every_replica() {
    a_login_works_on_every_replica(&create_postgres("logins").await).await;
}

#[tokio::test]
async fn a_login_outlives_the_arrival_of_a_key_and_its_rotation() {
    let crm = Crm::start().await;
    let with_keys =
        |keys: Value| per_caller(&crm, json!({ "store": SQLITE, "encryptionKey": keys }));
    let mut gateway = Gateway::start(with_keys(Value::Null)).await;
    let ann = gateway.person("ann");
    log_in(&ann, "annie").await;

    let new_key = KEY.to_uppercase();
    for keys in [json!(KEY), json!([new_key, KEY]), json!(new_key)] {
        gateway.edit(&with_keys(keys.clone())).await;
        gateway = gateway.crash_and_restart().await;
        if keys == KEY {
            // The refresh moves the tokens from their file to the database.
            crm.data().access_tokens.clear();
        }
        assert_eq!(ann.text("crm_whoami").await, "annie", "{keys}");
        let files = std::fs::read_dir(gateway.folder.path().join("state/toolnexus/oauth")).unwrap();
        assert!(
            files
                .map(|file| file.unwrap().path())
                .all(|file| file.extension().unwrap() != "json")
        );
    }
}

#[tokio::test]
async fn the_command_logout_ends_one_callers_login() {
    let crm = Crm::start().await;
    for settings in [json!({}), json!({ "store": SQLITE, "encryptionKey": KEY })] {
        let gateway = Gateway::start(per_caller(&crm, settings)).await;
        let ann = gateway.person("ann");
        let bob = gateway.person("bob");
        log_in(&ann, "annie").await;
        log_in(&bob, "bobby").await;

        let ended = gateway.run(&["logout", "crm", "--caller", "ann"]).await;

        assert_has(ended.stderr, &["Logged out."]);
        assert_has(ann.text("crm_whoami").await, &["needs a login"]);
        assert_eq!(bob.text("crm_whoami").await, "bobby");
        log_in(&ann, "other").await;
        assert_eq!(ann.text("crm_whoami").await, "other");
    }
}

#[tokio::test]
async fn anonymous_callers_with_different_headers_do_not_share_a_login() {
    let crm = Crm::start().await;
    let mut config = crm.config(json!({ "perCaller": true, "forwardHeaders": ["X-Team"] }));
    merge(&mut config, json!({ "toolnexus": null }));
    let gateway = Gateway::start(config).await;
    let team = |name| Person::anonymous(&gateway.url).sending("x-team", name);

    let callback = log_in_on(&link_for(&team("red")).await, "reds").await;
    assert_eq!(open(&callback, &browser()).await.0, 200);

    assert_eq!(team("red").text("crm_whoami").await, "reds");
    assert_has(team("blue").text("crm_whoami").await, &["needs a login"]);
}

#[tokio::test]
async fn a_short_key_stops_start_up() {
    let folder = folder_with(&json!({ "toolnexus": { "encryptionKey": "hunter2" } }));

    let ended = run(&mut command(&folder, &[]), "").await;

    assert_ne!(ended.status, 0);
    assert_has(&ended.stderr, &["at least 32 characters"]);
    assert!(!ended.stderr.contains("hunter2"));
}

#[tokio::test]
async fn only_an_operator_makes_a_login_that_serves_everyone() {
    let crm = Crm::start().await;
    let mut config = crm.config(json!({}));
    merge(
        &mut config,
        json!({ "toolnexus": { "operators": { "roles": ["manager"] } } }),
    );
    let gateway = Gateway::start(config).await;
    let ann = gateway.person("ann").with_elicitation();
    let mike = gateway.person("mike").with_elicitation();

    assert_has(
        ann.text("crm_login").await,
        &["only an operator", "`login crm`", "perCaller"],
    );
    let asked = mike.call("crm_login", json!({})).await;
    let callback = log_in_on(question(&asked)["url"].as_str().unwrap(), "team").await;
    assert_eq!(open(&callback, &browser()).await.0, 200);

    wait_until(async || ann.text("crm_whoami").await == "team").await;
}

#[tokio::test]
async fn the_command_login_logs_in_for_the_caller_that_it_names() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(
        &crm,
        json!({ "store": SQLITE, "encryptionKey": KEY }),
    ))
    .await;

    let mut login = command(&gateway.folder, &["login", "crm", "--caller", "ann"])
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(login.stdout.take().unwrap()).lines();
    let link = with_timeout(lines.next_line()).await.unwrap().unwrap();
    assert_eq!(
        open(&log_in_on(&link, "annie").await, &browser()).await.0,
        200
    );

    assert!(with_timeout(login.wait()).await.unwrap().success());
    assert_eq!(gateway.person("ann").text("crm_whoami").await, "annie");
    assert_has(
        gateway.person("bob").text("crm_whoami").await,
        &["needs a login"],
    );
    let called = gateway
        .run(&["call", "crm_whoami", "--caller", "ann"])
        .await;
    assert_eq!(called.stdout.trim(), "annie", "{}", called.stderr);
}

#[tokio::test]
async fn the_command_lock_records_what_a_caller_is_shown_whatever_their_access_rules_say() {
    let crm = Crm::start().await;
    let settings = json!({ "store": SQLITE, "encryptionKey": KEY, "lock": "toolnexus.lock" });
    let mut config = per_caller(&crm, settings);
    let gateway = Gateway::start(config.clone()).await;
    log_in(&gateway.person("ann"), "annie").await;
    // On the command line nobody has the roles or the scopes that a JWT gives.
    config["toolnexus"]["access"] = json!([{ "scopes": ["crm"], "tools": ["crm_*"] }]);
    assert!(gateway.edit(&config).await);

    let ended = gateway.run(&["lock", "crm", "--caller", "ann"]).await;

    assert_eq!(ended.status, 0, "{}", ended.stderr);
    let lock = std::fs::read_to_string(gateway.folder.path().join("toolnexus.lock")).unwrap();
    assert_has(lock, &[r#""whoami""#]);
}

#[tokio::test]
async fn a_callers_tools_are_withheld_until_they_are_locked_and_each_lock_adds_to_the_file() {
    let crm = Crm::start().await;
    let gateway = Gateway::start(per_caller(&crm, json!({ "lock": "toolnexus.lock" }))).await;
    let ann = gateway.person("ann");
    log_in(&ann, "root").await;
    log_in(&gateway.person("bob"), "bobby").await;
    assert_has(ann.text("crm_admin").await, &["is withheld"]);
    assert_has(
        gateway.run(&["lock"]).await.stderr,
        &["`lock --caller NAME`"],
    );

    for name in ["ann", "bob"] {
        assert_eq!(gateway.run(&["lock", "--caller", name]).await.status, 0);
    }

    let gateway = gateway.crash_and_restart().await;
    assert_eq!(gateway.person("ann").text("crm_admin").await, "root");
}

#[tokio::test]
async fn a_caller_can_log_in_only_if_their_rules_allow_the_login_tool() {
    let crm = Crm::start().await;
    let access = json!([{ "callers": ["ann"], "tools": ["crm_whoami"] }]);
    let gateway = Gateway::start(per_caller(&crm, json!({ "access": access }))).await;

    let refusal = gateway.person("ann").text("crm_login").await;

    assert_has(refusal, &["unknown tool `crm_login`"]);
}

#[tokio::test]
async fn a_server_with_oauth_off_or_with_an_authorization_header_takes_no_login() {
    let crm = Crm::start().await;
    for entry in [
        json!({ "oauth": false }),
        json!({ "headers": { "Authorization": "Bearer expired" } }),
    ] {
        let folder = folder_with(&crm.config(entry));

        let ended = run(&mut command(&folder, &["login", "crm"]), "").await;

        assert_has(ended.stderr, &["takes no login"]);
    }
}

#[tokio::test]
async fn the_browser_returns_to_the_public_url_unless_a_shared_server_has_a_client_or_a_port() {
    const PUBLIC: &str = "https://corp.example/toolnexus/login?";
    let crm = Crm::start().await;
    let closed = closed_port();
    let port: u16 = closed.rsplit(':').next().unwrap().parse().unwrap();
    let document = format!("https://127.0.0.1:{port}/client.json");
    let own_port = format!("http://127.0.0.1:{port}/callback?");
    for (entry, expected) in [
        (json!({}), PUBLIC),
        (
            json!({ "oauth": { "clientMetadataUrl": document } }),
            "http://127.0.0.1:",
        ),
        (
            json!({ "oauth": { "clientId": "ours" } }),
            "http://127.0.0.1:",
        ),
        (
            json!({ "oauth": { "clientId": "ours" }, "perCaller": true }),
            PUBLIC,
        ),
        (
            json!({ "oauth": { "callbackPort": port }, "perCaller": true }),
            &own_port,
        ),
    ] {
        let mut config = crm.config(entry.clone());
        let settings =
            json!({ "publicUrl": "https://corp.example", "operators": { "callers": ["ann"] } });
        merge(&mut config, json!({ "toolnexus": settings }));
        let gateway = Gateway::start(config).await;
        let ann = gateway.person("ann").with_elicitation();

        let asked = ann.call("crm_login", json!({})).await;

        let callback = log_in_on(question(&asked)["url"].as_str().unwrap(), "annie").await;
        assert!(callback.starts_with(expected), "{entry}: {callback}");
    }
}

#[tokio::test]
async fn a_login_can_be_finished_for_ten_minutes() {
    for (minutes, expected) in [(9, 200), (10, 400)] {
        let crm = Crm::start().await;
        let gateway = serve(mcp_and_a2a(builder().config(per_caller(&crm, json!({}))))).await;
        let link = link_for(&Person::at(gateway.url(), "ann")).await;
        let callback = log_in_on(&link, "annie").await;

        skip_time(minutes * MINUTE).await;

        let (status, page) = open(&callback, &browser()).await;
        assert_eq!(status, expected, "after {minutes} minutes: {page}");
    }
}
