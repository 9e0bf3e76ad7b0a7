//! The official filesystem, git and everything servers, which `tests/interop/confinement` installs.

use std::sync::atomic::Ordering;

use toolnexus::{SourceState, Value, json};

use super::lock::locked;
use super::overrides::through_every_consumer;
use super::sandbox::counting_server;
use super::site::{Site, state, text, with};
use crate::interop::variable;
use crate::support::{Ended, assert_has, run, wait_until};

/// The entry of the filesystem server in `variable`, which itself allows all of the site.
fn filesystem(site: &Site, name: &str) -> Value {
    json!({ "command": ["node", variable(name), site.path] })
}

fn git() -> Value {
    json!({ "command": [variable("GIT_SERVER")] })
}

fn everything() -> Value {
    json!({ "command": ["node", variable("EVERYTHING"), "stdio"] })
}

fn configure(site: &Site, entry: Value, settings: Value) {
    let settings = with(settings, json!({ "limits": { "startupWaitMs": 30_000 } }));
    site.write(
        "mcp.json",
        json!({ "mcpServers": { "up": entry }, "toolnexus": settings }),
    );
}

fn sandboxed(entry: Value, rules: Value) -> Value {
    with(entry, json!({ "sandboxEnabled": true, "sandbox": rules }))
}

async fn call(site: &Site, tool: &str, arguments: Value) -> Ended {
    site.run(&["call", tool, "--args", &arguments.to_string()])
        .await
}

/// Makes a repository with the file `{name}.txt`, which is not added yet.
fn repository(site: &Site, name: &str) -> String {
    site.write(&format!("{name}/{name}.txt"), "text");
    let path = site.join(name);
    let made = std::process::Command::new("git")
        .args(["init", "-q"])
        .arg(&path)
        .status();
    assert!(made.unwrap().success());
    path.to_str().unwrap().to_owned()
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn a_server_that_is_upgraded_between_two_starts_is_withheld() {
    let site = Site::new();
    let read = json!({ "path": site.write("note", "a note") });
    configure(&site, filesystem(&site, "EARLIER_FILESYSTEM"), locked());
    site.lock().await;
    assert_eq!(
        call(&site, "up_read_text_file", read.clone()).await.status,
        0
    );

    configure(&site, filesystem(&site, "FILESYSTEM"), locked());

    assert_has(
        call(&site, "up_read_text_file", read.clone()).await.stdout,
        &["is withheld"],
    );
    let checked = site.check().await;
    assert_eq!(checked.status, 1);
    assert_has(
        checked.problems,
        &["has changed the tool `read_text_file`", "\n    + "],
    );

    site.lock().await;
    assert_has(
        call(&site, "up_read_text_file", read).await.stdout,
        &["a note"],
    );
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn each_server_matches_its_lock_at_the_next_start_and_is_started_lazily() {
    let site = Site::new();
    let path = repository(&site, "work");
    for (entry, tool, arguments) in [
        (
            filesystem(&site, "FILESYSTEM"),
            "up_list_directory",
            json!({ "path": path }),
        ),
        (git(), "up_git_status", json!({ "repo_path": path })),
        (everything(), "up_echo", json!({ "message": "work.txt" })),
    ] {
        configure(
            &site,
            with(entry, json!({ "lazy": true, "idleMs": "200ms" })),
            locked(),
        );
        site.lock().await;
        let checked = site.check().await;
        assert_eq!((checked.status, &*checked.problems), (0, ""), "{tool}");

        let toolkit = site.toolkit().await;
        assert_eq!(state(&toolkit), SourceState::Idle);
        assert_has(text(&toolkit, tool, arguments).await, &["work.txt"]);
        wait_until(async || state(&toolkit) == SourceState::Idle).await;
    }
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn the_filesystem_server_cannot_write_outside_its_folder_or_read_a_denied_path() {
    let site = Site::new();
    site.write("work/note", "a note");
    let read = json!({ "path": site.write("private/key", "a key") });
    let write = |name| json!({ "path": site.join(name), "content": "new" });
    let rules = json!({ "filesystem": { "allowWrite": ["work"], "denyRead": ["private"] } });
    configure(
        &site,
        sandboxed(filesystem(&site, "FILESYSTEM"), rules),
        json!({}),
    );

    assert_eq!(
        call(&site, "up_write_file", write("work/new")).await.status,
        0
    );
    assert_has(
        call(&site, "up_write_file", write("new")).await.stdout,
        &["EROFS"],
    );
    assert_has(
        call(&site, "up_read_text_file", read.clone()).await.stdout,
        &["ENOENT"],
    );
    assert_eq!([site.read("work/new"), site.read("new")], ["new", ""]);

    // It is the sandbox that has refused, and not the server.
    configure(&site, filesystem(&site, "FILESYSTEM"), json!({}));
    assert_eq!(call(&site, "up_write_file", write("new")).await.status, 0);
    assert_has(
        call(&site, "up_read_text_file", read).await.stdout,
        &["a key"],
    );
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn the_git_server_changes_only_the_repository_that_it_may_write() {
    let site = Site::new();
    let rules = json!({ "filesystem": { "allowWrite": ["work"] } });
    let add =
        |name| json!({ "repo_path": repository(&site, name), "files": [format!("{name}.txt")] });
    let (work, other) = (add("work"), add("other"));
    configure(&site, sandboxed(git(), rules), json!({}));

    assert_eq!(call(&site, "up_git_add", work).await.status, 0);
    assert_eq!(call(&site, "up_git_add", other).await.status, 1);

    assert!(site.join("work/.git/index").exists() && !site.join("other/.git/index").exists());
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn the_everything_server_cannot_open_a_connection() {
    let site = Site::new();
    let (url, requests) = counting_server().await;
    let fetch = async |entry| {
        configure(&site, entry, json!({}));
        call(&site, "up_gzip-file-as-resource", json!({ "data": url })).await
    };

    assert_has(
        fetch(sandboxed(everything(), json!({}))).await.stdout,
        &["fetch failed"],
    );
    assert_eq!(requests.load(Ordering::SeqCst), 0);

    assert_eq!(fetch(everything()).await.status, 0);
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn the_everything_server_prints_neither_its_secret_nor_what_it_does_not_inherit() {
    let site = Site::new();
    let entry = json!({ "env": { "API_KEY": "${OWN}" }, "inheritEnv": false });
    configure(&site, with(everything(), entry), json!({}));
    let variables = [("OWN", "own-value"), ("OTHER", "other-value")];

    let env = run(site.program(&["call", "up_get-env"]).envs(variables), "")
        .await
        .json();

    assert_eq!(
        (&env["API_KEY"], &env["OTHER"]),
        (&json!("***"), &Value::Null)
    );
}

#[tokio::test]
#[ignore = "needs what tests/interop/confinement installs"]
async fn the_repository_that_is_preset_cannot_be_changed_by_any_consumer() {
    let site = Site::new();
    let (work, other) = (repository(&site, "work"), repository(&site, "other"));
    let status = json!({ "name": "status", "preset": { "repo_path": work } });
    configure(
        &site,
        git(),
        json!({ "overrides": { "up_git_status": status } }),
    );

    for result in through_every_consumer(|| site.builder(), "status", json!({})).await {
        assert_has(result, &["work.txt"]);
    }
    for result in
        through_every_consumer(|| site.builder(), "status", json!({ "repo_path": other })).await
    {
        assert_has(result, &["unknown argument `repo_path`"]);
    }
}
