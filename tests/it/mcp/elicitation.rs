//! How the server puts a tool's questions to a client.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use toolnexus::testing::McpClient;
use toolnexus::{Context, Value, json};

use super::requests::{
    accept, error, initialize, legacy, modern, next_message, post_in_session, result, stream,
    text_of,
};
use crate::support::{assert_has, builder, mcp_and_a2a, serve, suspended, tokens};

#[tokio::test]
async fn a_legacy_client_gets_each_question_as_a_request() {
    let server = serve(mcp_and_a2a(builder())).await;
    let session = initialize(server.url(), json!({ "elicitation": {} })).await;
    let request = legacy(server.url(), "tools/call", json!({ "name": "enrol" }));
    let mut messages = stream(request.header("mcp-session-id", &session)).await;

    for (prompt, value_type, value) in [
        ("Name?", "string", json!("Ann")),
        ("Age?", "integer", json!(41)),
    ] {
        let question = next_message(&mut messages).await;
        let fields = &question["params"]["requestedSchema"]["properties"];
        assert_eq!(question["params"]["message"], prompt);
        assert_eq!(fields["value"]["type"], value_type, "{prompt}");

        let answer = accept(json!({ "value": value }));
        let response = json!({ "jsonrpc": "2.0", "id": question["id"], "result": answer });
        let status = post_in_session(server.url(), &session, response).await;
        assert_eq!(status, 202, "{prompt}");
    }

    let response = next_message(&mut messages).await;
    assert_eq!(text_of(&response["result"]), "Ann is 41");
}

/// The parameters of a call of `delete`, from a modern client that supports elicitation.
fn delete_params(id: &str) -> Value {
    json!({
        "name": "delete",
        "arguments": { "id": id },
        "_meta": { "capabilities": { "elicitation": {} } },
    })
}

fn with_first_character_changed(text: &str) -> String {
    let other = if text.starts_with('A') { 'B' } else { 'A' };
    format!("{other}{}", &text[1..])
}

#[tokio::test]
async fn request_state_is_good_once_for_one_caller_and_one_call() {
    let server = serve(mcp_and_a2a(builder()).authenticate(tokens())).await;

    // The first call returns a question, and the state to send back with the answer.
    let first_call = modern(server.url(), "tools/call", delete_params("7"));
    let asked = result(first_call.bearer_auth("ann-token")).await;
    let questions = asked["inputRequests"].as_object().unwrap();
    let (key, question) = questions.iter().next().unwrap();
    assert_eq!(asked["resultType"], "input_required");
    assert_eq!(question["params"]["message"], "Delete 7?");
    let state = asked["requestState"].as_str().unwrap();

    let approve = |id: &str, token: &str, state: &str| {
        let mut params = delete_params(id);
        params["requestState"] = state.into();
        params["inputResponses"] = json!({ key: { "action": "accept" } });
        modern(server.url(), "tools/call", params).bearer_auth(token)
    };

    let other_arguments = error(approve("8", "ann-token", state)).await;
    assert_has(&other_arguments["message"], &["was not issued"]);

    let other_caller = error(approve("7", "bob-token", state)).await;
    assert_has(&other_caller["message"], &["was not issued"]);

    let tampered_state = with_first_character_changed(state);
    let tampered = error(approve("7", "ann-token", &tampered_state)).await;
    assert_has(&tampered["message"], &["was not issued"]);

    // Those refusals have not used the state up.
    let deleted = result(approve("7", "ann-token", state)).await;
    assert_eq!(text_of(&deleted), "deleted 7");

    let repeated = error(approve("7", "ann-token", state)).await;
    assert_has(&repeated["message"], &["used already"]);
}

#[tokio::test(start_paused = true)]
async fn request_state_expires() {
    let service = mcp_and_a2a(builder()).build().await.unwrap();
    let client = McpClient::new(&service);
    let arguments = json!({ "id": "7" });
    let mut suspension = suspended(client.call("delete", arguments.clone()).await);
    suspension.answer(suspension.request().approve()).unwrap();

    tokio::time::advance(Duration::from_secs(16 * 60)).await;
    let cx = Context::default().resuming(suspension);
    let outcome = client.call_with("delete", arguments, cx).await;

    assert_has(outcome.text(), &["has expired"]);
}

#[tokio::test]
async fn request_state_does_not_show_what_it_holds() {
    let server = serve(mcp_and_a2a(builder())).await;

    let asked = result(modern(server.url(), "tools/call", delete_params("private"))).await;

    let state = asked["requestState"].as_str().unwrap();
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(state).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("private"));
}

#[tokio::test(start_paused = true)]
async fn request_state_is_valid_for_as_long_as_question_ttl_ms_says() {
    let limits = json!({ "toolnexus": { "limits": { "questionTtlMs": 60_000 } } });
    let service = mcp_and_a2a(builder().config(limits)).build().await.unwrap();
    let client = McpClient::new(&service);

    for (seconds, expected) in [(55, "deleted 7"), (65, "has expired")] {
        let arguments = json!({ "id": "7" });
        let mut suspension = suspended(client.call("delete", arguments.clone()).await);
        suspension.answer(suspension.request().approve()).unwrap();

        tokio::time::advance(Duration::from_secs(seconds)).await;
        let cx = Context::default().resuming(suspension);
        let outcome = client.call_with("delete", arguments, cx).await;

        assert_has(outcome.text(), &[expected]);
    }
}
