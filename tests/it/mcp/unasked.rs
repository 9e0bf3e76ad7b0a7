//! What a server gets when its question is put to nobody.

use toolnexus::{McpServer, json};

use super::client::Client;
use super::requests::{LEGACY, MODERN, text_of};
use super::scripted::Script;
use super::setup::{execute_text, gateway_to, host};
use crate::support::{
    assert_has, builder, mcp_and_a2a, mock, serve, suspended, wait_until, with_timeout,
};

#[tokio::test]
async fn a_legacy_server_gets_an_error_for_a_question_that_may_belong_to_another_call() {
    let toolkit = host(mock(&["counting"])).await;
    let _open = suspended(with_timeout(toolkit.execute("up_ask", json!({}))).await);

    execute_text(&toolkit, "up_ask").await;

    assert_eq!(execute_text(&toolkit, "up_extra0").await, "1");
}

#[tokio::test]
async fn a_legacy_server_gets_an_error_for_a_question_that_the_client_cannot_answer() {
    let gateway = gateway_to(mock(&["counting"])).await;
    let client = Client::of(gateway.url(), LEGACY, json!({})).await;

    client.call("up_ask").await;

    wait_until(async || text_of(&client.call("up_extra0").await) == "1").await;
}

#[tokio::test]
async fn a_modern_server_gets_no_reply_to_a_question_that_the_client_cannot_answer() {
    let schema = json!({ "type": "object", "properties": {} });
    let params = json!({ "message": "Go on?", "requestedSchema": schema });
    let question = json!({ "method": "elicitation/create", "params": params });
    let asking = json!({ "resultType": "input_required", "inputRequests": { "q": question } });
    let server = Script::new(MODERN)
        .tool(json!({ "name": "t" }), asking)
        .start()
        .await;
    let gateway = gateway_to(server.up()).await;
    let client = Client::of(gateway.url(), LEGACY, json!({})).await;

    let result = client.call("up_t").await;

    assert_eq!(result["isError"], true, "{result}");
    assert_eq!(server.received("tools/call").len(), 1);
}

#[tokio::test]
async fn over_sse_nobody_is_asked_while_several_calls_are_in_flight() {
    let server = serve(mcp_and_a2a(builder())).await;
    let toolkit = host(McpServer::remote("up", format!("{}/mcp/sse", server.url()))).await;
    let _open = suspended(with_timeout(toolkit.execute("up_enrol", json!({}))).await);

    let second = execute_text(&toolkit, "up_enrol").await;

    assert_has(second, &["nobody saw or declined"]);
}
