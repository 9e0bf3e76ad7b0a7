//! The built-in tool `apply_patch`, which changes all the files of a patch or none.

use toolnexus::json;

use super::helpers::{Workspace, patch};
use crate::support::assert_has;

/// Adds `d/new`, deletes `gone`, and moves `a` to `b` with a change to its second `x`.
const VALID_CHANGES: &[&str] = &[
    "*** Add File: d/new",
    "+hi",
    "*** Delete File: gone",
    "*** Update File: a",
    "*** Move to: b",
    "@@ fn two",
    "-x",
    "+y",
];

async fn workspace_with_three_files() -> Workspace {
    let files = [
        ("a", "fn one\nx\nfn two\nx\n"),
        ("gone", "bye\n"),
        ("kept", "k\n"),
    ];
    Workspace::new(&files).await
}

/// Returns each line of each file as `path:number:text`.
async fn all_lines(workspace: &Workspace) -> Vec<String> {
    let output = workspace.output_of("grep", json!({ "pattern": "" })).await;
    output.lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn one_patch_adds_deletes_moves_and_updates_files() {
    let workspace = workspace_with_three_files().await;

    let arguments = patch(VALID_CHANGES);
    let output = workspace.output_of("apply_patch", arguments).await;

    assert_eq!(output, "Added d/new\nDeleted gone\nUpdated b");
    assert_eq!(
        all_lines(&workspace).await,
        [
            "b:1:fn one",
            "b:2:x",
            "b:3:fn two",
            "b:4:y",
            "d/new:1:hi",
            "kept:1:k"
        ]
    );
}

#[tokio::test]
async fn a_patch_whose_last_change_fails_changes_no_file() {
    let workspace = workspace_with_three_files().await;
    let before = all_lines(&workspace).await;
    for (last_change, cause) in [
        ("*** Update File: kept\n-other", "these lines are not in it"),
        ("*** Update File: gone\n-bye", "no such file"),
        ("*** Add File: kept\n+x", "exists already"),
        ("*** Update File: kept\n*** Move to: b", "exists already"),
        ("*** Add File: ../out\n+x", "not inside the root"),
        ("what is this", "line 10, `what is this`, fits nowhere"),
        // This passes every check, and fails only on the disk, once `d/new` has made `d` a folder.
        ("*** Add File: d\n+x", "`d`"),
    ] {
        let mut lines = VALID_CHANGES.to_vec();
        lines.push(last_change);

        let error = workspace.error_of("apply_patch", patch(&lines)).await;

        assert_has(error, &[cause]);
        assert_eq!(all_lines(&workspace).await, before, "{last_change}");
    }

    // The failures have left nothing behind that is in the way of the valid changes.
    let arguments = patch(VALID_CHANGES);
    workspace.output_of("apply_patch", arguments).await;
}

#[tokio::test]
async fn a_patch_without_its_begin_marker_is_refused() {
    let workspace = workspace_with_three_files().await;

    let arguments = json!({ "patchText": VALID_CHANGES.join("\n") });
    let error = workspace.error_of("apply_patch", arguments).await;

    assert_has(error, &["must start with"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_patch_never_deletes_the_target_of_a_symlink() {
    let workspace = Workspace::new(&[("real", "a\n")]).await;
    std::os::unix::fs::symlink("real", workspace.path("link")).unwrap();
    let delete = patch(&["*** Delete File: link"]);
    let rename = patch(&["*** Update File: link", "*** Move to: other"]);

    for arguments in [delete, rename] {
        let error = workspace.error_of("apply_patch", arguments).await;
        assert_has(error, &["symlink"]);
    }

    let text = workspace.output_of("read", json!({ "path": "link" })).await;
    assert_eq!(text, "a\n");
}
