//! The encodings that configs, skills and OpenAPI documents are read in.

use toolnexus::{OpenApi, Skill, Toolkit, json};

use crate::support::{assert_has, write};

/// It has a letter that Windows-1252 shares with Latin-1, and a sign that it does not.
const DESCRIPTION: &str = "Café, 5 €";

/// One text as a file in each encoding that is read, with the name of that encoding.
fn readable(text: &str) -> [(&'static str, Vec<u8>); 5] {
    let marked = format!("\u{feff}{text}");
    let windows_1252 = text.chars().map(|c| if c == '€' { 0x80 } else { c as u8 });
    [
        ("UTF-8", text.into()),
        ("UTF-8 with a mark", marked.as_bytes().into()),
        ("UTF-16LE", utf_16(&marked, u16::to_le_bytes)),
        ("UTF-16BE", utf_16(&marked, u16::to_be_bytes)),
        ("Windows-1252", windows_1252.collect()),
    ]
}

/// One text as a file in each form that is refused, with the name of that form.
fn unreadable(text: &str) -> [(&'static str, Vec<u8>); 7] {
    let marked = format!("\u{feff}{text}");
    let mut cut_short = utf_16(&marked, u16::to_le_bytes);
    cut_short.pop();
    [
        ("UTF-32LE", utf_32(&marked, u32::to_le_bytes)),
        ("UTF-32BE", utf_32(&marked, u32::to_be_bytes)),
        ("UTF-32LE with no mark", utf_32(text, u32::to_le_bytes)),
        ("UTF-16LE with no mark", utf_16(text, u16::to_le_bytes)),
        ("UTF-16BE with no mark", utf_16(text, u16::to_be_bytes)),
        ("UTF-16 that is cut short", cut_short),
        ("damaged UTF-8", [marked.as_bytes(), &[0xff]].concat()),
    ]
}

fn utf_16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

fn utf_32(text: &str, to_bytes: fn(u32) -> [u8; 4]) -> Vec<u8> {
    text.chars().map(u32::from).flat_map(to_bytes).collect()
}

fn skill() -> String {
    format!("---\nname: order\ndescription: {DESCRIPTION}\n---\nOrder it.\n")
}

fn config() -> String {
    let tool = json!({ "description": DESCRIPTION, "url": "http://127.0.0.1:9/order" });
    json!({ "toolnexus": { "http": { "order": tool } } }).to_string()
}

fn openapi_document() -> String {
    let operation = json!({ "operationId": "order", "summary": DESCRIPTION });
    let document = json!({
        "openapi": "3.1.0",
        "servers": [{ "url": "http://127.0.0.1:9" }],
        "paths": { "/order": { "get": operation } },
    });
    document.to_string()
}

/// The description of the one tool of a config file.
async fn read_config(bytes: &[u8]) -> Result<String, toolnexus::Error> {
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "mcp.json", bytes);
    let toolkit = Toolkit::builder().config(file).build().await?;
    Ok(toolkit.tools()[0].spec().description().to_owned())
}

/// The description of the one tool of an OpenAPI document.
async fn read_openapi(bytes: &[u8]) -> Result<String, toolnexus::Error> {
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "api.json", bytes);
    let imported = OpenApi::new("shop", file.to_str().unwrap())
        .import()
        .await?;
    Ok(imported.tools[0].spec().description().to_owned())
}

#[test]
fn a_skill_is_the_same_in_each_encoding_that_is_read() {
    for (encoding, bytes) in readable(&skill()) {
        let skill = Skill::parse(bytes).expect(encoding);
        assert_eq!(skill.description(), DESCRIPTION, "{encoding}");
    }
}

#[tokio::test]
async fn a_config_is_the_same_in_each_encoding_that_is_read() {
    for (encoding, bytes) in readable(&config()) {
        let description = read_config(&bytes).await.expect(encoding);
        assert_eq!(description, DESCRIPTION, "{encoding}");
    }
}

#[tokio::test]
async fn an_openapi_document_is_the_same_in_each_encoding_that_is_read() {
    for (encoding, bytes) in readable(&openapi_document()) {
        let description = read_openapi(&bytes).await.expect(encoding);
        assert_eq!(description, DESCRIPTION, "{encoding}");
    }
}

#[test]
fn a_skill_in_any_other_form_is_to_be_saved_as_utf_8() {
    for (form, bytes) in unreadable(&skill()) {
        assert_has(Skill::parse(bytes).expect_err(form), &["save it as UTF-8"]);
    }
}

#[tokio::test]
async fn a_config_in_any_other_form_is_to_be_saved_as_utf_8() {
    for (form, bytes) in unreadable(&config()) {
        let error = read_config(&bytes).await.expect_err(form);
        assert_has(error, &["mcp.json", "save it as UTF-8"]);
    }
}

#[tokio::test]
async fn an_openapi_document_in_any_other_form_is_to_be_saved_as_utf_8() {
    for (form, bytes) in unreadable(&openapi_document()) {
        let error = read_openapi(&bytes).await.expect_err(form);
        assert_has(error, &["save it as UTF-8"]);
    }
}
