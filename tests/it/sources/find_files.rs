//! The built-in tools `glob` and `grep`.

use toolnexus::{Value, json};

use super::helpers::Workspace;
use crate::support::{assert_has, write};

/// Calls `tool` in a git repository that ignores its folder `target`.
async fn search_repository(tool: &str, arguments: Value) -> String {
    let files = [
        (".gitignore", "target"),
        ("target/a.rs", "fn"),
        (".git/a.rs", "fn"),
        ("src/a.rs", "fn a\n\nfn b"),
        ("src/in/b.rs", "fn c"),
        ("c.md", "fn"),
    ];
    let workspace = Workspace::new(&files).await;
    workspace.output_of(tool, arguments).await
}

#[tokio::test]
async fn glob_finds_a_name_at_any_depth_except_in_what_git_ignores() {
    let found = search_repository("glob", json!({ "pattern": "*.rs" })).await;

    assert_eq!(found, "src/a.rs\nsrc/in/b.rs");
}

#[tokio::test]
async fn glob_is_narrowed_by_a_folder_in_its_pattern_or_by_a_path() {
    let by_pattern = json!({ "pattern": "src/*.rs" });
    assert_eq!(search_repository("glob", by_pattern).await, "src/a.rs");

    let by_path = json!({ "pattern": "**/*.rs", "path": "src/in" });
    assert_eq!(search_repository("glob", by_path).await, "src/in/b.rs");
}

#[tokio::test]
async fn grep_gives_each_matching_line_with_its_file_and_number() {
    let arguments = json!({ "pattern": "^fn [bc]", "include": "*.rs" });

    let found = search_repository("grep", arguments).await;

    assert_eq!(found, "src/a.rs:3:fn b\nsrc/in/b.rs:1:fn c");
}

#[tokio::test]
async fn grep_stops_at_its_limit_and_says_that_there_is_more() {
    let arguments = json!({ "pattern": "fn", "path": "src/a.rs", "limit": 1 });

    let found = search_repository("grep", arguments).await;

    assert_eq!(
        found,
        "src/a.rs:1:fn a\n[There are more: narrow the search, or raise `limit`.]"
    );
}

#[tokio::test]
async fn grep_says_when_nothing_matches() {
    let found = search_repository("grep", json!({ "pattern": "none" })).await;

    assert_eq!(found, "Nothing matches.");
}

#[tokio::test]
async fn a_malformed_pattern_is_an_invalid_argument() {
    let workspace = Workspace::new(&[]).await;
    for tool in ["grep", "glob"] {
        let error = workspace.error_of(tool, json!({ "pattern": "[" })).await;

        assert_has(error, &["InvalidArguments: argument `pattern`"]);
    }
}

#[tokio::test]
async fn a_search_in_a_subfolder_skips_an_ignored_folder_unless_it_starts_there() {
    let files = [
        (".gitignore", "built/"),
        ("web/a.js", ""),
        ("web/built/b.js", ""),
        ("c.js", ""),
    ];
    let workspace = Workspace::new(&files).await;
    for (path, expected) in [("web", "web/a.js"), ("web/built", "web/built/b.js")] {
        let arguments = json!({ "pattern": "*.js", "path": path });

        let found = workspace.output_of("glob", arguments).await;

        assert_eq!(found, expected);
    }
}

#[tokio::test]
async fn grep_names_a_file_that_is_too_large_to_search() {
    let workspace = Workspace::new(&[]).await;
    let file = std::fs::File::create(workspace.path("huge.log")).unwrap();
    file.set_len(17 * 1024 * 1024).unwrap();

    let found = workspace.output_of("grep", json!({ "pattern": "x" })).await;

    assert_has(found, &["Not searched", "huge.log", "16 MiB"]);
}

#[tokio::test]
async fn grep_and_glob_give_100_results_by_default() {
    let names: Vec<_> = (0..101).map(|number| format!("{number}.txt")).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), "text")).collect();
    let workspace = Workspace::new(&files).await;

    for (tool, pattern) in [("grep", "text"), ("glob", "*.txt")] {
        let found = workspace
            .output_of(tool, json!({ "pattern": pattern }))
            .await;

        assert_eq!(found.matches(".txt").count(), 100, "{tool}");
    }
}

#[tokio::test]
async fn grep_skips_what_git_ignores() {
    let found = search_repository("grep", json!({ "pattern": "^fn$" })).await;

    assert_eq!(found, "c.md:1:fn");
}

#[tokio::test]
async fn a_gitignore_above_the_root_hides_nothing() {
    let workspace = Workspace::new(&[("a.log", "")]).await;
    write(workspace.parent.path(), ".gitignore", "*.log");

    let found = workspace.output_of("glob", json!({ "pattern": "*" })).await;

    assert_eq!(found, "a.log");
}

#[tokio::test]
async fn glob_stops_at_its_limit() {
    let found = search_repository("glob", json!({ "pattern": "*.rs", "limit": 1 })).await;

    assert!(found.starts_with("src/a.rs\n[There are more"), "{found}");
}

#[cfg(unix)]
#[tokio::test]
async fn glob_skips_symlinks() {
    let workspace = Workspace::new(&[("d/a", "")]).await;
    for (target, link) in [("d", "to-folder"), ("d/a", "to-file")] {
        std::os::unix::fs::symlink(target, workspace.path(link)).unwrap();
    }

    let found = workspace.output_of("glob", json!({ "pattern": "*" })).await;

    assert_eq!(found, "d/a");
}
