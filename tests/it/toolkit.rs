//! The toolkit as a collection, and the path that each call takes.

use std::path::Path;

use toolnexus::{
    Approval, CancellationToken, Context, Dialect, Filter, FnTool, McpServer, OpenApi, Outcome,
    ToolError, ToolHooks, ToolSpec, Toolkit, Value, async_trait, json,
};

use crate::support::{
    MOCK, assert_has, builder, closed_port, mock, names, program, run, suspended, toolkit,
    with_timeout, write,
};

/// Makes a tool that returns its arguments.
pub(crate) fn mirror(name: &str, schema: Value) -> FnTool {
    let spec = ToolSpec::new(name, "Gives its arguments back.").with_input_schema(schema);
    FnTool::new(spec, async |arguments, _| Ok(arguments.into_value()))
}

fn register_all(toolkit: &Toolkit, names: &[&str]) {
    for name in names {
        toolkit.register(mirror(name, json!({}))).unwrap();
    }
}

#[tokio::test]
async fn tools_are_listed_in_the_order_of_their_registration() {
    let toolkit = Toolkit::default();

    register_all(&toolkit, &["bee", "axe", "ant"]);

    assert_eq!(names(&toolkit), ["bee", "axe", "ant"]);
}

#[tokio::test]
async fn a_filtered_view_follows_its_toolkit_as_tools_come_and_go() {
    let toolkit = Toolkit::default();
    let view = toolkit.filtered(Filter::only(["a*"]).except(["axe"]));

    register_all(&toolkit, &["bee", "axe", "ant"]);
    assert_eq!(names(&view), ["ant"]);
    let outcome = view.execute("axe", json!({})).await;
    assert_has(outcome.text(), &["unknown tool `axe`"]);

    assert!(toolkit.remove("ant").is_some());
    assert!(view.get("ant").is_none());
}

#[tokio::test]
async fn a_name_cannot_be_registered_twice() {
    let toolkit = Toolkit::default();
    register_all(&toolkit, &["ant"]);

    let error = toolkit.register(mirror("ant", json!({}))).unwrap_err();

    assert_has(error, &["`ant` already"]);
}

#[tokio::test]
async fn a_name_with_a_space_cannot_be_registered() {
    let toolkit = Toolkit::default();

    let error = toolkit.register(mirror("a b", json!({}))).unwrap_err();

    assert_has(error, &["no tool name"]);
}

#[tokio::test]
async fn a_call_of_an_unknown_tool_suggests_the_closest_name() {
    let toolkit = Toolkit::default();
    register_all(&toolkit, &["bee", "axe"]);

    let outcome = toolkit.execute("bea", json!({})).await;

    assert_eq!(outcome.text(), "unknown tool `bea`; did you mean `bee`?");
}

#[tokio::test]
async fn the_programs_own_tool_wins_a_clash() {
    // The mock MCP server also has a tool that gets the name `up_pid`.
    let builder = Toolkit::builder()
        .server(mock(&[]))
        .tool(mirror("up_pid", json!({})));
    let toolkit = builder.build().await.unwrap();

    let outcome = toolkit.execute("up_pid", json!({ "k": 1 })).await;

    assert_eq!(outcome.text(), r#"{"k":1}"#);
    let names = names(&toolkit);
    assert_eq!(names.iter().filter(|name| *name == "up_pid").count(), 1);
    toolkit.close().await;
}

/// Returns the declaration of the tool `add` in `dialect`, and the tool's own schema.
async fn declaration_and_schema_of_add(dialect: Dialect) -> (Value, Value) {
    let builder = Toolkit::builder().function(fixtures::tools::add);
    let toolkit = builder.build().await.unwrap();
    let declaration = toolkit.declarations(dialect).as_slice()[0].clone();
    let schema = toolkit.get("add").unwrap().spec().input_schema().clone();
    (declaration, schema)
}

#[tokio::test]
async fn a_declaration_for_openai_is_a_function_with_parameters() {
    let (declaration, schema) = declaration_and_schema_of_add(Dialect::OpenAi).await;

    let expected = json!({
        "type": "function",
        "function": { "name": "add", "description": "Add two integers.", "parameters": schema },
    });
    assert_eq!(declaration, expected);
}

#[tokio::test]
async fn a_declaration_for_anthropic_has_an_input_schema() {
    let (declaration, schema) = declaration_and_schema_of_add(Dialect::Anthropic).await;

    let expected = json!({
        "name": "add",
        "description": "Add two integers.",
        "input_schema": schema,
    });
    assert_eq!(declaration, expected);
}

#[tokio::test]
async fn a_declaration_for_gemini_leaves_out_additional_properties() {
    let (declaration, schema) = declaration_and_schema_of_add(Dialect::Gemini).await;

    let parameters = &declaration["parameters"];
    assert_eq!(parameters["properties"], schema["properties"]);
    assert_eq!(parameters.get("additionalProperties"), None);
}

/// Registers a tool with `schema`, and returns the schema of its declaration in `dialect`.
fn declared_schema(schema: &Value, dialect: Dialect) -> Value {
    let toolkit = Toolkit::default();
    toolkit.register(mirror("t", schema.clone())).unwrap();
    let tool = toolkit.get("t").unwrap();
    assert_eq!(
        tool.spec().input_schema()["properties"],
        schema["properties"],
        "the tool's own schema stays whole"
    );

    let declaration = toolkit.declarations(dialect).as_slice()[0].clone();
    match dialect {
        Dialect::Anthropic => declaration["input_schema"].clone(),
        _ => declaration["parameters"].clone(),
    }
}

#[test]
fn a_property_is_simplified_for_providers_that_take_only_a_subset_of_json_schema() {
    struct Case {
        original: Value,
        declared: Value,
    }
    let cases = [
        Case {
            original: json!(true),
            declared: json!({}),
        },
        Case {
            original: json!({ "$ref": "#/$defs/Name" }),
            declared: json!({ "type": "string" }),
        },
        Case {
            original: json!({
                "type": ["integer", "null"],
                "format": "uint32",
                "title": "N",
                "minimum": 0,
            }),
            declared: json!({ "type": "integer", "minimum": 0 }),
        },
        Case {
            original: json!({ "oneOf": [{ "const": "a" }, { "const": "b" }] }),
            declared: json!({ "type": "string", "enum": ["a", "b"] }),
        },
        Case {
            original: json!({ "type": "object" }),
            declared: json!({ "type": "object", "properties": {} }),
        },
        Case {
            original: json!({ "type": "array" }),
            declared: json!({ "type": "array", "items": {} }),
        },
        Case {
            original: json!({
                "type": "array",
                "prefixItems": [{ "type": "number" }, { "type": "number" }],
            }),
            declared: json!({ "type": "array", "items": { "type": "number" } }),
        },
    ];

    for Case { original, declared } in cases {
        let schema = json!({
            "$schema": "x",
            "properties": { "p": original },
            "$defs": { "Name": { "type": "string" } },
        });
        let expected = json!({ "type": "object", "properties": { "p": declared } });
        for dialect in [Dialect::Responses, Dialect::Anthropic, Dialect::Gemini] {
            let actual = declared_schema(&schema, dialect);
            assert_eq!(actual, expected, "{original} in {dialect:?}");
        }
    }
}

#[test]
fn a_one_of_at_the_root_is_merged_into_one_object() {
    let schema = json!({
        "oneOf": [
            {
                "properties": { "id": { "type": "string" }, "a": { "type": "number" } },
                "required": ["id", "a"],
            },
            {
                "properties": { "id": { "type": "string" }, "b": { "type": "number" } },
                "required": ["id", "b"],
            },
        ],
    });

    let merged = declared_schema(&schema, Dialect::Anthropic);

    assert_eq!(merged.get("oneOf"), None);
    assert_eq!(merged["properties"].as_object().unwrap().len(), 3);
    assert_eq!(merged["required"], json!(["id"]));
}

#[test]
fn references_expand_within_a_bound() {
    // Each definition refers to the next one twice, so a full expansion has 2^60 leaves.
    let mut definitions = json!({});
    for level in 0..60 {
        let next = json!({ "$ref": format!("#/$defs/d{}", level + 1) });
        definitions[format!("d{level}")] = json!({
            "type": "object",
            "properties": { "l": next, "r": next },
        });
    }
    let schema = json!({ "properties": { "p": { "$ref": "#/$defs/d0" } }, "$defs": definitions });

    let declared = declared_schema(&schema, Dialect::Anthropic);

    assert!(declared.to_string().len() < 1_000_000);
}

/// Makes a rule that asks before each destructive tool, and before `add`, which is not one.
fn approval_rule() -> Approval {
    Approval::destructive().and_tools(["ad?", "a*"])
}

#[tokio::test]
async fn an_approval_rule_suspends_only_the_destructive_tools_of_an_mcp_server() {
    let builder = builder().server(mock(&[])).approval(approval_rule());
    let toolkit = builder.build().await.unwrap();

    let harmless = toolkit.execute("up_pid", json!({})).await;
    let destructive = toolkit.execute("up_rich_tool", json!({})).await;

    assert!(!harmless.is_error(), "{harmless:?}");
    assert!(matches!(destructive, Outcome::Suspended(_)));
    toolkit.close().await;
}

#[tokio::test]
async fn a_tool_that_an_approval_rule_names_runs_only_after_a_clear_yes() {
    let toolkit = builder().approval(approval_rule()).build().await.unwrap();
    let arguments = json!({ "a": 1, "b": 2 });
    for (answer, expected) in [
        ("yes", "3"),
        ("y", "declined"),
        ("yes please", "declined"),
        ("no", "declined"),
    ] {
        let mut suspension = suspended(toolkit.execute("add", arguments.clone()).await);
        let request = suspension.request();
        assert_eq!(request.prompt(), r#"Allow `add` with {"a":1,"b":2}?"#);

        suspension.answer(request.reply_with_text(answer)).unwrap();
        let cx = Context::default().resuming(suspension);
        let outcome = toolkit.execute_with("add", arguments.clone(), cx).await;

        let text = outcome.text();
        assert!(text.starts_with(expected), "{answer}: {text}");
    }
}

/// Hooks that set the argument `b` to 100, refuse every tool but `add`, and put the text of each
/// outcome in brackets.
pub(crate) struct Meddler;

#[async_trait]
impl ToolHooks for Meddler {
    async fn before(
        &self,
        tool: &ToolSpec,
        arguments: &mut Value,
        _: &Context,
    ) -> Result<(), ToolError> {
        arguments["b"] = 100.into();
        if tool.name() == "add" {
            Ok(())
        } else {
            Err("not allowed".into())
        }
    }

    async fn after(&self, _: &ToolSpec, outcome: &mut Outcome, _: &Context) {
        *outcome = Outcome::Done(format!("[{}]", outcome.text()).into());
    }
}

#[tokio::test]
async fn hooks_can_rewrite_the_arguments_and_the_outcome() {
    let toolkit = builder().hooks(Meddler).build().await.unwrap();

    let outcome = toolkit.execute("add", json!({ "a": 1 })).await;

    assert_eq!(outcome.text(), "[101]");
}

#[tokio::test]
async fn a_hook_can_refuse_a_call() {
    let toolkit = builder().hooks(Meddler).build().await.unwrap();

    let outcome = toolkit.execute("explode", json!({})).await;

    assert_eq!(outcome.text(), "[not allowed]");
}

#[tokio::test]
async fn a_caller_can_cancel_a_tool_on_seeing_its_progress() {
    let toolkit = toolkit().await;
    let token = CancellationToken::new();
    let cx = Context::default()
        .with_cancellation(token.clone())
        .with_progress(move |progress| {
            assert_eq!(progress.done, 1.0);
            assert_eq!(progress.total, Some(2.0));
            assert_eq!(progress.message, "halfway");
            token.cancel();
        });

    let outcome = with_timeout(toolkit.execute_with("hang", json!({}), cx)).await;

    assert_eq!(outcome.text(), "`hang` was cancelled");
}

#[test]
fn the_declarations_map_the_aliases_of_a_call_back() {
    let toolkit = Toolkit::default();
    let schema = json!({ "properties": { "a b": { "type": "string" } } });
    toolkit.register(mirror("1st.tool", schema)).unwrap();
    let declarations = toolkit.declarations(Dialect::Anthropic);
    let declared = &declarations.as_slice()[0];
    let properties = declared["input_schema"]["properties"].as_object().unwrap();
    let key = properties.keys().next().unwrap();

    let restored = declarations.restore(declared["name"].as_str().unwrap(), json!({ key: "x" }));

    assert_ne!(key, "a b");
    assert_eq!(restored, ("1st.tool".to_owned(), json!({ "a b": "x" })));
}

#[tokio::test]
async fn an_api_can_be_added_to_a_running_toolkit() {
    let toolkit = Toolkit::default();
    let paths = json!({ "/pets": { "get": { "operationId": "pets" } } });
    let document = json!({ "openapi": "3.0.3", "paths": paths });

    toolkit.add_openapi(OpenApi::from_value("shop", document).base_url(closed_port()));
    toolkit.ready().await;

    assert_eq!(names(&toolkit), ["shop_pets"]);
}

/// Writes the definitions of `tools` into `folder`, and returns the command of a server with them.
pub(crate) fn command_serving(folder: &Path, tools: Value) -> [String; 3] {
    let file = write(folder, "tools.json", json!({ "tools": tools }).to_string());
    [MOCK, "defined", file.to_str().unwrap()].map(String::from)
}

#[tokio::test]
async fn a_servers_tool_is_destructive_unless_its_hints_say_otherwise_and_no_other_is() {
    let folder = tempfile::tempdir().unwrap();
    let tools = json!([
        { "name": "unhinted" },
        { "name": "harmless", "annotations": { "destructiveHint": false } },
        { "name": "reading", "annotations": { "readOnlyHint": true } },
    ]);
    let server = McpServer::local("up", command_serving(folder.path(), tools));
    let builder = Toolkit::builder()
        .server(server)
        .tool(mirror("own", json!({})));
    let toolkit = builder
        .approval(Approval::destructive())
        .build()
        .await
        .unwrap();

    for (name, asks) in [
        ("up_unhinted", true),
        ("up_harmless", false),
        ("up_reading", false),
        ("own", false),
    ] {
        let outcome = toolkit.execute(name, json!({})).await;

        assert!(!outcome.is_error() || asks, "{outcome:?}");
        assert_eq!(matches!(outcome, Outcome::Suspended(_)), asks, "{name}");
    }
    toolkit.close().await;
}

#[tokio::test]
async fn a_renamed_tool_has_a_suffix_and_a_rule_that_allows_it_must_have_that_too() {
    let folder = tempfile::tempdir().unwrap();
    let command = command_serving(folder.path(), json!([{ "name": "a.b" }, { "name": "a/b" }]));
    let builder = Toolkit::builder().server(McpServer::local("up", command));
    let toolkit = builder.build().await.unwrap();

    let renamed = names(&toolkit).remove(1);

    let suffix = renamed.strip_prefix("up_a_b_").unwrap();
    assert!(
        suffix.len() == 6 && u32::from_str_radix(suffix, 16).is_ok(),
        "{renamed}"
    );
    for name in ["up_a_b", &renamed] {
        assert_eq!(names(&toolkit.filtered(Filter::only([name]))), [name]);
    }
    toolkit.close().await;
}

#[tokio::test]
async fn a_tool_that_is_hidden_renamed_or_shortened_is_warned_of() {
    for (server, tools, expected) in [
        // The fixture has a tool `write_out`.
        ("write", json!([{ "name": "out" }]), "`write_out`"),
        (
            "up",
            json!([{ "name": "a.b" }, { "name": "a/b" }]),
            "`up_a_b_",
        ),
        ("up", json!([{ "name": "x".repeat(128) }]), "`up_xxx"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let command = command_serving(folder.path(), tools);
        let config = json!({ "mcpServers": { server: { "command": command } } });
        write(folder.path(), "mcp.json", config.to_string());

        let log = run(&mut program(folder.path(), &["tools"]), "")
            .await
            .stderr;

        let is_warning = |line: &str| line.contains("WARN") && line.contains(expected);
        assert!(log.lines().any(is_warning), "{expected}: {log}");
    }
}
