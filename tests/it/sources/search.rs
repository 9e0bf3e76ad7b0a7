//! The search that stands for a large toolkit.

use toolnexus::llm::Status;
use toolnexus::testing::{McpClient, ScriptedModel};
use toolnexus::{Approval, Client, Context, Rule, ToolSearch, json};

use crate::support::{assert_has, both, builder, names, suspended, tokens};

#[tokio::test]
async fn past_the_threshold_a_model_sees_a_small_stable_set_and_approvals_see_the_real_tool() {
    let toolkit = builder()
        .approval(Approval::tools(["add"]))
        .build()
        .await
        .unwrap();
    let model = ScriptedModel::new()
        .calls([
            (
                "search_tools",
                json!({ "query": "adding an integer", "limit": 1 }),
            ),
            ("search_tools", json!({ "query": "addend" })),
            ("search_tools", json!({ "query": "zebra" })),
        ])
        .calls([
            ("describe_tool", json!({ "name": "add" })),
            ("describe_tool", json!({ "name": "ad" })),
            ("call_tool", json!({})),
            ("call_tool", json!({ "name": "ad" })),
        ])
        .call(
            "call_tool",
            json!({ "name": "add", "arguments": r#"{"a": "2", "b": 3}"# }),
        )
        .text("5");
    let client =
        Client::with_provider(model.clone()).tool_search(ToolSearch::above(9).pin(["who*"]));
    let Status::Pending(pending) = client.run("go", &toolkit).await.unwrap().status else {
        panic!()
    };
    assert_has(pending.request().prompt(), &["Allow `add`"]);
    let answer = pending.request().approve();
    let results = client
        .resume(pending, answer, &toolkit)
        .await
        .unwrap()
        .calls;
    let expected = [
        "add: Add two integers.",
        "add: Add",
        "No tool matches",
        "The first addend.",
        "did you mean `add`",
        "`name`",
        "did you mean `add`",
        "5",
    ];
    assert_eq!(results.len(), expected.len());
    results
        .iter()
        .zip(expected)
        .for_each(|((_, result), expected)| assert_has(&result.text, &[expected]));
    for request in model.requests() {
        assert_eq!(
            request
                .tools()
                .iter()
                .map(|tool| tool.spec().name())
                .collect::<Vec<_>>(),
            ["search_tools", "describe_tool", "call_tool", "whoami"]
        );
    }

    let model = ScriptedModel::new().text("hi");
    Client::with_provider(model.clone())
        .tool_search(ToolSearch::above(10))
        .run("go", &toolkit)
        .await
        .unwrap();
    assert_eq!(model.requests()[0].tools().len(), 10);
}

#[tokio::test]
async fn a_gateway_offers_the_same_within_each_callers_rules() {
    let config = json!({ "toolnexus": { "toolSearch": { "threshold": 2, "gateway": true } } });
    let app = both(builder().config(config))
        .authenticate(tokens())
        .allow(Rule::callers(["ann"]).tools(["*"]).except_tools(["flip"]));
    let service = app
        .allow(Rule::callers(["bob"]).tools(["add"]))
        .build()
        .await
        .unwrap();
    let [ann, bob] = ["ann", "bob"].map(|name| {
        McpClient::new(&service).header("Authorization", &format!("Bearer {name}-token"))
    });
    assert_eq!(
        [
            names(ann.toolkit().await.unwrap()),
            names(bob.toolkit().await.unwrap())
        ],
        [
            &["search_tools", "describe_tool", "call_tool"][..],
            &["add"]
        ]
    );
    assert!(
        !ann.call("search_tools", json!({ "query": "flip swap axes" }))
            .await
            .text()
            .contains("flip")
    );
    for tool in ["describe_tool", "call_tool"] {
        assert_has(
            ann.call(tool, json!({ "name": "flip" })).await.text(),
            &["unknown tool `flip`"],
        );
    }
    let arguments = json!({ "name": "delete", "arguments": { "id": "7" } });
    let mut asked = suspended(ann.call("call_tool", arguments.clone()).await);
    asked.answer(asked.request().approve()).unwrap();
    assert_eq!(
        ann.call_with("call_tool", arguments, Context::default().resuming(asked))
            .await
            .text(),
        "deleted 7"
    );
}
