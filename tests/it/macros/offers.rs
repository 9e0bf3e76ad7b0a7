//! What `#[resource]` and `#[prompt]` take and return.

use toolnexus::{Content, Context, Output, State, ToolError, Toolkit, json, prompt, resource};

use crate::mcp::{modern, result};
use crate::support::{mcp_and_a2a, serve};

#[resource(uri = "doc://{name}{/part}{.format}{;version}{?a,b}{&c}{#place}")]
#[allow(clippy::too_many_arguments, reason = "one of each kind")]
fn document(
    name: &str,
    part: Option<&str>,
    format: Option<&str>,
    version: Option<&str>,
    a: Option<&str>,
    b: Option<&str>,
    c: Option<&str>,
    place: Option<&str>,
) -> String {
    let optional = [part, format, version, a, b, c, place].map(|it| it.unwrap_or("-"));
    format!("{name} {}", optional.join(" "))
}

#[resource(uri = "file:///{+path}")]
fn file(path: &str) -> Content {
    Content::file(&format!("file:///{path}"), path, "application/zip")
}

#[tokio::test]
async fn each_kind_of_variable_in_a_uri_reaches_its_parameter_or_is_missing() {
    let toolkit = Toolkit::builder().function(document).build().await.unwrap();

    for (uri, expected) in [
        ("doc://n", "n - - - - - - -"),
        (
            "doc://n/p.md;version=2?a=1&b=2&c=3#x/y",
            "n p md 2 1 2 3 x/y",
        ),
    ] {
        let read = toolkit.read_resource(uri).await.unwrap();

        assert_eq!(read["contents"][0]["text"], expected);
    }
}

#[tokio::test]
async fn a_file_is_served_as_bytes_and_its_path_may_have_slashes() {
    let toolkit = Toolkit::builder().function(file).build().await.unwrap();

    let read = toolkit.read_resource("file:///a/b").await.unwrap();

    assert_eq!(read["contents"][0]["blob"], "YS9i");
}

struct Caption(&'static str);

#[prompt]
fn describe(State(caption): State<Caption>) -> Output {
    Output::from(caption.0).with(Content::image(b"png", "image/png"))
}

#[tokio::test]
async fn a_prompt_takes_state_and_each_piece_of_its_output_is_a_message_from_the_user() {
    let builder = Toolkit::builder()
        .function(describe)
        .state(Caption("Look."));
    let toolkit = builder.build().await.unwrap();

    let prompt = toolkit.get_prompt("describe", json!({})).await.unwrap();

    let image = json!({ "type": "image", "data": "cG5n", "mimeType": "image/png" });
    let expected = json!([
        { "role": "user", "content": { "type": "text", "text": "Look." } },
        { "role": "user", "content": image },
    ]);
    assert_eq!(prompt["messages"], expected);
}

#[prompt]
fn greet(cx: Context) -> Result<String, ToolError> {
    Ok(cx.ask("Whom?")?)
}

#[tokio::test]
async fn a_prompt_can_ask_a_question() {
    let server = serve(mcp_and_a2a(Toolkit::builder().function(greet))).await;
    let params = json!({ "name": "greet", "_meta": { "capabilities": { "elicitation": {} } } });

    let asked = result(modern(server.url(), "prompts/get", params)).await;

    assert_eq!(asked["resultType"], "input_required", "{asked}");
}

#[resource(uri = "shelf://{name}")]
fn shelved(name: &str, State(caption): State<Caption>) -> String {
    format!("{} {name}", caption.0)
}

async fn shelf_and_files() -> Toolkit {
    let builder = Toolkit::builder().function(shelved).function(file);
    builder.state(Caption("Look.")).build().await.unwrap()
}

#[tokio::test]
async fn a_resource_takes_state() {
    let read = shelf_and_files()
        .await
        .read_resource("shelf://a")
        .await
        .unwrap();

    assert_eq!(read["contents"][0]["text"], "Look. a");
}

#[tokio::test]
async fn only_a_variable_with_a_plus_matches_two_dots_or_a_slash() {
    let toolkit = shelf_and_files().await;

    for text in ["..", "%2E%2E", "a/b", "a%2Fb"] {
        let plain = toolkit.read_resource(&format!("shelf://{text}")).await;
        let with_plus = toolkit.read_resource(&format!("file:///{text}")).await;

        assert!(plain.is_err(), "{text}: {plain:?}");
        assert!(with_plus.is_ok(), "{text}: {with_plus:?}");
    }
}

#[prompt]
fn visit(#[param(complete = towns)] town: &str) -> String {
    format!("Visit {town}.")
}

async fn towns(typed: String) -> Vec<String> {
    vec![format!("{typed}ton")]
}

#[resource(uri = "tone://{tone}")]
fn sample(tone: fixtures::offers::Tone) -> String {
    format!("{tone:?}")
}

#[tokio::test]
async fn a_string_that_a_prompt_returns_is_a_message_from_the_user() {
    let toolkit = Toolkit::builder().function(visit).build().await.unwrap();

    let prompt = toolkit.get_prompt("visit", json!({ "town": "Ely" })).await;

    let content = json!({ "type": "text", "text": "Visit Ely." });
    assert_eq!(
        prompt.unwrap()["messages"],
        json!([{ "role": "user", "content": content }])
    );
}

#[tokio::test]
async fn a_prompt_is_completed_by_a_function_and_a_resource_from_an_enum() {
    let builder = Toolkit::builder().function(visit).function(sample);
    let server = serve(mcp_and_a2a(builder)).await;
    let of_prompt = json!({ "type": "ref/prompt", "name": "visit" });
    let of_resource = json!({ "type": "ref/resource", "uri": "tone://{tone}" });

    for (reference, name, expected) in [(of_prompt, "town", "bton"), (of_resource, "tone", "blunt")]
    {
        let params = json!({ "ref": reference, "argument": { "name": name, "value": "b" } });

        let completed = result(modern(server.url(), "completion/complete", params)).await;

        assert_eq!(completed["completion"]["values"], json!([expected]));
    }
}
