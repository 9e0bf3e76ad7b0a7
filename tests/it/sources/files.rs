//! The built-in tools for files.

use std::fs::read_to_string;

use tempfile::TempDir;
use toolnexus::{Builtins, Toolkit, Value, json};

use super::{done, failed};
use crate::support::{assert_has, write};

/// The root is the folder `root` in it.
pub(super) async fn workspace(files: &[(&str, &str)]) -> (TempDir, Toolkit) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("root")).unwrap();
    for (path, text) in files {
        write(&folder.path().join("root"), path, text);
    }
    let toolkit = Toolkit::builder()
        .builtins(Builtins::new(folder.path().join("root")))
        .build()
        .await
        .unwrap();
    (folder, toolkit)
}

fn patch(body: &str) -> Value {
    json!({ "patchText": format!("*** Begin Patch\n{body}\n*** End Patch\n") })
}

#[tokio::test]
async fn reading_gives_lines_and_says_what_it_cannot() {
    let long = "x\n".repeat(2001);
    let (_folder, toolkit) = workspace(&[
        ("a", "\u{feff}1\n2\n3"),
        ("long", &long),
        ("bin", "a\0"),
        ("p.png", "png"),
        ("d/e", ""),
    ])
    .await;
    for (arguments, expected) in [
        (json!({ "path": "a" }), "1\n2\n3"),
        (
            json!({ "path": "./d/../a", "offset": 2, "limit": 1 }),
            "2\n",
        ),
        (json!({ "path": "p.png" }), "[image: image/png]"),
    ] {
        assert_eq!(done(&toolkit, "read", arguments).await, expected);
    }
    assert!(
        done(&toolkit, "read", json!({ "path": "long" }))
            .await
            .ends_with("x\n[There is more: read on with the offset 2001.]")
    );
    for (path, offset, cause) in [
        ("none", 1, "no such file"),
        ("d", 1, "it is a folder"),
        ("bin", 1, "not text"),
        ("a", 4, "only 3 lines"),
    ] {
        assert_has(
            failed(&toolkit, "read", json!({ "path": path, "offset": offset })).await,
            &[cause],
        );
    }
}

#[tokio::test]
async fn changes_keep_line_ends_the_byte_order_mark_and_permissions() {
    let (folder, toolkit) = workspace(&[
        ("dos", "\u{feff}a\r\nb\r\nb\r\n"),
        ("mixed", "a\r\nb\nc\nd"),
    ])
    .await;
    let (dos, read) = (folder.path().join("root/dos"), |name| {
        read_to_string(folder.path().join("root").join(name)).unwrap()
    });
    #[cfg(unix)]
    std::fs::set_permissions(&dos, std::os::unix::fs::PermissionsExt::from_mode(0o750)).unwrap();
    let permissions = dos.metadata().unwrap().permissions();
    let edit = |old, new, all| json!({ "path": "dos", "oldString": old, "newString": new, "replaceAll": all });
    for (old, cause) in [("b", "2 times"), ("z", "is not in it"), ("", "is empty")] {
        assert_has(
            failed(&toolkit, "edit", edit(old, "", false)).await,
            &[cause],
        );
    }
    for (tool, arguments, expected) in [
        (
            "edit",
            edit("a\nb", "x\ny\nb", false),
            "x\r\ny\r\nb\r\nb\r\n",
        ),
        ("edit", edit("b", "c", true), "x\r\ny\r\nc\r\nc\r\n"),
        (
            "apply_patch",
            patch("*** Update File: dos\n x\n-y\n+z"),
            "x\r\nz\r\nc\r\nc\r\n",
        ),
        (
            "write",
            json!({ "path": "dos", "content": "1\n2\n" }),
            "1\r\n2\r\n",
        ),
    ] {
        done(&toolkit, tool, arguments).await;
        assert_eq!(
            (read("dos"), dos.metadata().unwrap().permissions()),
            (format!("\u{feff}{expected}"), permissions.clone())
        );
    }
    done(
        &toolkit,
        "apply_patch",
        patch("*** Update File: mixed\n a\n-b\n+B\n@@\n-d\n+D\n*** End of File"),
    )
    .await;
    done(
        &toolkit,
        "write",
        json!({ "path": "new/file", "content": "a\r\nb\n" }),
    )
    .await;
    assert_eq!(
        [
            read("mixed"),
            read("new/file"),
            done(&toolkit, "glob", json!({ "pattern": "*" })).await
        ],
        ["a\r\nB\nc\nD", "a\r\nb\n", "dos\nmixed\nnew/file"]
    );
}

#[tokio::test]
async fn a_patch_changes_all_its_files_or_none() {
    let (_folder, toolkit) = workspace(&[
        ("a", "fn one\nx\nfn two\nx\n"),
        ("gone", "bye\n"),
        ("kept", "k\n"),
    ])
    .await;
    let all = async || {
        done(&toolkit, "grep", json!({ "pattern": "" }))
            .await
            .replace('\n', " ")
    };
    let (before, good) = (
        all().await,
        "*** Add File: d/new\n+hi\n*** Delete File: gone\n*** Update File: a\n*** Move to: b\n@@ fn two\n-x\n+y",
    );
    for (bad, cause) in [
        ("*** Update File: kept\n-other", "these lines are not in it"),
        ("*** Update File: gone\n-bye", "no such file"),
        ("*** Add File: kept\n+x", "exists already"),
        ("*** Update File: kept\n*** Move to: b", "exists already"),
        ("*** Add File: ../out\n+x", "not inside the root"),
        ("what is this", "line 10, `what is this`, fits nowhere"),
        // Only the writing can fail here, once `d` has become a folder.
        ("*** Add File: d\n+x", "`d`"),
    ] {
        assert_has(
            failed(&toolkit, "apply_patch", patch(&format!("{good}\n{bad}"))).await,
            &[cause],
        );
        assert_eq!(all().await, before);
    }
    assert_has(
        failed(&toolkit, "apply_patch", json!({ "patchText": good })).await,
        &["must start with"],
    );
    assert_eq!(
        done(&toolkit, "apply_patch", patch(good)).await,
        "Added d/new\nDeleted gone\nUpdated b"
    );
    assert_eq!(
        all().await,
        "b:1:fn one b:2:x b:3:fn two b:4:y d/new:1:hi kept:1:k"
    );
}

#[tokio::test]
async fn searches_are_narrowed_bounded_and_skip_what_git_ignores() {
    let files = [
        (".gitignore", "target"),
        ("target/a.rs", "fn"),
        (".git/a.rs", "fn"),
        ("src/a.rs", "fn a\n\nfn b"),
        ("src/in/b.rs", "fn c"),
        ("c.md", "fn"),
    ];
    let (_folder, toolkit) = workspace(&files).await;
    for (tool, arguments, expected) in [
        (
            "glob",
            json!({ "pattern": "*.rs" }),
            "src/a.rs\nsrc/in/b.rs",
        ),
        ("glob", json!({ "pattern": "src/*.rs" }), "src/a.rs"),
        (
            "glob",
            json!({ "pattern": "**/*.rs", "path": "src/in" }),
            "src/in/b.rs",
        ),
        (
            "grep",
            json!({ "pattern": "^fn [bc]", "include": "*.rs" }),
            "src/a.rs:3:fn b\nsrc/in/b.rs:1:fn c",
        ),
        (
            "grep",
            json!({ "pattern": "fn", "path": "src/a.rs", "limit": 1 }),
            "src/a.rs:1:fn a\n[There are more: narrow the search, or raise `limit`.]",
        ),
        ("grep", json!({ "pattern": "none" }), "Nothing matches."),
    ] {
        assert_eq!(done(&toolkit, tool, arguments).await, expected);
    }
    for tool in ["grep", "glob"] {
        assert_has(
            failed(&toolkit, tool, json!({ "pattern": "[" })).await,
            &["InvalidArguments: argument `pattern`"],
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn no_path_and_no_symlink_leads_out_of_the_root() {
    let (folder, toolkit) = workspace(&[("inside", "fine")]).await;
    let secret = write(folder.path(), "root-too/secret", "private");
    for (link, target) in [
        ("file", "../root-too/secret"),
        ("folder", "../root-too"),
        ("dangling", "../root-too/new"),
        ("near", "inside"),
    ] {
        std::os::unix::fs::symlink(target, folder.path().join("root").join(link)).unwrap();
    }
    for path in [
        "../root-too/secret",
        secret.to_str().unwrap(),
        "file",
        "folder/secret",
        "folder/new/deep",
        "dangling",
        "new/../../root-too/secret",
    ] {
        for (tool, arguments) in [
            ("read", json!({ "path": path })),
            ("write", json!({ "path": path, "content": "x" })),
            (
                "edit",
                json!({ "path": path, "oldString": "private", "newString": "x" }),
            ),
            ("grep", json!({ "pattern": "", "path": path })),
            ("glob", json!({ "pattern": "*", "path": path })),
            (
                "apply_patch",
                patch(&format!("*** Update File: inside\n*** Move to: {path}")),
            ),
        ] {
            assert_has(
                failed(&toolkit, tool, arguments).await,
                &["is not inside the root folder"],
            );
        }
    }
    assert_eq!(
        [
            done(&toolkit, "grep", json!({ "pattern": "" })).await,
            done(&toolkit, "read", json!({ "path": "near" })).await
        ],
        ["inside:1:fine", "fine"]
    );
    assert_eq!(
        (
            read_to_string(&secret).unwrap(),
            secret.parent().unwrap().read_dir().unwrap().count()
        ),
        ("private".into(), 1)
    );
}

#[tokio::test]
async fn the_programs_own_config_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let config = write(
        folder.path(),
        "mcp.json",
        json!({ "builtins": true, "toolnexus": { "builtins": { "root": "." } } }).to_string(),
    );
    let toolkit = Toolkit::builder().config(&config).build().await.unwrap();
    for (name, arguments) in [
        ("read", json!({ "path": "./mcp.json" })),
        ("write", json!({ "path": "mcp.json", "content": "{}" })),
        ("apply_patch", patch("*** Delete File: mcp.json")),
    ] {
        assert_has(failed(&toolkit, name, arguments).await, &["own config"]);
    }
    assert_eq!(
        done(&toolkit, "grep", json!({ "pattern": "root" })).await,
        "Nothing matches."
    );

    let in_code = || Toolkit::builder().builtins(Builtins::new(folder.path()));
    assert_has(
        in_code().config(&config).build().await.unwrap_err(),
        &["keep one"],
    );
    assert!(
        in_code()
            .config(json!({ "builtins": false }))
            .build()
            .await
            .unwrap()
            .tools()
            .is_empty()
    );
}

#[tokio::test]
async fn a_search_below_the_root_obeys_its_ignore_file_and_names_what_it_cannot_read() {
    let (folder, toolkit) = workspace(&[
        (".gitignore", "built/"),
        ("web/a.js", ""),
        ("web/built/b.js", ""),
        ("c.js", ""),
    ])
    .await;
    for (path, found) in [("web", "web/a.js"), ("web/built", "web/built/b.js")] {
        assert_eq!(
            done(&toolkit, "glob", json!({ "pattern": "*.js", "path": path })).await,
            found
        );
    }
    std::fs::File::create(folder.path().join("root/huge.log"))
        .unwrap()
        .set_len(17 << 20)
        .unwrap();
    assert_has(
        done(&toolkit, "grep", json!({ "pattern": "x" })).await,
        &["Not searched", "huge.log", "16 MiB"],
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_patch_never_deletes_what_a_symlink_leads_to() {
    let (folder, toolkit) = workspace(&[("real", "a\n")]).await;
    std::os::unix::fs::symlink("real", folder.path().join("root/link")).unwrap();
    for body in [
        "*** Delete File: link",
        "*** Update File: link\n*** Move to: other",
    ] {
        assert_has(
            failed(&toolkit, "apply_patch", patch(body)).await,
            &["symlink"],
        );
    }
    assert_eq!(
        done(&toolkit, "read", json!({ "path": "link" })).await,
        "a\n"
    );
}
