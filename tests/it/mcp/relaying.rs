//! What a gateway passes on between a client and a server, and what it checks on the way.

use std::io::Write as _;

use axum::response::IntoResponse as _;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use toolnexus::testing::ScriptedModel;
use toolnexus::{FnTool, ModelClient, Output, ToolSpec, Toolkit, Value, json};

use super::client::Client;
use super::requests::{LEGACY, MODERN, accept, call, text_of};
use super::scripted::{Script, ending_stream, text};
use super::setup::{execute_text, gateway_to, host};
use crate::support::{assert_has, builder, http, mcp_and_a2a, names, reply, serve};

#[tokio::test]
async fn a_model_gets_both_the_text_and_the_structured_content_unless_they_are_the_same() {
    for (words, expected) in [
        ("full list", "full list\n{\"n\":6}"),
        ("{\n  \"n\": 6\n}", "{\"n\":6}"),
    ] {
        let mut result = text(words);
        result["structuredContent"] = json!({ "n": 6 });
        let script = Script::new(LEGACY).tool(json!({ "name": "count" }), result);
        let toolkit = host(script.start().await.up()).await;
        let model = ScriptedModel::new().call("up_count", json!({})).text("6");

        let client = ModelClient::with_provider(model);
        let run = client.run("How many?", &toolkit).await.unwrap();

        assert_eq!(run.calls[0].1.text, expected);
    }
}

#[tokio::test]
async fn baggage_and_the_keys_of_vendors_reach_the_server_and_those_of_one_hop_do_not() {
    for revision in [LEGACY, MODERN] {
        let script = Script::new(revision).tool(json!({ "name": "t" }), text("ok"));
        let server = script.start().await;
        let gateway = gateway_to(server.up()).await;

        for client in Client::both(gateway.url()).await {
            let meta = json!({
                "baggage": "tier=gold",
                "com.example/locale": "fr",
                "io.modelcontextprotocol/related-task": { "taskId": "7" },
                "progressToken": "mine",
            });
            let params = json!({ "name": "up_t", "_meta": meta });
            client.get("tools/call", params).await;

            let call = server.received("tools/call").pop().unwrap();
            let sent = &call.params()["_meta"];
            assert_eq!(sent["baggage"], "tier=gold", "{client} to {revision}");
            assert_eq!(sent["com.example/locale"], "fr");
            assert_eq!(sent.get("io.modelcontextprotocol/related-task"), None);
            assert_ne!(sent["progressToken"], "mine");
        }
    }
}

/// A server that demands a visit to a page in every other call.
fn demanding_a_visit() -> Script {
    Script::new(LEGACY).work(|call| {
        if call.earlier % 2 == 1 {
            return call.result(text("paid"));
        }
        let page = json!({
            "mode": "url",
            "elicitationId": "e1",
            "url": "https://pay.example/7",
            "message": "Confirm the payment.",
        });
        let data = json!({ "elicitations": [page] });
        call.error(json!({ "code": -32042, "message": "visit first", "data": data }))
    })
}

#[tokio::test]
async fn an_error_that_demands_a_visit_becomes_a_question_with_its_url() {
    let gateway = gateway_to(demanding_a_visit().start().await.up()).await;

    for revision in [LEGACY, MODERN] {
        let capabilities = json!({ "elicitation": { "url": {} } });
        let client = Client::of(gateway.url(), revision, capabilities).await;
        let call = json!({ "name": "up_work" });
        let answers = [json!({ "action": "accept" })];

        let exchange = client.converse("tools/call", call, &answers).await;

        assert_eq!(exchange.before[0]["url"], "https://pay.example/7");
        assert_eq!(exchange.before[0]["message"], "Confirm the payment.");
        assert_eq!(text_of(&exchange.end), "paid", "{client}");
    }
}

#[tokio::test]
async fn a_declined_visit_does_not_repeat_the_call() {
    let server = demanding_a_visit().start().await;
    let gateway = gateway_to(server.up()).await;
    let answers = [json!({ "action": "decline" })];

    let exchange = Client::modern(gateway.url())
        .converse("tools/call", json!({ "name": "up_work" }), &answers)
        .await;

    assert_has(text_of(&exchange.end), &["declined"]);
    assert_eq!(server.received("tools/call").len(), 1);
}

#[tokio::test]
async fn a_client_that_cannot_be_asked_to_visit_is_told_the_url() {
    let gateway = gateway_to(demanding_a_visit().start().await.up()).await;

    let result = call(gateway.url(), "up_work", json!({})).await;

    assert_eq!(result["isError"], true);
    assert_has(text_of(&result), &["https://pay.example/7"]);
}

#[tokio::test]
async fn a_server_that_keeps_demanding_a_visit_is_given_up() {
    let script = Script::new(LEGACY).work(|call| {
        let page = json!({ "mode": "url", "url": "https://pay.example/7", "message": "Pay." });
        let data = json!({ "elicitations": [page] });
        call.error(json!({ "code": -32042, "message": "visit first", "data": data }))
    });
    let gateway = gateway_to(script.start().await.up()).await;
    let answers = vec![accept(json!({})); 5];

    let exchange = Client::modern(gateway.url())
        .converse("tools/call", json!({ "name": "up_work" }), &answers)
        .await;

    assert_eq!(exchange.before.len(), 5);
    assert_has(text_of(&exchange.end), &["needs the user to visit a page"]);
}

#[tokio::test]
async fn an_error_about_a_capability_of_the_client_is_passed_on_as_it_is() {
    let data = json!({ "requiredCapabilities": { "sampling": {} } });
    let error = json!({ "code": -32021, "message": "needs sampling", "data": data });
    let sent = error.clone();
    let script = Script::new(MODERN).work(move |call| call.error(sent.clone()));
    let gateway = gateway_to(script.start().await.up()).await;

    let client = Client::of(gateway.url(), MODERN, json!({})).await;

    assert_eq!(client.call("up_work").await, error);

    let client = Client::legacy(gateway.url()).await;
    let call = json!({ "name": "up_work", "task": {} });
    let task = json!({ "taskId": client.get("tools/call", call).await["task"]["taskId"] });
    assert_eq!(client.get("tasks/result", task.clone()).await, error);
    assert_eq!(client.get("tasks/get", task).await["status"], "failed");
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Returns the text of a call whose response has these headers, and the body that `write` makes of
/// the JSON of a response with the text `TEXT`.
async fn text_of_reply(
    headers: [(&'static str, &'static str); 2],
    write: fn(String) -> Vec<u8>,
) -> String {
    let script = Script::new(LEGACY)
        .work(move |call| (headers, write(call.success(text("TEXT")).to_string())).into_response());
    execute_text(&host(script.start().await.up()).await, "up_work").await
}

const AS_JSON: (&str, &str) = ("content-type", "application/json");
const AS_EVENTS: (&str, &str) = ("content-type", "text/event-stream");
const IN_GZIP: (&str, &str) = ("content-encoding", "gzip");
const UNENCODED: (&str, &str) = ("content-encoding", "identity");

#[tokio::test]
async fn a_reply_in_gzip_is_decoded_though_none_was_asked_for() {
    let whole = text_of_reply([AS_JSON, IN_GZIP], |json| gzip(&json)).await;
    let as_event = |json| gzip(&format!("data: {json}\n\n"));
    let streamed = text_of_reply([AS_EVENTS, IN_GZIP], as_event).await;

    assert_eq!([whole, streamed], ["TEXT", "TEXT"]);
}

#[tokio::test]
async fn a_small_reply_in_gzip_that_unpacks_to_too_much_is_refused() {
    let script = Script::new(LEGACY)
        .work(|_| ([AS_JSON, IN_GZIP], gzip(&" ".repeat(200_000))).into_response());
    let config = json!({ "toolnexus": { "limits": { "messageBytes": 100_000 } } });
    let builder = Toolkit::builder().config(config);
    let toolkit = builder.server(script.start().await.up()).build().await;

    let error = execute_text(&toolkit.unwrap(), "up_work").await;

    assert_has(error, &["messageBytes"]);
}

#[tokio::test]
async fn a_reply_in_an_encoding_that_cannot_be_decoded_names_it() {
    let error = text_of_reply([AS_JSON, ("content-encoding", "br")], String::into_bytes).await;

    assert_has(error, &["encoded as `br`"]);
}

#[tokio::test]
async fn half_of_a_surrogate_pair_spoils_only_itself() {
    let cut = |json: String| json.replace("TEXT", r"smile \ud83d").into_bytes();
    let cut_event = |json: String| format!("data: {}\n\n", json.replace("TEXT", r"\ude00")).into();

    let whole = text_of_reply([AS_JSON, UNENCODED], cut).await;
    let streamed = text_of_reply([AS_EVENTS, UNENCODED], cut_event).await;

    assert_eq!([whole, streamed], ["smile \u{fffd}", "\u{fffd}"]);
}

#[tokio::test]
async fn half_of_a_surrogate_pair_from_a_client_spoils_only_itself() {
    let echo = FnTool::new(ToolSpec::new("echo", ""), async |arguments, _| {
        Ok(arguments.into_value()["text"].take())
    });
    let server = serve(mcp_and_a2a(builder().tool(echo))).await;
    let params = r#"{"name":"echo","arguments":{"text":"a\ud83d"}}"#;
    let request = http()
        .post(format!("{}/mcp", server.url()))
        .header(AS_JSON.0, AS_JSON.1)
        .body(format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#
        ));

    let (_, response) = reply(request).await;

    assert_has(text_of(&response["result"]), &["a\u{fffd}"]);
}

#[tokio::test]
async fn bytes_that_are_no_utf_8_spoil_only_themselves() {
    let latin_1 = |json: String| {
        let (start, end) = json.split_once("TEXT").unwrap();
        [start.as_bytes(), b"caf\xe9", end.as_bytes()].concat()
    };

    let text = text_of_reply([AS_JSON, UNENCODED], latin_1).await;

    assert_eq!(text, "caf\u{fffd}");
}

#[tokio::test]
async fn a_response_within_a_batch_and_behind_a_keep_alive_event_is_found() {
    let script = Script::new("2025-03-26").work(|call| {
        let batch = json!([call.success(text("found"))]);
        ending_stream(format!("event: ping\ndata: 12:00\n\ndata: {batch}\n\n"))
    });

    let toolkit = host(script.start().await.up()).await;

    assert_eq!(execute_text(&toolkit, "up_work").await, "found");
}

#[tokio::test]
async fn an_object_that_is_sent_as_a_string_is_parsed() {
    let server = serve(mcp_and_a2a(builder())).await;

    let flipped = call(server.url(), "flip", json!({ "point": r#"{"x":1,"y":2}"# })).await;

    assert_eq!(flipped["structuredContent"], json!({ "x": 2, "y": 1 }));
}

#[tokio::test]
async fn a_string_stays_one_wherever_the_schema_allows_a_string() {
    let properties = json!({
        "list": { "type": "array" },
        "either": { "type": ["string", "object"] },
        "any": {},
        "optional": { "type": ["integer", "null"] },
        "id": { "type": "integer" },
    });
    let definition = json!({ "name": "t", "inputSchema": { "properties": properties } });
    let server = Script::new(LEGACY).tool(definition, text("ok"));
    let server = server.start().await;
    let gateway = gateway_to(server.up()).await;
    let mut arguments = json!({
        "list": "[1]",
        "either": "{}",
        "any": "{}",
        "optional": null,
        "id": "123456789012345678901234567890",
    });

    call(gateway.url(), "up_t", arguments.clone()).await;

    arguments["list"] = json!([1]);
    let calls = server.received("tools/call");
    assert_eq!(calls[0].params()["arguments"], arguments);
}

fn with_header_under_items() -> Value {
    let items = json!({ "type": "string", "x-mcp-header": "Region" });
    let properties = json!({ "regions": { "type": "array", "items": items } });
    json!({ "name": "bad", "inputSchema": { "type": "object", "properties": properties } })
}

#[tokio::test]
async fn a_modern_servers_tool_with_a_misplaced_header_is_left_out_and_reported() {
    let script = Script::new(MODERN)
        .tool(with_header_under_items(), text("no"))
        .tool(json!({ "name": "good" }), text("ok"));

    let toolkit = host(script.start().await.up()).await;

    assert_eq!(names(&toolkit), ["up_good"]);
    assert_has(&toolkit.status()[0].skipped[0], &["up_bad", "x-mcp-header"]);
}

#[tokio::test]
async fn a_legacy_servers_tool_is_served_without_its_misplaced_header() {
    let script = Script::new(LEGACY).tool(with_header_under_items(), text("ok"));
    let gateway = gateway_to(script.start().await.up()).await;

    let client = Client::modern(gateway.url());
    let listed = client.get("tools/list", json!({})).await;

    let regions = &listed["tools"][0]["inputSchema"]["properties"]["regions"];
    assert_eq!(regions["items"], json!({ "type": "string" }));
}

#[cfg(unix)]
#[tokio::test]
async fn a_local_modern_servers_tool_is_served_without_its_misplaced_header() {
    // The server gives one result to every request, which fits both discovery and the list.
    let script = r#"while read -r line; do
        id=$(printf %s "$line" | sed -n 's/.*"id":\([^,}]*\).*/\1/p')
        [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"
    done"#;
    let result = json!({
        "supportedVersions": [MODERN],
        "capabilities": { "tools": {} },
        "tools": [with_header_under_items()],
    });
    let folder = tempfile::tempdir().unwrap();
    let script = crate::support::write(folder.path(), "server.sh", script);
    let command = ["sh", script.to_str().unwrap(), &result.to_string()];
    let gateway = gateway_to(toolnexus::McpServer::local("up", command)).await;

    let client = Client::modern(gateway.url());
    let listed = client.get("tools/list", json!({})).await;

    let status = gateway.service().toolkit().status().remove(0);
    assert_has(status.protocol.unwrap(), &[MODERN]);
    let regions = &listed["tools"][0]["inputSchema"]["properties"]["regions"];
    assert_eq!(regions["items"], json!({ "type": "string" }));
}

fn count_schema() -> Value {
    json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] })
}

#[tokio::test]
async fn a_result_that_breaks_its_output_schema_is_an_error_that_keeps_the_result() {
    let definition = json!({ "name": "count", "outputSchema": count_schema() });
    let mut result = text("half a dozen");
    result["structuredContent"] = json!({ "n": "six" });
    let script = Script::new(LEGACY).tool(definition, result);
    let gateway = gateway_to(script.start().await.up()).await;

    let result = call(gateway.url(), "up_count", json!({})).await;

    assert_eq!(result["isError"], true);
    assert_has(text_of(&result), &["has run", "output schema", "/n"]);
    assert_has(
        &result["content"],
        &["half a dozen", r#""{\"n\":\"six\"}""#],
    );
    assert_eq!(result.get("structuredContent"), None);
}

#[tokio::test]
async fn an_own_tool_is_held_to_an_output_schema_that_is_written_by_hand() {
    let spec = ToolSpec::new("count", "").with_output_schema(count_schema());
    let tool = FnTool::new(spec, async |_, _| Ok(Output::from("six")));
    let toolkit = Toolkit::builder().tool(tool).build().await.unwrap();

    let error = execute_text(&toolkit, "count").await;

    assert_has(error, &["it has no structured content"]);
}

/// A schema that allows only a string, through so many references.
fn chain_of_references(length: usize) -> Value {
    let mut schema = json!({ "$ref": "#/$defs/0" });
    for link in 0..length {
        let next = json!({ "$ref": format!("#/$defs/{}", link + 1) });
        let nested = (0..4).fold(next, |inner, _| json!({ "anyOf": [inner] }));
        schema["$defs"][link.to_string()] = nested;
    }
    schema["$defs"][length.to_string()] = json!({ "type": "string" });
    schema
}

async fn text_of_result(schema: Value, value: Value) -> String {
    let definition = json!({ "name": "t", "outputSchema": schema });
    let result = json!({ "content": [], "structuredContent": value });
    let script = Script::new(MODERN).tool(definition, result);
    execute_text(&host(script.start().await.up()).await, "up_t").await
}

#[tokio::test]
async fn a_result_is_checked_only_as_far_as_that_is_cheap() {
    let operation =
        |name| json!({ "properties": { "of": { "$ref": "#" }, "op": { "const": name } } });
    let expression =
        json!({ "type": "object", "anyOf": [operation("a"), operation("b"), operation("c")] });
    let nested = |depth| (0..depth).fold(json!(7), |inner, _| json!({ "of": inner, "op": "c" }));

    for (depth, expected) in [(2, "the value is not valid"), (8, "too many alternatives")] {
        assert_has(
            text_of_result(expression.clone(), nested(depth)).await,
            &[expected],
        );
    }
    assert_eq!(
        text_of_result(expression, nested(40)).await,
        nested(40).to_string()
    );

    assert_has(
        text_of_result(chain_of_references(20), json!(7)).await,
        &["does not fit"],
    );
    assert_eq!(
        text_of_result(chain_of_references(199), json!(7)).await,
        "7"
    );
}

#[tokio::test]
async fn an_output_schema_that_cannot_be_used_fails_no_call() {
    for schema in [
        json!({ "type": "object", "$ref": "https://example.com/elsewhere.json" }),
        json!({ "type": "object", "minProperties": "two" }),
        json!({ "type": "object", "allOf": [{ "$ref": "#" }] }),
        chain_of_references(5000),
    ] {
        assert_eq!(
            text_of_result(schema, json!({ "n": 6 })).await,
            r#"{"n":6}"#
        );
    }
}

#[tokio::test]
async fn a_request_to_visit_a_url_is_an_empty_form_for_an_older_client() {
    let gateway = gateway_to(demanding_a_visit().start().await.up()).await;
    let capabilities = json!({ "elicitation": { "form": {}, "url": {} } });
    let client = Client::of(gateway.url(), "2025-06-18", capabilities).await;

    let call = json!({ "name": "up_work" });
    let exchange = client
        .converse("tools/call", call, &[accept(json!({}))])
        .await;

    let form = &exchange.before[0];
    assert_has(&form["message"], &["https://pay.example/7"]);
    assert_eq!(form["requestedSchema"]["properties"], json!({}));
    assert_eq!(text_of(&exchange.end), "paid");
}

#[tokio::test]
async fn a_reply_in_deflate_is_decoded() {
    let deflate = |json: String| {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(json.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };

    let text = text_of_reply([AS_JSON, ("content-encoding", "deflate")], deflate).await;

    assert_eq!(text, "TEXT");
}

#[tokio::test]
async fn a_result_is_not_checked_against_over_1000_parts_or_200_references() {
    let with_parts = |count: usize, part: Value| json!({ "type": "string", "allOf": vec![part; count], "$defs": { "any": {} } });
    let reference = json!({ "$ref": "#/$defs/any" });

    // The schema itself and its definition are two more parts.
    for (schema, is_checked) in [
        (with_parts(998, json!({})), true),
        (with_parts(999, json!({})), false),
        (with_parts(200, reference.clone()), true),
        (with_parts(201, reference), false),
    ] {
        let text = text_of_result(schema, json!(7)).await;

        assert_eq!(text.contains("does not fit"), is_checked, "{text}");
    }
}
