//! The built-in tools `read`, `write` and `edit`, and what a change preserves of a file.

use toolnexus::{Value, json};

use super::helpers::{Workspace, patch};
use crate::support::assert_has;

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[tokio::test]
async fn read_gives_the_text_without_its_byte_order_mark() {
    let text = format!("{BYTE_ORDER_MARK}1\n2\n3");
    let workspace = Workspace::new(&[("a", &text)]).await;

    let output = workspace.output_of("read", json!({ "path": "a" })).await;

    assert_eq!(output, "1\n2\n3");
}

#[tokio::test]
async fn read_gives_a_range_of_lines() {
    let workspace = Workspace::new(&[("a", "1\n2\n3")]).await;

    let arguments = json!({ "path": "a", "offset": 2, "limit": 1 });
    let output = workspace.output_of("read", arguments).await;

    assert_eq!(output, "2\n");
}

#[tokio::test]
async fn a_path_may_have_dots_while_it_stays_in_the_root() {
    let workspace = Workspace::new(&[("a", "found"), ("d/e", "")]).await;

    let arguments = json!({ "path": "./d/../a" });
    let output = workspace.output_of("read", arguments).await;

    assert_eq!(output, "found");
}

#[tokio::test]
async fn read_gives_an_image_as_an_image() {
    let workspace = Workspace::new(&[("p.png", "png")]).await;

    let arguments = json!({ "path": "p.png" });
    let output = workspace.output_of("read", arguments).await;

    assert_eq!(output, "[image: image/png]");
}

#[tokio::test]
async fn read_stops_after_2000_lines_and_says_how_to_go_on() {
    let workspace = Workspace::new(&[("long", &"x\n".repeat(2001))]).await;

    let output = workspace.output_of("read", json!({ "path": "long" })).await;

    assert!(output.ends_with("x\n[There is more: read on with the offset 2001.]"));
}

#[tokio::test]
async fn read_says_why_it_cannot_read() {
    let workspace = Workspace::new(&[("a", "1\n2\n3"), ("binary", "a\0"), ("d/e", "")]).await;
    for (path, offset, cause) in [
        ("missing", 1, "no such file"),
        ("d", 1, "it is a folder"),
        ("binary", 1, "not text"),
        ("a", 4, "only 3 lines"),
    ] {
        let arguments = json!({ "path": path, "offset": offset });

        let error = workspace.error_of("read", arguments).await;

        assert_has(error, &[cause]);
    }
}

#[tokio::test]
async fn write_creates_a_file_and_its_folder_with_the_exact_content() {
    let workspace = Workspace::new(&[]).await;

    let arguments = json!({ "path": "new/file", "content": "a\r\nb\n" });
    workspace.output_of("write", arguments).await;

    assert_eq!(workspace.text_on_disk("new/file"), "a\r\nb\n");
    assert_only_file(&workspace, "new/file").await;
}

#[tokio::test]
async fn edit_needs_exactly_one_match_and_changes_nothing_otherwise() {
    let text = format!("{BYTE_ORDER_MARK}a\r\nb\r\nb\r\n");
    let workspace = Workspace::new(&[("dos", &text)]).await;
    for (old, cause) in [("b", "2 times"), ("z", "is not in it"), ("", "is empty")] {
        let arguments = json!({
            "path": "dos",
            "oldString": old,
            "newString": "",
            "replaceAll": false,
        });

        let error = workspace.error_of("edit", arguments).await;

        assert_has(error, &[cause]);
        assert_eq!(workspace.text_on_disk("dos"), text);
    }
}

/// Checks that a change has left no temporary file beside `file`.
async fn assert_only_file(workspace: &Workspace, file: &str) {
    let files = workspace.output_of("glob", json!({ "pattern": "*" })).await;
    assert_eq!(files, file);
}

/// Calls `tool` on the file `dos`, which has the lines `a`, `b` and `b`, each ended by CRLF. Checks
/// that the file keeps its byte order mark and its permissions, and returns the rest of its text.
async fn change_dos_file(tool: &str, arguments: Value) -> String {
    let text = format!("{BYTE_ORDER_MARK}a\r\nb\r\nb\r\n");
    let workspace = Workspace::new(&[("dos", &text)]).await;
    let path = workspace.path("dos");
    #[cfg(unix)]
    std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o750)).unwrap();
    let permissions = path.metadata().unwrap().permissions();

    workspace.output_of(tool, arguments).await;

    assert_eq!(path.metadata().unwrap().permissions(), permissions);
    assert_only_file(&workspace, "dos").await;
    let changed = workspace.text_on_disk("dos");
    let rest = changed.strip_prefix(BYTE_ORDER_MARK);
    rest.expect("the byte order mark is kept").to_owned()
}

#[tokio::test]
async fn edit_keeps_the_format_of_a_file() {
    let arguments = json!({
        "path": "dos",
        "oldString": "a\nb",
        "newString": "x\ny\nb",
        "replaceAll": false,
    });

    let text = change_dos_file("edit", arguments).await;

    assert_eq!(text, "x\r\ny\r\nb\r\nb\r\n");
}

#[tokio::test]
async fn edit_with_replace_all_replaces_each_match() {
    let arguments = json!({
        "path": "dos",
        "oldString": "b",
        "newString": "c",
        "replaceAll": true,
    });

    let text = change_dos_file("edit", arguments).await;

    assert_eq!(text, "a\r\nc\r\nc\r\n");
}

#[tokio::test]
async fn write_keeps_the_format_of_the_file_that_it_replaces() {
    let arguments = json!({ "path": "dos", "content": "1\n2\n" });

    let text = change_dos_file("write", arguments).await;

    assert_eq!(text, "1\r\n2\r\n");
}

#[tokio::test]
async fn a_patch_keeps_the_format_of_a_file() {
    let arguments = patch(&["*** Update File: dos", " a", "-b", "+z"]);

    let text = change_dos_file("apply_patch", arguments).await;

    assert_eq!(text, "a\r\nz\r\nb\r\n");
}

#[tokio::test]
async fn a_patch_keeps_mixed_line_endings_and_adds_no_final_one() {
    let workspace = Workspace::new(&[("mixed", "a\r\nb\nc\nd")]).await;
    let arguments = patch(&[
        "*** Update File: mixed",
        " a",
        "-b",
        "+B",
        "@@",
        "-d",
        "+D",
        "*** End of File",
    ]);

    workspace.output_of("apply_patch", arguments).await;

    assert_eq!(workspace.text_on_disk("mixed"), "a\r\nB\nc\nD");
    assert_only_file(&workspace, "mixed").await;
}

#[tokio::test]
async fn read_stops_once_it_has_1_mib() {
    let line_of_4_kib = "x".repeat(4095) + "\n";
    let workspace = Workspace::new(&[("wide", &line_of_4_kib.repeat(300))]).await;

    let output = workspace.output_of("read", json!({ "path": "wide" })).await;

    assert!(output.ends_with("[There is more: read on with the offset 257.]"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_reader_of_a_file_never_sees_a_part_of_a_change() {
    let workspace = Workspace::new(&[("a", "one")]).await;

    for (tool, arguments, before) in [
        ("write", json!({ "path": "a", "content": "two" }), "one"),
        (
            "edit",
            json!({ "path": "a", "oldString": "two", "newString": "3" }),
            "two",
        ),
    ] {
        let opened = std::fs::File::open(workspace.path("a")).unwrap();

        workspace.output_of(tool, arguments).await;

        assert_eq!(std::io::read_to_string(opened).unwrap(), before);
    }
}

#[tokio::test]
async fn a_limit_lets_read_give_more_than_2000_lines() {
    let workspace = Workspace::new(&[("long", &"x\n".repeat(3000))]).await;

    let output = workspace
        .output_of("read", json!({ "path": "long", "limit": 2500 }))
        .await;

    assert_eq!(output.lines().count(), 2500);
}
