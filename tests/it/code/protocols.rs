//! A script as each kind of client sees it, and over tools of other programs.

use futures_util::StreamExt as _;
use toolnexus::a2a::{self, TaskState};
use toolnexus::llm::Budget;
use toolnexus::{A2aProfile, App, Limits, McpProfile, McpServer, Message, Server, Toolkit, json};

use super::shop::Shop;
use super::{approve, resume, run, script};
use crate::a2a::task;
use crate::mcp::{Client, accept, initialize, legacy, modern, result, text_of};
use crate::support::{assert_has, events, http, mock, serve, suspended, with_timeout};

const ASKING: &str = "
    const paid = await Promise.all([tools.pay({ id: 'a' }), tools.pay({ id: 'b' })]);
    return { paid, then: await Promise.all(paid.map((id) => tools.delete({ id }))) }";
const RESULT: &str = r#"{"paid":["a","b"],"then":["deleted a","deleted b"]}"#;

async fn serve_shop(shop: &Shop) -> Server {
    let app = App::new(shop.builder()).mcp(McpProfile::new().code_mode());
    serve(app.a2a(A2aProfile::new())).await
}

#[tokio::test]
async fn the_questions_of_a_script_reach_an_mcp_client_of_either_era() {
    let shop = Shop::default();
    let server = serve_shop(&shop).await;
    for (round, client) in Client::both(server.url()).await.into_iter().enumerate() {
        let call = json!({ "name": "run_code", "arguments": script(ASKING) });
        let answers = [accept(json!({})), accept(json!({}))];

        let heard = client.converse("tools/call", call, &answers).await;

        assert_eq!(text_of(&heard.end), RESULT);
        assert_eq!(heard.end["structuredContent"]["paid"], json!(["a", "b"]));
        assert_eq!(shop.effects()[2 * round..], ["pay a", "pay b"]);
    }
}

#[tokio::test]
async fn the_error_of_a_script_is_an_error_result_over_mcp() {
    let server = serve_shop(&Shop::default()).await;
    for client in Client::both(server.url()).await {
        let call = json!({ "name": "run_code", "arguments": script("await tools.add()") });

        let heard = client.converse("tools/call", call, &[]).await;

        assert_eq!(heard.end["isError"], true);
        assert_has(text_of(&heard.end), &["line 1", "`add` failed"]);
    }
}

#[tokio::test]
async fn on_the_bridge_a_script_is_a_task_and_the_same_message_twice_runs_it_once() {
    let shop = Shop::default();
    let server = serve_shop(&shop).await;
    let bridge = format!("{}/a2a/tools", server.url());
    let bridge = a2a::Client::connect(bridge).await.unwrap();
    let message = Message::user(json!({ "tool": "run_code", "arguments": script(ASKING) }));

    let mut current = task(bridge.send(message.clone()).await);
    assert_eq!(task(bridge.send(message).await).id, current.id);
    for prompt in ["Delete a?", "Delete b?"] {
        let question = current.question().unwrap();
        assert_eq!(question.prompt(), prompt);
        let answer = Message::answer(&current.id, &question.approve());
        current = task(bridge.send(answer).await);
    }

    assert_eq!(current.state(), TaskState::Completed);
    assert_eq!(current.text(), RESULT);
    assert_eq!(shop.effects(), ["pay a", "pay b"]);
}

#[tokio::test]
async fn the_question_of_another_server_suspends_a_script() {
    let shop = Shop::default();
    let server = serve_shop(&shop).await;
    let upstream = McpServer::remote("up", format!("{}/mcp", server.url()));
    let toolkit = Toolkit::builder().server(upstream).build().await.unwrap();
    toolkit.ready().await;
    let toolkit = toolkit.with_code_mode();
    let code = "return [await tools.up_pay({ id: 'a' }), await tools.up_reserve()].join()";

    let suspension = suspended(run(&toolkit, code).await);
    assert_eq!(suspension.request().prompt(), "Keep it?");

    assert_eq!(approve(&toolkit, code, suspension).await.text(), "a,kept");
    assert_eq!(shop.effects(), ["pay a", "hold"]);
}

#[tokio::test]
async fn two_calls_that_ask_do_not_block_each_other_on_a_serial_server() {
    let toolkit = Toolkit::builder().server(mock(&[]).serial());
    let toolkit = toolkit.build().await.unwrap().with_code_mode();
    toolkit.ready().await;
    let code = "return (await Promise.all([tools.up_ask(), tools.up_ask()])).length";

    let mut outcome = run(&toolkit, code).await;
    for _ in 0..2 {
        let mut suspension = suspended(outcome);
        assert_eq!(suspension.request().prompt(), "Which colour?");
        suspension
            .answer(suspension.request().decline("no"))
            .unwrap();
        outcome = resume(&toolkit, code, suspension).await;
    }

    assert_eq!(outcome.text(), "2");
}

#[tokio::test]
async fn a_script_whose_client_cannot_be_asked_fails_and_names_the_calls_that_it_has_made() {
    let server = serve_shop(&Shop::default()).await;
    let call = json!({ "name": "run_code", "arguments": script(ASKING) });

    let ended = result(modern(server.url(), "tools/call", call)).await;

    assert_has(
        text_of(&ended),
        &["does not support elicitation", "`pay`: 2 succeeded"],
    );
}

#[tokio::test]
async fn a_script_whose_question_gets_no_answer_fails_and_names_the_calls_that_it_has_made() {
    let mut limits = Limits::default();
    limits.question_ttl_ms = 50;
    let app = App::new(Shop::default().builder().limits(limits));
    let server = serve(app.mcp(McpProfile::new().code_mode())).await;
    let session = initialize(server.url(), json!({ "elicitation": {} })).await;
    let call = json!({ "name": "run_code", "arguments": script(ASKING) });
    let request = legacy(server.url(), "tools/call", call).header("mcp-session-id", session);

    let messages = events(request.send().await.unwrap());
    let messages: Vec<_> = with_timeout(messages.collect()).await;

    let ended = &messages.last().unwrap()["result"];
    assert_has(text_of(ended), &["questionTtlMs", "`pay`: 2 succeeded"]);
}

/// Serves `app`, and returns the text of a script of twenty calls that an MCP client sends to it.
async fn result_of_twenty_calls(app: App) -> String {
    let code = "for (let i = 0; i < 20; i++) await tools.whoami(); return 'done'";
    let server = serve(app).await;
    let call = json!({ "name": "run_code", "arguments": script(code) });
    let reply = result(legacy(server.url(), "tools/call", call)).await;
    text_of(&reply).to_owned()
}

#[tokio::test]
async fn a_script_counts_as_one_request_against_the_rate_limit() {
    let limits = json!({ "requestsPerSecond": 1, "requestBurst": 2 });
    let config = json!({ "toolnexus": { "limits": limits } });
    let app = App::new(Shop::default().builder().config(config));

    let text = result_of_twenty_calls(app.mcp(McpProfile::new().code_mode())).await;

    assert_eq!(text, "done");
}

#[tokio::test]
async fn the_script_of_an_mcp_client_has_no_budget() {
    let app = App::new(Shop::default().builder())
        .mcp(McpProfile::new().code_mode())
        .task_budget(Budget::new().tool_calls(0))
        .daily_budget(Budget::new().tool_calls(0));

    assert_eq!(result_of_twenty_calls(app).await, "done");
}

#[tokio::test]
async fn on_call_sees_the_script_but_not_its_calls() {
    let shop = Shop::default();
    let seen = shop.clone();
    let profile = McpProfile::new().code_mode();
    let profile = profile.on_call(move |event| seen.note(event.name));

    result_of_twenty_calls(App::new(shop.builder()).mcp(profile)).await;

    assert_eq!(shop.effects(), ["run_code"]);
}

#[tokio::test]
async fn the_config_of_the_mcp_server_can_withhold_run_code() {
    let config = json!({ "mcpServer": { "tools": { "run_code": false } } });
    let app = App::new(Shop::default().builder().config(config));
    let server = serve(app.mcp(McpProfile::new().code_mode())).await;

    let listed = result(legacy(server.url(), "tools/list", json!({}))).await;

    let tools = listed["tools"].as_array().unwrap();
    let has = |name: &str| tools.iter().any(|tool| tool["name"] == name);
    assert!(has("add") && !has("run_code"), "{listed}");
}

#[tokio::test]
async fn the_metrics_count_each_call_of_a_script_under_its_own_tool() {
    let server = serve_shop(&Shop::default()).await;
    let code = "await tools.whoami(); return tools.whoami()";
    let call = json!({ "name": "run_code", "arguments": script(code) });
    result(legacy(server.url(), "tools/call", call)).await;

    let response = http().get(format!("{}/metrics", server.url())).send().await;

    let line = r#"toolnexus_tool_calls_total{outcome="done",source="native",tool="whoami"} 2"#;
    assert_has(response.unwrap().text().await.unwrap(), &[line]);
}

#[tokio::test]
async fn a_script_on_the_bridge_has_no_budget() {
    let app = App::new(Shop::default().builder())
        .mcp(McpProfile::new().code_mode())
        .a2a(A2aProfile::new())
        .task_budget(Budget::new().tool_calls(0))
        .daily_budget(Budget::new().tool_calls(0));
    let server = serve(app).await;
    let bridge = format!("{}/a2a/tools", server.url());
    let bridge = a2a::Client::connect(bridge).await.unwrap();
    let arguments = script("await tools.whoami(); return 'done'");
    let message = Message::user(json!({ "tool": "run_code", "arguments": arguments }));

    let sent = bridge.send(message).await.unwrap();

    assert_eq!(sent.text(), "done");
}
