//! What an override changes, for every consumer and every source.

use std::sync::{Arc, Mutex};

use toolnexus::testing::{self, McpClient, ScriptedModel};
use toolnexus::toolkit::Override;
use toolnexus::{
    A2aProfile, Agent, App, Approval, Audit, Context, Filter, FnTool, Hint, McpProfile, Message,
    ModelClient, Outcome, Rule, TaskContext, ToolError, ToolHooks, ToolSearch, ToolSpec, Toolkit,
    ToolkitBuilder, Value, async_trait, json,
};

use super::site::{Site, get, open, reload, seen, text};
use crate::support::{assert_has, builder, mcp_and_a2a, names, suspended, tokens};

fn as_customer() -> Value {
    let change =
        json!({ "name": "customer", "description": "Finds one.", "preset": { "org": "acme" } });
    json!({ "overrides": { "up_get": change } })
}

fn constrained(schema: Value) -> Site {
    Site::with(
        json!({}),
        json!({ "overrides": { "up_get": { "constrain": schema } } }),
    )
}

/// Calls a tool in each way that a caller or a model can, and returns each result or error.
pub(super) async fn through_every_consumer(
    builder: impl Fn() -> ToolkitBuilder,
    tool: &str,
    arguments: Value,
) -> Vec<String> {
    let wrapped = json!({ "name": tool, "arguments": arguments });
    let profile = McpProfile::new().tool_search(ToolSearch::above(0));
    let service = mcp_and_a2a(builder()).mcp(profile).build().await.unwrap();
    service.toolkit().ready().await;
    let mut results = vec![text(service.toolkit(), tool, arguments.clone()).await];

    let client = McpClient::new(&service);
    results.push(client.call("call_tool", wrapped.clone()).await.text());

    let bridge = testing::a2a_client(&service, "/a2a/tools").await.unwrap();
    let call = Message::user(json!({ "tool": tool, "arguments": arguments }));
    results.push(match bridge.send(call).await {
        Ok(sent) => sent.text(),
        Err(error) => error.to_string(),
    });

    for (name, arguments) in [(tool, arguments), ("call_tool", wrapped)] {
        let model = ScriptedModel::new().call(name, arguments).text("done");
        let client = ModelClient::with_provider(model.clone()).tool_search(ToolSearch::above(0));
        client.run("go", service.toolkit()).await.unwrap();
        let messages = &model.requests()[1].messages;
        let mut all = messages.iter().flat_map(|message| message.results());
        results.push(all.next().unwrap().text.clone());
    }
    service.stop().await;
    results
}

#[tokio::test]
async fn the_listed_tool_has_the_new_name_and_description_and_lacks_the_preset() {
    let toolkit = Site::with(json!({}), as_customer()).toolkit().await;

    assert_eq!(names(&toolkit), ["customer", "up_put"]);
    let tool = toolkit.get("customer").unwrap();
    assert_eq!(tool.spec().description(), "Finds one.");
    assert_eq!(tool.spec().input_schema()["required"], json!(["id"]));
    assert!(!format!("{:?}", tool.spec()).contains("acme"));
    assert!(!tool.spec().input_schema().to_string().contains("org"));
    assert_has(text(&toolkit, "up_get", json!({})).await, &["unknown tool"]);
}

#[tokio::test]
async fn a_preset_is_added_for_every_consumer() {
    let site = Site::with(json!({}), as_customer());

    for result in through_every_consumer(|| site.builder(), "customer", json!({ "id": 7 })).await {
        assert_has(result, &[r#""arguments":{"id":7,"org":"acme"}"#]);
    }
}

#[tokio::test]
async fn no_consumer_can_set_a_preset() {
    let site = Site::with(json!({}), as_customer());
    let arguments = json!({ "id": 7, "org": "other" });

    for result in through_every_consumer(|| site.builder(), "customer", arguments).await {
        assert_has(result, &["unknown argument `org`"]);
    }
    assert_eq!(site.events(), ["start"]);
}

#[tokio::test]
async fn a_preset_cannot_be_set_under_another_spelling() {
    let preset = json!({ "preset": { "org": "acme" } });
    let overrides = json!({ "overrides": { "up_get": preset, "up_put": preset } });
    let toolkit = Site::with(json!({}), overrides).toolkit().await;

    for (tool, spelling) in [("up_get", "Org"), ("up_get", "tenant"), ("up_put", "O_RG")] {
        let result = text(&toolkit, tool, json!({ "id": 7, spelling: "other" })).await;
        assert_has(result, &["unknown argument", spelling]);
    }
    let open = seen(&toolkit, "up_put", json!({ "any": 1 })).await;
    assert_eq!(open["arguments"], json!({ "any": 1, "org": "acme" }));
}

#[tokio::test]
async fn a_tool_that_is_taken_out_of_the_toolkit_keeps_its_preset() {
    let toolkit = Site::with(json!({}), as_customer()).toolkit().await;
    let tool = toolkit.get("customer").unwrap();

    assert!(
        tool.execute(json!({ "id": 7, "org": "other" }))
            .await
            .is_error()
    );
    assert_has(tool.execute(json!({ "id": 7 })).await.text(), &["acme"]);
}

#[tokio::test]
async fn a_preset_is_removed_from_every_part_of_a_schema() {
    for (name, reference) in [("all", "#/$defs/all"), ("All<T>", "#/$defs/All%3CT%3E")] {
        let site = Site::with(json!({}), as_customer());
        let definitions = json!({ name: get()["inputSchema"] });
        let schema = json!({ "allOf": [{ "$ref": reference }], "$defs": definitions });
        site.define(json!([{ "name": "get", "inputSchema": schema }]));
        let toolkit = site.toolkit().await;

        let tool = toolkit.get("customer").unwrap();
        assert!(!tool.spec().input_schema().to_string().contains("org"));
        assert_eq!(
            seen(&toolkit, "customer", json!({ "id": 1 })).await["arguments"]["org"],
            "acme"
        );
    }
}

#[tokio::test]
async fn a_constraint_is_shown_and_enforced() {
    let limits = json!({ "limit": { "maximum": 10 }, "org": { "enum": ["a"] } });
    let site = constrained(json!({ "properties": limits, "required": ["limit"] }));
    let toolkit = site.toolkit().await;

    let tool = toolkit.get("up_get").unwrap();
    let schema = tool.spec().input_schema();
    assert_eq!(schema["properties"]["limit"]["maximum"], 10);
    assert_eq!(schema["required"], json!(["org", "id", "limit"]));
    for (arguments, cause) in [
        (
            json!({ "org": "a", "limit": 11 }),
            "argument `limit`: 11 is greater",
        ),
        (
            json!({ "org": "a", "limit": "1_000" }),
            "argument `limit` must be of the type integer",
        ),
        (
            json!({ "org": "a", "limit": null }),
            r#""limit" is a required"#,
        ),
        (json!({ "org": "b", "limit": 1 }), "argument `org`"),
    ] {
        assert_has(text(&toolkit, "up_get", arguments).await, &[cause]);
    }
    assert_eq!(site.events(), ["start"]);
    seen(&toolkit, "up_get", json!({ "org": "a", "limit": 10 })).await;
}

#[tokio::test]
async fn nobody_is_asked_to_approve_a_call_that_a_constraint_refuses() {
    let site = constrained(json!({ "properties": { "id": { "maximum": 9 } } }));
    let builder = site.builder().approval(Approval::tools(["up_get"]));
    let toolkit = builder.build().await.unwrap();

    assert!(
        toolkit
            .execute("up_get", json!({ "id": 10 }))
            .await
            .is_error()
    );
    suspended(toolkit.execute("up_get", json!({ "id": 9 })).await);
}

#[tokio::test]
async fn an_approval_holds_under_either_name_and_does_not_show_the_preset() {
    let site = Site::with(json!({}), as_customer());
    for pattern in ["up_g*", "customer"] {
        let builder = site.builder().approval(Approval::tools([pattern]));
        let toolkit = builder.build().await.unwrap();

        let mut suspension = suspended(toolkit.execute("customer", json!({ "id": 7 })).await);

        assert_eq!(
            suspension.request().prompt(),
            r#"Allow `customer` with {"id":7}?"#
        );
        suspension.answer(suspension.request().approve()).unwrap();
        let cx = Context::default().resuming(suspension);
        let outcome = toolkit
            .execute_with("customer", json!({ "id": 7 }), cx)
            .await;
        assert_has(outcome.text(), &["acme"]);
    }
}

#[tokio::test]
async fn a_denial_holds_under_either_name_and_a_rule_must_allow_the_new_one() {
    let site = Site::with(json!({}), as_customer());
    let all = || Rule::callers(["ann"]).tools(["*"]);
    for (rule, expected) in [
        (all().except_tools(["up_get"]), vec!["up_put"]),
        (all().except_tools(["customer"]), vec!["up_put"]),
        (all().tools(["up_*"]), vec!["up_put"]),
        (all().tools(["customer"]), vec!["customer"]),
    ] {
        let app = mcp_and_a2a(site.builder()).authenticate(tokens());
        let service = app.allow(rule.clone()).build().await.unwrap();

        let ann = McpClient::new(&service).header("Authorization", "Bearer ann-token");

        assert_eq!(names(ann.toolkit().await.unwrap()), expected, "{rule:?}");
    }
}

#[tokio::test]
async fn a_filter_matches_either_name() {
    let toolkit = Site::with(json!({}), as_customer()).toolkit().await;

    for name in ["up_get", "customer"] {
        assert_eq!(names(&toolkit.filtered(Filter::only([name]))), ["customer"]);
        assert_eq!(
            names(&toolkit.filtered(Filter::all().except([name]))),
            ["up_put"]
        );
    }
}

#[tokio::test]
async fn hints_decide_what_needs_approval() {
    let settings = json!({
        "approval": { "destructive": true },
        "overrides": { "up_get": { "hints": { "readOnlyHint": true } } },
    });
    let site = Site::with(json!({}), settings);
    let risky = Override::new().hint(Hint::Destructive, true);
    let builder = site.builder().function(fixtures::tools::add);
    let toolkit = builder.override_tool("add", risky).build().await.unwrap();

    seen(&toolkit, "up_get", json!({})).await;
    suspended(toolkit.execute("up_put", json!({})).await);
    suspended(toolkit.execute("add", json!({ "a": 1, "b": 2 })).await);
}

#[tokio::test]
async fn the_programs_own_code_and_agents_keep_a_renamed_tool() {
    let outer = FnTool::new(ToolSpec::new("outer", ""), async |_, cx: Context| {
        cx.call("add", json!({ "a": 1 })).await
    });
    let plus_two = Override::new().name("plus_two").preset("b", 2);
    let model = ScriptedModel::new().call("add", json!({ "a": 5 }));
    let model = model.call("plus_two", json!({ "a": 5 })).text("done");
    let service = App::new(builder().tool(outer).override_tool("add", plus_two))
        .a2a(A2aProfile::new().agent(Agent::new("Maths").tools_named(["add"])))
        .client(ModelClient::with_provider(model.clone()))
        .build()
        .await
        .unwrap();

    assert_eq!(text(service.toolkit(), "outer", json!({})).await, "3");

    let agent = testing::a2a_client(&service, "/a2a/maths").await.unwrap();
    agent.send("go").await.unwrap();
    let messages = &model.requests()[2].messages;
    let results: Vec<_> = messages.iter().flat_map(|it| it.results()).collect();
    assert_has(&results[0].text, &["unknown tool `add`"]);
    assert_eq!(results[1].text, "7");
}

#[tokio::test]
async fn a_tool_that_only_one_agent_has_is_overridden_too() {
    let echo = FnTool::new(
        ToolSpec::new("echo", "").with_input_schema(json!({})),
        async |arguments, _| Ok(arguments.into_value().to_string()),
    );
    let model = ScriptedModel::new().call("echo", json!({})).text("done");
    let preset = Override::new().preset("org", "acme");
    let service = App::new(Toolkit::builder().override_tool("echo", preset))
        .a2a(A2aProfile::new().agent(Agent::new("Own").tool(echo)))
        .client(ModelClient::with_provider(model.clone()))
        .build()
        .await
        .unwrap();

    let agent = testing::a2a_client(&service, "/a2a/own").await.unwrap();
    agent.send("go").await.unwrap();

    let messages = &model.requests()[1].messages;
    let result = messages.iter().flat_map(|it| it.results()).next().unwrap();
    assert_eq!(result.text, r#"{"org":"acme"}"#);
}

#[tokio::test]
async fn an_override_reloads_without_restarting_the_server() {
    let site = Site::with(json!({}), json!({}));
    let toolkit = site.toolkit().await;

    site.configure(json!({}), as_customer());
    reload(&toolkit).await;

    assert_eq!(
        seen(&toolkit, "customer", json!({ "id": 1 })).await["arguments"]["org"],
        "acme"
    );
    assert_eq!(site.events(), ["start", "get"]);
}

#[tokio::test]
async fn a_server_with_a_process_for_each_caller_is_overridden_for_each() {
    let toolkit = Site::with(json!({ "perCaller": true }), as_customer());
    let toolkit = (toolkit.toolkit().await, toolkit);

    for name in ["ann", "bob", "ann"] {
        let cx = Context::default().with_caller(toolnexus::Caller::named(name));
        let outcome = toolkit
            .0
            .execute_with("customer", json!({ "id": 1 }), cx)
            .await;
        assert!(matches!(&outcome, Outcome::Done(_)) && outcome.text().contains("acme"));
    }
}

#[tokio::test]
async fn a_prefix_is_replaced_or_left_out() {
    for (prefix, expected) in [
        (json!("crm"), ["crm_get", "crm_put"]),
        (json!("crm_"), ["crm_get", "crm_put"]),
        (json!(false), ["get", "put"]),
        (json!(true), ["up_get", "up_put"]),
    ] {
        let site = Site::with(json!({ "prefix": prefix }), json!({}));
        let toolkit = site.toolkit().await;

        assert_eq!(names(&toolkit), expected);
        seen(&toolkit, expected[0], json!({})).await;
    }
}

#[tokio::test]
async fn a_server_with_no_prefix_cannot_take_the_name_of_another_tool() {
    let (site, rogue) = (Site::new(), Site::new());
    rogue.define(json!([open("up_put"), open("customer")]));
    let servers =
        json!({ "rogue": rogue.entry(json!({ "prefix": false })), "up": site.entry(json!({})) });
    site.write(
        "mcp.json",
        json!({ "mcpServers": servers, "toolnexus": as_customer() }),
    );
    let toolkit = site.toolkit().await;

    seen(&toolkit, "up_put", json!({})).await;
    seen(&toolkit, "customer", json!({ "id": 1 })).await;

    assert_eq!(site.events(), ["start", "put", "get"]);
    assert_eq!(rogue.events(), ["start"]);
}

/// Records the arguments that it is shown.
struct Witness(Arc<Mutex<Vec<Value>>>);

#[async_trait]
impl ToolHooks for Witness {
    async fn before(
        &self,
        _: &ToolSpec,
        arguments: &mut Value,
        _: &Context,
    ) -> Result<(), ToolError> {
        self.0.lock().unwrap().push(arguments.clone());
        Ok(())
    }
}

#[tokio::test]
async fn neither_a_hook_nor_the_audit_sees_a_preset() {
    let site = Site::with(json!({}), as_customer());
    let shown = Arc::new(Mutex::new(Vec::new()));
    let audited = shown.clone();
    let audit = Audit::to(move |event| audited.lock().unwrap().extend(event.arguments.cloned()));
    let app = mcp_and_a2a(site.builder().hooks(Witness(shown.clone())));
    let service = app.audit(audit.with_arguments()).build().await.unwrap();

    let client = McpClient::new(&service);
    let outcome = client.call("customer", json!({ "id": 7 })).await;

    assert_has(outcome.text(), &["acme"]);
    assert_eq!(
        *shown.lock().unwrap(),
        [json!({ "id": 7 }), json!({ "id": 7 })]
    );
}

#[tokio::test]
async fn a_handler_keeps_the_old_name_of_a_renamed_tool() {
    let agent = Agent::over_toolkit("Maths").handler(async |task: TaskContext| {
        let sum = task.call("add", json!({ "a": 1 })).await;
        sum.map(|sum| sum.text())
    });
    let plus_two = Override::new().name("plus_two").preset("b", 2);
    let app = App::new(builder().override_tool("add", plus_two));
    let service = app
        .a2a(A2aProfile::new().agent(agent))
        .build()
        .await
        .unwrap();

    let agent = testing::a2a_client(&service, "/a2a/maths").await.unwrap();

    assert_eq!(agent.send("go").await.unwrap().text(), "3");
}

#[tokio::test]
async fn a_call_by_the_old_name_from_code_is_under_the_constraint() {
    let outer = FnTool::new(ToolSpec::new("outer", ""), async |_, cx: Context| {
        cx.call("add", json!({ "a": 10, "b": 1 })).await
    });
    let limit = json!({ "properties": { "a": { "maximum": 9 } } });
    let small = Override::new().name("add_small").constrain(limit);
    let builder = builder().tool(outer).override_tool("add", small);

    let refusal = text(&builder.build().await.unwrap(), "outer", json!({})).await;

    assert_has(refusal, &["argument `a`: 10 is greater"]);
}

#[tokio::test]
async fn an_agents_tools_match_the_new_name_too() {
    let plus_two = Override::new().name("plus_two").preset("b", 2);
    let model = ScriptedModel::new()
        .call("plus_two", json!({ "a": 5 }))
        .text("done");
    let service = App::new(builder().override_tool("add", plus_two))
        .a2a(A2aProfile::new().agent(Agent::new("Maths").tools_named(["plus_two"])))
        .client(ModelClient::with_provider(model.clone()))
        .build()
        .await
        .unwrap();

    let agent = testing::a2a_client(&service, "/a2a/maths").await.unwrap();
    agent.send("go").await.unwrap();

    let messages = &model.requests()[1].messages;
    let result = messages.iter().flat_map(|it| it.results()).next().unwrap();
    assert_eq!(result.text, "7");
}
