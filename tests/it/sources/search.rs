//! Tool search, which replaces a large toolkit with `search_tools`, `describe_tool` and
//! `call_tool`.

use toolnexus::llm::Status;
use toolnexus::testing::{McpClient, ScriptedModel};
use toolnexus::{
    Approval, Client, Context, FnTool, Rule, Service, ToolError, ToolHooks, ToolSearch, ToolSpec,
    Toolkit, Value, async_trait, json,
};

use super::helpers::offered_tools;
use crate::support::{assert_has, builder, mcp_and_a2a, names, suspended, tokens, toolkit};

/// Returns a client whose threshold is just below the ten fixture tools, and which pins `whoami`.
fn searching_client(model: &ScriptedModel) -> Client {
    Client::with_provider(model.clone()).tool_search(ToolSearch::above(9).pin(["who*"]))
}

/// Checks that the model was offered the same few tools in each request, whatever it had found.
#[track_caller]
fn assert_offered_only_search_and_pinned_tools(model: &ScriptedModel) {
    for request in model.requests() {
        assert_eq!(
            offered_tools(&request),
            ["search_tools", "describe_tool", "call_tool", "whoami"]
        );
    }
}

/// Has a model make one call, and returns the text of its result.
async fn result_of_call(tool: &str, arguments: Value) -> String {
    let model = ScriptedModel::new().call(tool, arguments).text("ok");
    let client = searching_client(&model);

    let run = client.run("go", &toolkit().await).await.unwrap();

    assert_offered_only_search_and_pinned_tools(&model);
    assert_eq!(run.calls.len(), 1);
    let (_, result) = &run.calls[0];
    result.text.clone()
}

#[tokio::test]
async fn at_the_threshold_a_model_is_offered_every_tool() {
    let model = ScriptedModel::new().text("hi");
    let client = Client::with_provider(model.clone()).tool_search(ToolSearch::above(10));

    client.run("go", &toolkit().await).await.unwrap();

    assert_eq!(model.requests()[0].tools().len(), 10);
}

#[tokio::test]
async fn search_tools_finds_a_tool_by_its_description() {
    let arguments = json!({ "query": "adding an integer", "limit": 1 });

    let found = result_of_call("search_tools", arguments).await;

    assert_has(found, &["add: Add two integers."]);
}

#[tokio::test]
async fn search_tools_finds_a_tool_by_the_description_of_a_parameter() {
    let found = result_of_call("search_tools", json!({ "query": "addend" })).await;

    assert_has(found, &["add: Add"]);
}

#[tokio::test]
async fn search_tools_says_when_nothing_matches() {
    let found = result_of_call("search_tools", json!({ "query": "zebra" })).await;

    assert_has(found, &["No tool matches"]);
}

#[tokio::test]
async fn describe_tool_gives_the_schema() {
    let description = result_of_call("describe_tool", json!({ "name": "add" })).await;

    assert_has(description, &["The first addend."]);
}

#[tokio::test]
async fn a_misspelt_tool_name_gets_a_suggestion() {
    for tool in ["describe_tool", "call_tool"] {
        let error = result_of_call(tool, json!({ "name": "ad" })).await;

        assert_has(error, &["did you mean `add`"]);
    }
}

#[tokio::test]
async fn call_tool_needs_a_name() {
    let error = result_of_call("call_tool", json!({})).await;

    assert_has(error, &["`name`"]);
}

#[tokio::test]
async fn an_approval_applies_to_the_tool_behind_call_tool() {
    let builder = builder().approval(Approval::tools(["add"]));
    let toolkit = builder.build().await.unwrap();
    // The arguments and the number in them are strings, as a model may send them.
    let call = json!({ "name": "add", "arguments": r#"{"a": "2", "b": 3}"# });
    let model = ScriptedModel::new().call("call_tool", call).text("5");
    let client = searching_client(&model);

    let status = client.run("go", &toolkit).await.unwrap().status;
    let Status::Pending(pending) = status else {
        panic!("not pending: {status:?}");
    };
    assert_has(pending.request().prompt(), &["Allow `add`"]);

    let approval = pending.request().approve();
    let run = client.resume(pending, approval, &toolkit).await.unwrap();
    assert_eq!(run.calls.len(), 1);
    let (_, result) = &run.calls[0];
    assert_eq!(result.text, "5");
    assert_offered_only_search_and_pinned_tools(&model);
}

/// Serves the fixture tools with a threshold of two. Ann may use all but `flip`, and Bob only
/// `add`.
async fn serve_gateway() -> Service {
    let config = json!({ "toolnexus": { "toolSearch": { "threshold": 2, "gateway": true } } });
    let app = mcp_and_a2a(builder().config(config))
        .authenticate(tokens())
        .allow(Rule::callers(["ann"]).tools(["*"]).except_tools(["flip"]))
        .allow(Rule::callers(["bob"]).tools(["add"]));
    app.build().await.unwrap()
}

fn client_as(caller: &str, gateway: &Service) -> McpClient {
    McpClient::new(gateway).header("Authorization", &format!("Bearer {caller}-token"))
}

#[tokio::test]
async fn a_gateway_applies_the_threshold_to_the_tools_of_each_caller() {
    let gateway = serve_gateway().await;
    let ann = client_as("ann", &gateway);
    let bob = client_as("bob", &gateway);

    let anns_tools = names(ann.toolkit().await.unwrap());
    let bobs_tools = names(bob.toolkit().await.unwrap());

    assert_eq!(anns_tools, ["search_tools", "describe_tool", "call_tool"]);
    assert_eq!(bobs_tools, ["add"]);
}

#[tokio::test]
async fn a_gateway_hides_a_tool_that_the_caller_may_not_use() {
    let gateway = serve_gateway().await;
    let ann = client_as("ann", &gateway);

    let query = json!({ "query": "flip swap axes" });
    let found = ann.call("search_tools", query).await.text();
    assert!(!found.contains("flip"), "{found}");

    for tool in ["describe_tool", "call_tool"] {
        let outcome = ann.call(tool, json!({ "name": "flip" })).await;
        assert_has(outcome.text(), &["unknown tool `flip`"]);
    }
}

#[tokio::test]
async fn a_gateway_passes_on_the_question_of_the_tool_behind_call_tool() {
    let gateway = serve_gateway().await;
    let ann = client_as("ann", &gateway);
    let arguments = json!({ "name": "delete", "arguments": { "id": "7" } });

    let mut suspension = suspended(ann.call("call_tool", arguments.clone()).await);
    suspension.answer(suspension.request().approve()).unwrap();
    let cx = Context::default().resuming(suspension);
    let outcome = ann.call_with("call_tool", arguments, cx).await;

    assert_eq!(outcome.text(), "deleted 7");
}

#[tokio::test]
async fn by_default_a_model_gets_the_search_above_100_tools() {
    for (count, offered) in [(100, 100), (101, 3)] {
        let mut builder = Toolkit::builder();
        for number in 0..count {
            let spec = ToolSpec::new(format!("tool_{number}"), "Does nothing.");
            builder = builder.tool(FnTool::new(spec, async |_, _| Ok("done")));
        }
        let toolkit = builder.build().await.unwrap();
        let model = ScriptedModel::new().text("hi");

        let client = Client::with_provider(model.clone());
        client.run("go", &toolkit).await.unwrap();

        assert_eq!(model.requests()[0].tools().len(), offered);
    }
}

/// Refuses each call with the name under which it sees the tool.
struct NamingHook;

#[async_trait]
impl ToolHooks for NamingHook {
    async fn before(&self, spec: &ToolSpec, _: &mut Value, _: &Context) -> Result<(), ToolError> {
        Err(ToolError::new(format!("saw {}", spec.name())))
    }
}

#[tokio::test]
async fn a_hook_sees_the_tool_behind_call_tool() {
    let toolkit = builder().hooks(NamingHook).build().await.unwrap();
    let model = ScriptedModel::new()
        .call("call_tool", json!({ "name": "add" }))
        .text("ok");

    let run = searching_client(&model).run("go", &toolkit).await.unwrap();

    assert_eq!(run.calls[0].1.text, "saw add");
}

/// Searches tools with these names and descriptions, and returns the names of those that are found,
/// best first. Ties keep the order of `tools`, so each test lists its best match last.
async fn ranking(query: &str, tools: &[(&'static str, &str)]) -> Vec<&'static str> {
    let mut builder = Toolkit::builder();
    for (name, description) in tools {
        let spec = ToolSpec::new(*name, *description);
        builder = builder.tool(FnTool::new(spec, async |_, _| Ok("done")));
    }
    let toolkit = builder.build().await.unwrap();
    let model = ScriptedModel::new()
        .call("search_tools", json!({ "query": query }))
        .text("ok");
    let client = Client::with_provider(model).tool_search(ToolSearch::above(1));

    let run = client.run("go", &toolkit).await.unwrap();

    let name_in = |line: &str| {
        let mut names = tools.iter().map(|(name, _)| *name);
        names.find(|name| line.contains(&format!("{name}: ")))
    };
    run.calls[0].1.text.lines().filter_map(name_in).collect()
}

#[tokio::test]
async fn a_rare_word_counts_for_more_than_a_common_one() {
    let tools = [
        ("a", "Lists orders."),
        ("b", "Lists people."),
        ("c", "Deletes files."),
        ("d", "Sends invoices."),
    ];

    assert_eq!(ranking("listing invoice", &tools).await, ["d", "a", "b"]);
}

#[tokio::test]
async fn a_word_counts_for_more_in_the_name_or_the_first_line_than_further_down() {
    let further_down = ("a", "Sends mail.\nTakes refunds.");

    for better in [
        ("refund", "Sends mail.\nTakes money."),
        ("b", "Sends refunds.\nTakes mail."),
    ] {
        assert_eq!(
            ranking("refund", &[further_down, better]).await,
            [better.0, "a"]
        );
    }
}

#[tokio::test]
async fn search_tools_finds_a_tool_by_the_name_of_a_parameter() {
    let spec = ToolSpec::new("ship", "Sends a parcel.");
    let spec = spec.with_input_schema(json!({ "properties": { "postcode": {} } }));
    let builder = builder().tool(FnTool::new(spec, async |_, _| Ok("done")));
    let toolkit = builder.build().await.unwrap();
    let model = ScriptedModel::new()
        .call("search_tools", json!({ "query": "postcodes" }))
        .text("ok");

    let run = searching_client(&model).run("go", &toolkit).await.unwrap();

    assert_has(&run.calls[0].1.text, &["ship: Sends"]);
}
