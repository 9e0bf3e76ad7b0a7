//! What the built-in file tools may not touch: anything outside their root, and the files that the
//! program itself relies on.

use toolnexus::{Toolkit, json};

use super::helpers::{error_of, output_of, patch};
use crate::support::{MOCK, assert_has, closed_port, program, run, write};

#[tokio::test]
async fn the_programs_own_config_can_be_neither_read_nor_changed() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "builtins": true, "toolnexus": { "builtins": { "root": "." } } });
    let config_file = write(folder.path(), "mcp.json", config.to_string());
    let builder = Toolkit::builder().config(&config_file);
    let toolkit = builder.build().await.unwrap();

    for (tool, arguments) in [
        ("read", json!({ "path": "./mcp.json" })),
        ("write", json!({ "path": "mcp.json", "content": "{}" })),
        (
            "edit",
            json!({ "path": "mcp.json", "oldString": "root", "newString": "x" }),
        ),
        ("apply_patch", patch(&["*** Delete File: mcp.json"])),
    ] {
        assert_has(error_of(&toolkit, tool, arguments).await, &["own config"]);
    }

    let found = output_of(&toolkit, "grep", json!({ "pattern": "root" })).await;
    assert_eq!(found, "Nothing matches.");
}

/// Checks that the file tools can neither read nor write `path`, and find `s3cret` nowhere.
async fn assert_is_protected(toolkit: &Toolkit, path: &str) {
    for (tool, arguments) in [
        ("read", json!({ "path": path })),
        (
            "write",
            json!({ "path": path, "content": "NODE_OPTIONS=x" }),
        ),
    ] {
        assert_has(error_of(toolkit, tool, arguments).await, &["own config"]);
    }
    let found = output_of(toolkit, "grep", json!({ "pattern": "s3cret" })).await;
    assert_eq!(found, "Nothing matches.");
}

#[tokio::test]
async fn the_files_that_a_config_names_are_protected_even_before_they_are_read_or_exist() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "server.env", "KEY=s3cret");
    write(folder.path(), "key", "s3cret");
    let config = json!({
        "builtins": true,
        "mcpServers": {
            "up": { "command": [MOCK], "envFile": "server.env" },
            "later": { "command": [MOCK], "envFile": "new/later.env" },
        },
        "toolnexus": {
            "builtins": { "root": "." },
            "store": "sqlite:tasks.db",
            "llm": { "baseUrl": closed_port(), "model": "m", "apiKey": "{file:key}" },
        },
    });
    let config_file = write(folder.path(), "mcp.json", config.to_string());
    let toolkit = Toolkit::builder()
        .config(&config_file)
        .build()
        .await
        .unwrap();

    for path in ["server.env", "new/later.env", "key", "tasks.db"] {
        assert_is_protected(&toolkit, path).await;
    }
    output_of(
        &toolkit,
        "write",
        json!({ "path": "new/other", "content": "" }),
    )
    .await;
}

#[tokio::test]
async fn an_env_file_that_a_reload_brings_and_the_store_are_protected() {
    let folder = tempfile::tempdir().unwrap();
    let mut config = json!({ "builtins": true, "toolnexus": { "builtins": { "root": "." } } });
    let config_file = write(folder.path(), "mcp.json", config.to_string());
    let toolkit = Toolkit::builder()
        .config(&config_file)
        .build()
        .await
        .unwrap();
    let store = format!("file:{}", folder.path().display());
    let _store = toolnexus::SqlStore::open(&store).await.unwrap();

    write(folder.path(), "server.env", "KEY=s3cret");
    config["mcpServers"] = json!({ "up": { "command": [MOCK], "envFile": "server.env" } });
    write(folder.path(), "mcp.json", config.to_string());
    toolkit.reload().unwrap();

    for path in ["server.env", "toolnexus.db", "toolnexus.db-wal"] {
        assert_is_protected(&toolkit, path).await;
    }
}

#[tokio::test]
async fn the_tokens_of_logins_are_protected() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "builtins": true, "mcpServers": { "up": { "url": closed_port() } } });
    write(folder.path(), "mcp.json", config.to_string());
    // The program has this folder as its `XDG_STATE_HOME`.
    write(folder.path(), "toolnexus/oauth/ann.json", "s3cret");
    let arguments = json!({ "path": "toolnexus/oauth/ann.json" }).to_string();

    let ended = run(
        &mut program(folder.path(), &["call", "read", "--args", &arguments]),
        "",
    )
    .await;

    assert_has(ended.stdout, &["own config"]);
}

#[cfg(unix)]
mod symlinks {
    use std::os::unix::fs::symlink;

    use toolnexus::{Value, json};

    use crate::sources::helpers::{Workspace, patch};
    use crate::support::{assert_has, write};

    /// Returns a workspace with the file `inside`, a symlink to it, and three symlinks to the
    /// folder `root-too`. That folder is beside the root, and its name starts with the root's, so a
    /// check that compared paths as text would let it through.
    async fn workspace_with_symlinks() -> Workspace {
        let workspace = Workspace::new(&[("inside", "fine")]).await;
        write(workspace.parent.path(), "root-too/secret", "private");
        symlink("inside", workspace.path("link-to-inside")).unwrap();
        symlink("../root-too/secret", workspace.path("link-to-file")).unwrap();
        symlink("../root-too", workspace.path("link-to-folder")).unwrap();
        symlink("../root-too/new", workspace.path("dangling-link")).unwrap();
        workspace
    }

    /// Returns the name of each file tool, with arguments that point it at `path`.
    fn calls_on(path: &str) -> [(&'static str, Value); 6] {
        let edit = json!({ "path": path, "oldString": "private", "newString": "x" });
        let move_there = patch(&["*** Update File: inside", &format!("*** Move to: {path}")]);
        [
            ("read", json!({ "path": path })),
            ("write", json!({ "path": path, "content": "x" })),
            ("edit", edit),
            ("grep", json!({ "pattern": "", "path": path })),
            ("glob", json!({ "pattern": "*", "path": path })),
            ("apply_patch", move_there),
        ]
    }

    #[tokio::test]
    async fn no_path_and_no_symlink_leads_out_of_the_root() {
        let workspace = workspace_with_symlinks().await;
        let outside = workspace.parent.path().join("root-too");
        let secret = outside.join("secret");

        for path in [
            "../root-too/secret",
            secret.to_str().unwrap(),
            "link-to-file",
            "link-to-folder/secret",
            "link-to-folder/new/deep",
            "dangling-link",
            "new/../../root-too/secret",
        ] {
            for (tool, arguments) in calls_on(path) {
                let error = workspace.error_of(tool, arguments).await;
                assert_has(error, &["is not inside the root folder"]);
            }
        }

        assert_eq!(std::fs::read_to_string(&secret).unwrap(), "private");
        assert_eq!(outside.read_dir().unwrap().count(), 1);
        // A search of the whole root finds its one file unchanged, and follows no symlink.
        let found = workspace.output_of("grep", json!({ "pattern": "" })).await;
        assert_eq!(found, "inside:1:fine");
    }

    #[tokio::test]
    async fn a_symlink_that_stays_in_the_root_can_be_read() {
        let workspace = workspace_with_symlinks().await;

        let arguments = json!({ "path": "link-to-inside" });
        let text = workspace.output_of("read", arguments).await;

        assert_eq!(text, "fine");
    }
}
