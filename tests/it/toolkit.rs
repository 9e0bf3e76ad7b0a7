//! The toolkit as a collection, and the path that each call takes.

use toolnexus::{
    Approval, Context, Dialect, Filter, FnTool, Outcome, ToolError, ToolHooks, ToolSpec, Toolkit,
    Value, async_trait, json,
};

use crate::support::{assert_has, builder, mock, names, soon, suspended, toolkit};

pub(crate) fn mirror(name: &str, schema: Value) -> FnTool {
    FnTool::new(
        ToolSpec::new(name, "Gives its arguments back.").with_input_schema(schema),
        async |arguments, _| Ok(arguments.into_value()),
    )
}

#[tokio::test]
async fn tools_come_and_go_at_run_time_and_views_follow() {
    let toolkit = Toolkit::default();
    let view = toolkit.filtered(Filter::only(["a*"]).except(["axe"]));
    for name in ["bee", "axe", "ant"] {
        toolkit.register(mirror(name, json!({}))).unwrap();
    }
    assert_eq!(
        (names(&toolkit), names(&view)),
        (
            vec!["bee".into(), "axe".into(), "ant".into()],
            vec!["ant".to_owned()]
        )
    );
    assert_has(
        view.execute("axe", json!({})).await.text(),
        &["unknown tool `axe`"],
    );
    assert_has(
        toolkit.register(mirror("ant", json!({}))).unwrap_err(),
        &["`ant` already"],
    );
    assert_has(
        toolkit.register(mirror("a b", json!({}))).unwrap_err(),
        &["no tool name"],
    );
    assert!(toolkit.remove("ant").is_some() && view.get("ant").is_none());
    assert_eq!(
        toolkit.execute("bea", json!({})).await.text(),
        "unknown tool `bea`; did you mean `bee`?"
    );
}

#[tokio::test]
async fn the_programs_own_tool_wins_a_clash() {
    let toolkit = Toolkit::builder()
        .server(mock(&[]))
        .tool(mirror("up_pid", json!({})))
        .build()
        .await
        .unwrap();
    assert_eq!(
        toolkit.execute("up_pid", json!({ "k": 1 })).await.text(),
        r#"{"k":1}"#
    );
    assert_eq!(
        names(&toolkit)
            .iter()
            .filter(|name| *name == "up_pid")
            .count(),
        1
    );
    toolkit.close().await;
}

#[tokio::test]
async fn declarations_have_each_providers_shape() {
    let toolkit = Toolkit::builder()
        .function(fixtures::tools::add)
        .build()
        .await
        .unwrap();
    let declared = |dialect| toolkit.declarations(dialect).as_slice()[0].clone();
    let schema = toolkit.get("add").unwrap().spec().input_schema().clone();
    assert_eq!(
        declared(Dialect::OpenAi),
        json!({ "type": "function", "function": { "name": "add", "description": "Add two integers.", "parameters": schema } })
    );
    assert_eq!(
        declared(Dialect::Anthropic),
        json!({ "name": "add", "description": "Add two integers.", "input_schema": schema })
    );
    let gemini = declared(Dialect::Gemini);
    assert_eq!(
        (
            &gemini["parameters"]["properties"],
            gemini["parameters"].get("additionalProperties")
        ),
        (&schema["properties"], None)
    );
}

fn adapted(schema: Value, dialect: Dialect) -> Value {
    let toolkit = Toolkit::default();
    toolkit.register(mirror("t", schema.clone())).unwrap();
    assert_eq!(
        toolkit.get("t").unwrap().spec().input_schema()["properties"],
        schema["properties"],
        "the tool's own schema stays whole"
    );
    let declared = toolkit.declarations(dialect).as_slice()[0].clone();
    declared
        .get("input_schema")
        .unwrap_or(&declared["parameters"])
        .clone()
}

#[test]
fn other_peoples_schemas_are_adapted_on_the_way_out() {
    for (property, expected) in [
        (json!(true), json!({})),
        (
            json!({ "$ref": "#/$defs/Name" }),
            json!({ "type": "string" }),
        ),
        (
            json!({ "type": ["integer", "null"], "format": "uint32", "title": "N", "minimum": 0 }),
            json!({ "type": "integer", "minimum": 0 }),
        ),
        (
            json!({ "oneOf": [{ "const": "a" }, { "const": "b" }] }),
            json!({ "type": "string", "enum": ["a", "b"] }),
        ),
        (
            json!({ "type": "object" }),
            json!({ "type": "object", "properties": {} }),
        ),
        (
            json!({ "type": "array" }),
            json!({ "type": "array", "items": {} }),
        ),
        (
            json!({ "type": "array", "prefixItems": [{ "type": "number" }, { "type": "number" }] }),
            json!({ "type": "array", "items": { "type": "number" } }),
        ),
    ] {
        let schema = json!({ "$schema": "x", "properties": { "p": property }, "$defs": { "Name": { "type": "string" } } });
        for dialect in [Dialect::Responses, Dialect::Anthropic, Dialect::Gemini] {
            assert_eq!(
                adapted(schema.clone(), dialect),
                json!({ "type": "object", "properties": { "p": expected } })
            );
        }
    }
    let branch = |key: &str| json!({ "properties": { "id": { "type": "string" }, key: { "type": "number" } }, "required": ["id", key] });
    let merged = adapted(
        json!({ "oneOf": [branch("a"), branch("b")] }),
        Dialect::Anthropic,
    );
    assert_eq!(
        (
            merged.get("oneOf"),
            merged["properties"].as_object().unwrap().len(),
            &merged["required"]
        ),
        (None, 3, &json!(["id"]))
    );
}

#[test]
fn references_expand_within_a_bound() {
    let twice = |level: u32| json!({ "type": "object", "properties": { "l": { "$ref": format!("#/$defs/d{}", level + 1) }, "r": { "$ref": format!("#/$defs/d{}", level + 1) } } });
    let definitions: serde_json::Map<_, _> = (0..60)
        .map(|level| (format!("d{level}"), twice(level)))
        .collect();
    let schema = json!({ "properties": { "p": { "$ref": "#/$defs/d0" } }, "$defs": definitions });
    assert!(adapted(schema, Dialect::Anthropic).to_string().len() < 1_000_000);
}

#[tokio::test]
async fn approval_rules_gate_tools_of_any_source_by_name_or_hint() {
    let toolkit = builder()
        .server(mock(&[]))
        .approval(Approval::destructive().and_tools(["ad?", "a*"]))
        .build()
        .await
        .unwrap();
    assert!(!toolkit.execute("up_pid", json!({})).await.is_error());
    suspended(toolkit.execute("up_rich_tool", json!({})).await);
    for (text, result) in [("yes", "3"), ("yes please", "declined"), ("no", "declined")] {
        let mut suspension = suspended(toolkit.execute("add", json!({ "a": 1, "b": 2 })).await);
        assert_eq!(
            suspension.request().prompt(),
            r#"Allow `add` with {"a":1,"b":2}?"#
        );
        suspension
            .answer(suspension.request().reply_with_text(text))
            .unwrap();
        assert!(
            toolkit
                .execute_with(
                    "add",
                    json!({ "a": 1, "b": 2 }),
                    Context::default().resuming(suspension)
                )
                .await
                .text()
                .starts_with(result)
        );
    }
    toolkit.close().await;
}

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
async fn hooks_rewrite_and_refuse() {
    let toolkit = builder().hooks(Meddler).build().await.unwrap();
    assert_eq!(
        toolkit.execute("add", json!({ "a": 1 })).await.text(),
        "[101]"
    );
    assert_eq!(
        toolkit.execute("explode", json!({})).await.text(),
        "[not allowed]"
    );
}

#[tokio::test]
async fn progress_reaches_the_caller_and_cancellation_the_tool() {
    let token = toolnexus::CancellationToken::new();
    let cx = Context::default()
        .with_cancellation(token.clone())
        .with_progress(move |progress| {
            assert_eq!(
                (progress.done, progress.total, progress.message.as_str()),
                (1.0, Some(2.0), "halfway")
            );
            token.cancel();
        });
    assert_eq!(
        soon(toolkit().await.execute_with("hang", json!({}), cx))
            .await
            .text(),
        "`hang` was cancelled"
    );
}
