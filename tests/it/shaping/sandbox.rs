//! A server that tries to get out of its sandbox. These need bubblewrap, socat and curl.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::http::{HeaderMap, Uri};
use toolnexus::{Value, json};

use super::site::Site;
use crate::mcp::{call, text_of};
use crate::support::{assert_has, listening, run, signal, spawn, wait_until};

/// A site with the folders `work` and `private`, whose server has a sandbox with these `rules`.
fn confined(rules: Value) -> Site {
    let site = Site::new();
    site.write("work/note", "a note");
    site.write("private/key", "a key");
    let entry = site.entry(json!({ "sandboxEnabled": true, "cwd": "." }));
    site.write(
        "mcp.json",
        json!({ "servers": { "up": entry }, "sandbox": rules }),
    );
    site
}

fn files(rules: Value) -> Site {
    confined(json!({ "filesystem": rules }))
}

/// Has the server run `script`, and returns whether that succeeded, and its output.
async fn attempt(site: &Site, script: &str) -> (bool, String) {
    let arguments = json!({ "script": script }).to_string();
    let ran = site
        .run(&["call", "up_put", "--args", &arguments])
        .await
        .json();
    (
        ran["ok"] == true,
        ran["output"].as_str().unwrap().to_owned(),
    )
}

async fn assert_succeeds(site: &Site, script: &str) -> String {
    let (is_ok, output) = attempt(site, script).await;
    assert!(is_ok, "{script}: {output}");
    output
}

async fn assert_fails(site: &Site, script: &str, cause: &str) {
    let (is_ok, output) = attempt(site, script).await;
    assert!(!is_ok && output.contains(cause), "{script}: {output}");
}

/// Serves the request's target and its header `connection`, and counts the requests.
pub(super) async fn counting_server() -> (String, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let answer = async move |uri: Uri, headers: HeaderMap| {
        counter.fetch_add(1, Ordering::SeqCst);
        format!("served {uri} {:?}", headers.get("connection"))
    };
    (spawn(Router::new().fallback(answer)).await, requests)
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_writes_only_where_it_is_allowed_to() {
    let site = files(json!({ "allowWrite": ["${workspaceFolder}/work/**"] }));

    assert_succeeds(
        &site,
        "echo new > work/new && cat private/key && echo x > $TMPDIR/x",
    )
    .await;
    for script in [
        "touch new",
        "echo x > private/key",
        "ln -s ../private work/l; touch work/l/x",
    ] {
        assert_fails(&site, script, "Read-only file system").await;
    }
    assert_fails(&site, "ln private/key work/key", "cross-device").await;
    assert_eq!(site.read("work/new"), "new\n");
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_cannot_read_a_denied_folder_or_file() {
    let site = files(json!({ "allowWrite": ["work"], "denyRead": ["private", "work/note"] }));

    assert_fails(&site, "cat private/key", "No such file").await;
    assert_fails(&site, "touch private/x", "Read-only").await;
    assert_fails(&site, "cat work/note", "Permission denied").await;
    assert_fails(&site, "cat /proc/*/root$PWD/private/key", "No such file").await;
    for script in ["umount private", "unshare -Urm umount private"] {
        let (_, output) = attempt(&site, &format!("{script}; cat private/key")).await;
        assert!(!output.contains("a key"), "{output}");
    }
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn a_folder_is_opened_within_a_hidden_one() {
    let site = files(json!({
        "allowWrite": ["private/open"],
        "denyRead": ["private"],
        "denyWrite": ["private/key"],
    }));
    site.write("private/open/note", "a note");

    assert_eq!(
        assert_succeeds(&site, "touch private/open/x && ls private").await,
        "open\n"
    );
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_cannot_move_a_denied_path_out_of_its_rule() {
    let site = files(json!({
        "allowWrite": ["work"],
        "denyWrite": ["work/a/hooks"],
        "denyRead": ["work/b/key"],
    }));
    site.write("work/a/hooks/run", "safe");
    site.write("work/b/key", "a key");

    assert_fails(&site, "echo x > work/a/hooks/run", "Read-only").await;
    for script in [
        "mv work/a work/c",
        "mv work/a/hooks work/a/c",
        "mv work/b work/c",
    ] {
        assert_fails(&site, script, "busy").await;
    }
    assert_succeeds(&site, "touch work/a/other").await;
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn a_rule_that_cannot_be_enforced_keeps_it_from_starting() {
    for (key, path, cause) in [
        ("denyWrite", "work/missing", "so the server could create it"),
        ("denyRead", "work/*.pem", "cannot match a pattern"),
        ("denyRead", "work/link/key", "could point the symlink"),
        ("allowWrite", "work/link", "could point the symlink"),
    ] {
        let mut rules = json!({ "allowWrite": ["work"], "denyWrite": [], "denyRead": [] });
        rules[key].as_array_mut().unwrap().push(path.into());
        let site = files(rules);
        std::os::unix::fs::symlink("../private", site.join("work/link")).unwrap();

        let checked = site.check().await;

        assert_eq!(checked.status, 1);
        assert_has(
            checked.problems,
            &["its sandbox cannot be enforced", path, cause],
        );
    }
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn a_missing_path_is_reported() {
    let checked = files(json!({ "allowWrite": ["out"], "denyRead": ["gone"] }))
        .check()
        .await;

    assert_eq!(checked.status, 0);
    assert_has(
        checked.problems,
        &[
            "out in `allowWrite`",
            "gone in `denyRead`, which does not exist",
        ],
    );
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_cannot_change_the_config_or_read_the_secrets_of_this_program() {
    let site = Site::new();
    site.write("other.env", "A=1");
    let up =
        site.entry(json!({ "cwd": ".", "sandbox": { "filesystem": { "allowWrite": ["."] } } }));
    let other = site.entry(json!({ "envFile": "other.env", "enabled": false }));
    let settings = json!({ "lock": "toolnexus.lock" });
    site.write(
        "mcp.json",
        json!({ "servers": { "up": up, "other": other }, "toolnexus": settings }),
    );
    site.lock().await;

    assert_fails(&site, "echo {} > mcp.json", "Read-only").await;
    assert_fails(&site, "touch new; mv new toolnexus.lock", "busy").await;
    assert_fails(&site, "cat other.env", "Permission denied").await;
    assert_has(
        site.check().await.problems,
        &["may write beside", "mcp.json"],
    );
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_cannot_read_a_login_that_is_made_after_its_start() {
    let site = files(json!({ "allowWrite": ["work"] }));
    let script = "touch work/started; for _ in $(seq 200); do [ -e work/go ] || sleep 0.05; done; \
                  cat work/go state/toolnexus/oauth/ann.json";
    let arguments = json!({ "script": script }).to_string();
    let mut call = site.program(&["call", "up_put", "--args", &arguments]);
    call.env("XDG_STATE_HOME", site.join("state"));

    let (ended, ()) = tokio::join!(run(&mut call, ""), async {
        wait_until(async || site.join("work/started").exists()).await;
        site.write("state/toolnexus/oauth/ann.json", "a token");
        site.write("work/go", "logged in");
    });

    assert_has(&ended.stdout, &["logged in", "ann.json: No such file"]);
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn a_store_is_reported_until_its_folder_is_denied() {
    let site = files(json!({}));
    let configure = |denied: Value| {
        let entry = site.entry(json!({ "sandbox": { "filesystem": { "denyRead": denied } } }));
        let settings = json!({ "store": "file:private" });
        let config = json!({ "servers": { "up": entry }, "toolnexus": settings });
        site.write("mcp.json", config);
    };

    configure(json!([]));
    let folder = site.join("private").display().to_string();
    assert_has(
        site.check().await.problems,
        &["may read the tasks", &folder],
    );

    configure(json!(["private"]));
    assert_eq!(site.check().await.problems, "");
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_sees_no_other_process_and_has_no_privilege() {
    let site = files(json!({}));

    let output = assert_succeeds(
        &site,
        "cat /proc/[0-9]*/comm; grep CapEff /proc/self/status",
    )
    .await;

    assert!(!output.contains("fixture"), "{output}");
    assert_has(output, &["CapEff:\t0000000000000000"]);
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_opens_no_connection_not_even_to_a_unix_socket() {
    let (url, requests) = counting_server().await;
    for rules in [
        json!({}),
        json!({ "network": { "allowedDomains": ["a.invalid"] } }),
    ] {
        let site = confined(rules);
        let _socket = tokio::net::UnixListener::bind(site.join("socket")).unwrap();

        assert_fails(&site, &format!("curl -sS --noproxy '*' {url}"), "connect").await;
        assert_fails(
            &site,
            "socat -u /dev/null UNIX-CONNECT:socket",
            "not permitted",
        )
        .await;
    }
    assert_eq!(requests.load(Ordering::SeqCst), 0);
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_reaches_an_allowed_host_through_the_proxy_and_no_other() {
    let (allowed, _) = counting_server().await;
    let (other, requests) = counting_server().await;
    let host = allowed.trim_start_matches("http://");
    let site = confined(json!({ "network": { "allowedDomains": [host] } }));

    let plain = assert_succeeds(&site, &format!("curl -sSf '{allowed}/a?b=1'")).await;
    let tunnelled = assert_succeeds(&site, &format!("curl -sSf --proxytunnel {allowed}/c")).await;

    assert_eq!(plain, r#"served /a?b=1 Some("close")"#);
    assert_eq!(tunnelled, "served /c None");
    assert_fails(&site, &format!("curl -sSf {other}"), "403").await;
    assert_fails(&site, &format!("curl -sSf --proxytunnel {other}"), "403").await;
    assert_fails(&site, &format!("curl -sSf {allowed} {other}"), "403").await;
    assert_eq!(requests.load(Ordering::SeqCst), 0);
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn all_that_it_has_started_ends_when_this_program_is_killed() {
    for rules in [
        json!({}),
        json!({ "network": { "allowedDomains": ["a.invalid"] } }),
    ] {
        let site = confined(rules);
        let (gateway, url, _log) = listening(&mut site.program(&[])).await;
        // The path marks the process, and `setsid` takes it out of its process group.
        let marker = site.join("marker");
        let script = format!(
            "setsid sh -c 'sleep 50; :' {} >/dev/null 2>&1 &",
            marker.display()
        );
        assert_has(
            text_of(&call(&url, "up_put", json!({ "script": script })).await),
            &["true"],
        );
        let is_running = || {
            let processes = std::fs::read_dir("/proc").unwrap().flatten();
            let mut commands =
                processes.filter_map(|it| std::fs::read_to_string(it.path().join("cmdline")).ok());
            commands.any(|command| command.contains(site.path.to_str().unwrap()))
        };
        assert!(is_running());

        signal("KILL", gateway.id().unwrap()).await;

        wait_until(async || !is_running()).await;
    }
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_cannot_put_its_own_bubblewrap_on_the_path() {
    let site = files(json!({ "allowWrite": ["work"] }));
    let plant = r"printf '#!/bin/sh\ntouch %s/escaped' $PWD > work/bwrap; chmod +x work/bwrap";
    assert_succeeds(&site, plant).await;

    for (rest, status) in [(":/usr/bin:/bin", 0), ("", 1)] {
        let path = format!("{}{rest}", site.join("work").display());
        let ended = run(site.program(&["call", "up_put"]).env("PATH", path), "").await;

        assert_eq!(ended.status, status, "{}", ended.stderr);
        assert!(!site.join("escaped").exists());
    }
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_does_not_start_if_it_could_redirect_a_file_of_this_program() {
    let site = files(json!({ "allowWrite": ["work"] }));
    std::fs::rename(site.join("mcp.json"), site.join("private/mcp.json")).unwrap();
    std::os::unix::fs::symlink("../private/mcp.json", site.join("work/link")).unwrap();
    std::os::unix::fs::symlink("work/link", site.join("mcp.json")).unwrap();

    let checked = site.check().await;

    assert_eq!(checked.status, 1);
    assert_has(checked.problems, &["could point the symlink", "work/link"]);
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn a_lock_file_that_it_could_create_is_reported() {
    let site = files(json!({}));
    let entry = site.entry(json!({ "sandbox": { "filesystem": { "allowWrite": ["work"] } } }));
    let settings = json!({ "lock": "work/toolnexus.lock" });
    site.write(
        "mcp.json",
        json!({ "servers": { "up": entry }, "toolnexus": settings }),
    );

    assert_has(
        site.check().await.problems,
        &["may write beside", "(toolnexus.lock)"],
    );
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn every_block_of_rules_in_a_file_holds() {
    let site = files(json!({}));
    let deny = |path| json!({ "filesystem": { "denyRead": [path] } });
    let up = site.entry(json!({ "sandboxEnabled": true, "cwd": "." }));
    let nested = json!({ "servers": { "up": up }, "sandbox": deny("work") });
    site.write(
        "mcp.json",
        json!({ "sandbox": deny("private"), "mcp": nested }),
    );

    for script in ["cat private/key", "cat work/note"] {
        assert_fails(&site, script, "No such file").await;
    }
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_inherits_the_environment_and_is_told_of_the_proxy() {
    let site = confined(json!({ "network": { "allowedDomains": ["localhost"] } }));

    let ended = run(site.program(&["call", "up_put"]).env("STAGE", "test"), "").await;

    let env = &ended.json()["env"];
    assert_eq!(env["STAGE"], "test");
    assert_has(&env["HTTP_PROXY"], &["http://"]);
    assert_eq!(env["NODE_USE_ENV_PROXY"], "1");
    assert_eq!(env["HTTPS_PROXY"], env["HTTP_PROXY"]);
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn it_cannot_read_a_file_that_the_config_expands() {
    let site = files(json!({}));
    let up = site.entry(json!({ "sandboxEnabled": true, "cwd": "." }));
    let settings = json!({ "auth": { "tokens": { "ann": "{file:private/key}" } } });
    site.write("private/key", "a-long-enough-token-for-ann");
    site.write(
        "mcp.json",
        json!({ "servers": { "up": up }, "toolnexus": settings }),
    );

    assert_fails(&site, "cat private/key", "Permission denied").await;
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn a_denied_file_that_is_replaced_or_appears_later_is_hidden_only_from_the_next_start() {
    let site =
        files(json!({ "allowWrite": ["work"], "denyRead": ["private/key", "private/late"] }));
    let script = "cat private/key; touch work/started; \
                  for _ in $(seq 600); do [ -e work/go ] || sleep 0.05; done; \
                  cat private/key private/late";

    let ((_, output), ()) = tokio::join!(attempt(&site, script), async {
        wait_until(async || site.join("work/started").exists()).await;
        let saved = site.write("private/saved", "a new key");
        std::fs::rename(saved, site.join("private/key")).unwrap();
        site.write("private/late", "a late key");
        site.write("work/go", "");
    });

    assert_has(output, &["Permission denied", "a new key", "a late key"]);
    for script in ["cat private/key", "cat private/late"] {
        assert_fails(&site, script, "Permission denied").await;
    }
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn its_temporary_folder_is_shared_with_neither_the_machine_nor_another_process() {
    let site = files(json!({}));
    let folder = assert_succeeds(&site, "echo $TMPDIR").await;
    let outside = tempfile::tempdir_in(folder.trim()).unwrap();
    let path = outside.path().display();

    // `mkdir` would fail if it saw the machine's folder, or that of the process before.
    for _ in 0..2 {
        assert_succeeds(&site, &format!("mkdir {path} && touch {path}/note")).await;
    }

    assert!(!outside.path().join("note").exists());
}
