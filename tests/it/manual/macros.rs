//! The promises of the page on macros that `crate::macros` does not test.

use std::collections::BTreeSet;
use std::path::Path;

use toolnexus::testing::{McpClient, ScriptedModel, a2a_client};
use toolnexus::{
    A2aProfile, App, ModelClient, Outcome, Toolkit, Value, agent, json, prompt, resource, skill,
    tool,
};

use super::reference::page::{Page, Row, code_in};
use crate::support::{assert_has, http, mcp_and_a2a, program, reply, run, serve, write};

#[tool(title = "Do nothing", long_running = false, internal = false)]
fn nothing() {}

#[tool(long_running = true)]
fn truth() -> bool {
    true
}

#[tool]
fn misdeclared(#[param(default = "ten")] count: u8, #[param(min = 1)] name: String) -> String {
    name.repeat(count.into())
}

#[tokio::test]
async fn a_flag_takes_true_and_false() {
    let builder = Toolkit::builder().function(nothing).function(truth);

    let toolkit = builder.build().await.unwrap();

    assert!(!toolkit.get("nothing").unwrap().spec().is_long_running());
    assert!(toolkit.get("truth").unwrap().spec().is_long_running());
}

#[tokio::test]
async fn a_unit_has_no_content_and_a_bool_is_only_text() {
    let builder = Toolkit::builder().function(nothing).function(truth);
    let toolkit = builder.build().await.unwrap();

    for (name, texts) in [("nothing", vec![]), ("truth", vec![Some("true")])] {
        let Outcome::Done(output) = toolkit.execute(name, json!({})).await else {
            panic!("`{name}` has not ended");
        };
        let content: Vec<_> = output.content().iter().map(|it| it.as_text()).collect();
        assert_eq!(content, texts);
        assert_eq!(output.structured(), None);
    }
}

#[tokio::test]
async fn a_default_or_a_bound_of_the_wrong_type_stops_start_up() {
    let builder = Toolkit::builder().function(misdeclared);

    let report = builder.build().await.unwrap_err();

    let expected = [
        "manual/macros.rs:",
        "a default for `count` that does not fit",
        "has `min` on `name`",
    ];
    assert_has(report, &expected);
}

struct Desk;

#[resource]
impl Desk {
    /// Not this text.
    #[resource(
        uri = "desk://top",
        name = "top",
        title = "Top",
        description = "Papers."
    )]
    fn papers(&self) -> &'static str {
        "papers"
    }

    /// Not this text.
    #[prompt(name = "tidy", title = "Tidy", description = "Tidy up.")]
    fn tidy_up(&self) -> &'static str {
        "Tidy the desk."
    }
}

#[resource(uri = "desk://drawer", timeout = "1ms")]
async fn stuck_drawer() {
    std::future::pending::<()>().await;
}

#[prompt(timeout = "1ms")]
async fn stuck_prompt() {
    std::future::pending::<()>().await;
}

async fn post(url: &str, method: &str, params: Value) -> Value {
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    reply(http().post(format!("{url}/mcp")).json(&body)).await.1
}

#[tokio::test]
async fn the_name_the_title_and_the_description_of_an_attribute_are_listed() {
    let builder = Toolkit::builder()
        .function(nothing)
        .function(Desk::papers)
        .function(Desk::tidy_up);
    let server = serve(mcp_and_a2a(builder)).await;

    for (list, expected) in [
        ("tools", json!({ "name": "nothing", "title": "Do nothing" })),
        (
            "resources",
            json!({ "name": "top", "title": "Top", "description": "Papers." }),
        ),
        (
            "prompts",
            json!({ "name": "tidy", "title": "Tidy", "description": "Tidy up." }),
        ),
    ] {
        let answer = post(server.url(), &format!("{list}/list"), json!({})).await;
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&answer["result"][list][0][key], value, "{answer}");
        }
    }
}

#[tokio::test]
async fn a_resource_and_a_prompt_end_at_their_timeouts() {
    let builder = Toolkit::builder().function(stuck_drawer);
    let server = serve(mcp_and_a2a(builder.function(stuck_prompt))).await;

    for (method, params) in [
        ("resources/read", json!({ "uri": "desk://drawer" })),
        ("prompts/get", json!({ "name": "stuck_prompt" })),
    ] {
        let answer = post(server.url(), method, params).await;
        assert_has(&answer["error"]["message"], &["its timeout of 1ms"]);
    }
}

/// Not this text.
#[skill(name = "say-hello", description = "Greets someone.")]
const GREETING: &str = "Say hello.";

const RULES: &str = "Be brief.";

/// Not this text.
#[agent(
    path = "front/desk",
    description = "Greets visitors.",
    instructions = format!("{RULES} Smile."),
    skills(GREETING)
)]
struct Reception;

#[tokio::test]
async fn an_agent_has_the_path_the_description_and_the_instructions_of_its_attribute() {
    let model = ScriptedModel::new().text("Hello.");
    let app = App::new(Toolkit::builder().agent_of::<Reception>())
        .a2a(A2aProfile::new())
        .client(ModelClient::with_provider(model.clone()));
    let service = app.build().await.unwrap();

    let agent = a2a_client(&service, "/a2a/front/desk").await.unwrap();
    agent.send("Hi.").await.unwrap();

    assert_eq!(agent.card().description(), "Greets visitors.");
    assert_has(format!("{:?}", model.requests()[0]), &["Be brief. Smile."]);
}

#[tokio::test]
async fn a_skill_has_the_name_and_the_description_of_its_attribute() {
    let builder = Toolkit::builder().skill_of::<GREETING>();
    let service = mcp_and_a2a(builder).build().await.unwrap();

    let client = McpClient::new(&service);
    let loaded = client.call("skill", json!({ "name": "say-hello" })).await;

    assert_has(loaded.text(), &[GREETING]);
    assert_has(service.toolkit().skills_prompt(), &["Greets someone."]);
}

#[tokio::test]
async fn the_configs_of_serve_are_a_file_or_a_value_and_the_flag_adds_to_them() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["file", "flag"] {
        let config = json!({ "mcpServers": { name: { "command": [name] } } });
        write(folder.path(), &format!("{name}.json"), config.to_string());
    }
    let arguments = ["check", "--offline", "--json", "--config", "flag.json"];
    let mut command = program(folder.path(), &arguments);

    let ended = run(command.env("FIXTURE_CONFIGS", "1"), "").await;

    assert_has(ended.json(), &[r#""file""#, r#""value""#, r#""flag""#]);
}

/// Returns the names in the first column of `rows`.
fn names_in<'r>(rows: impl IntoIterator<Item = &'r Row>) -> BTreeSet<&'r str> {
    let spans = rows.into_iter().flat_map(|row| code_in(row.cell(0)));
    spans
        .map(|span| span.split([' ', '(']).next().unwrap())
        .collect()
}

/// The macros' own tests compare the page with their parsers.
#[test]
fn the_rustdoc_of_each_macro_lists_the_same_arguments_as_the_page() {
    let rows = Page::reference("macros").rows(&["Argument"]);
    let headings: BTreeSet<_> = rows.iter().map(|row| row.heading.as_str()).collect();

    for heading in headings {
        let (file, title) = match heading.trim_matches('`') {
            "#[param]" => ("tool", "In `#[param(…)]`"),
            "icon(…)" => ("tool", "In `icon(…)`"),
            "ui(…)" => ("tool", "In `ui(…)`"),
            name => (
                name.trim_matches(|it: char| !it.is_alphabetic()),
                "Argument",
            ),
        };
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../toolnexus/docs/{file}.md"));
        let text = std::fs::read_to_string(&path).unwrap();
        let in_rustdoc = Page { path, text }.rows(&[title]);

        let on_page = rows.iter().filter(|row| row.heading == heading);
        assert_eq!(names_in(&in_rustdoc), names_in(on_page), "{heading}");
    }
}
