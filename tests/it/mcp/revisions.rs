//! Each client gets only what its revision allows, whatever the revision of the upstream server.
//!
//! `tests/interop/revisions` has the official SDKs judge the same.

use toolnexus::{Value, json};

use super::client::Client;
use super::requests::{LEGACY, MODERN, accept, text_of};
use super::scripted::{Script, text};
use super::setup::gateway_to;
use crate::support::assert_has;

/// Returns the definition and the result of a modern server's tool, as a client gets them.
async fn through_gateway(definition: Value, result: Value, revision: &str) -> (Value, Value) {
    let server = Script::new(MODERN).tool(definition, result).start().await;
    let gateway = gateway_to(server.up()).await;
    let client = Client::of(gateway.url(), revision, json!({})).await;
    let listed = client.get("tools/list", json!({})).await["tools"][0].take();
    let result = client.call(listed["name"].as_str().unwrap()).await;
    (listed, result)
}

async fn block_for(block: Value, revision: &str) -> Value {
    let result = json!({ "content": [block] });
    let (_, mut result) = through_gateway(json!({ "name": "t" }), result, revision).await;
    result["content"][0].take()
}

#[tokio::test]
async fn an_output_schema_that_is_no_object_is_wrapped_with_its_result_for_a_legacy_client() {
    let schema = json!({ "type": "array", "items": { "type": "integer" } });
    let definition = json!({ "name": "primes", "outputSchema": schema });
    let result = json!({ "content": [], "structuredContent": [2, 3] });

    let (listed, called) = through_gateway(definition.clone(), result.clone(), LEGACY).await;
    assert_eq!(
        listed["outputSchema"],
        json!({ "type": "object", "properties": { "result": schema }, "required": ["result"] })
    );
    assert_eq!(called["structuredContent"], json!({ "result": [2, 3] }));

    let (listed, called) = through_gateway(definition, result, MODERN).await;
    assert_eq!(listed["outputSchema"], schema);
    assert_eq!(called["structuredContent"], json!([2, 3]));
}

#[tokio::test]
async fn the_references_of_a_wrapped_schema_still_lead_to_their_targets() {
    let schema = json!({
        "type": "array",
        "items": { "anyOf": [{ "$ref": "#" }, { "$ref": "#/$defs/leaf" }] },
        "$defs": { "leaf": { "const": { "$ref": "#" } } },
    });
    let definition = json!({ "name": "tree", "outputSchema": schema });
    let result = json!({ "content": [], "structuredContent": [[]] });

    let (listed, _) = through_gateway(definition, result, "2025-06-18").await;

    let inner = &listed["outputSchema"]["properties"]["result"];
    assert_eq!(
        inner["items"]["anyOf"],
        json!([{ "$ref": "#/properties/result" }, { "$ref": "#/properties/result/$defs/leaf" }])
    );
    assert_eq!(inner["$defs"], schema["$defs"], "a constant is no schema");
}

#[tokio::test]
async fn structured_content_that_is_null_is_passed_on_where_it_is_a_value() {
    let result = json!({ "content": [], "structuredContent": null });

    let (_, modern) = through_gateway(json!({ "name": "t" }), result.clone(), MODERN).await;
    let (_, legacy) = through_gateway(json!({ "name": "t" }), result, LEGACY).await;

    assert_eq!(modern.get("structuredContent"), Some(&Value::Null));
    assert_eq!(legacy.get("structuredContent"), None);
}

#[tokio::test]
async fn a_client_from_before_structured_content_gets_it_as_text() {
    let result = json!({ "content": [], "structuredContent": { "n": 6 } });

    let (_, called) = through_gateway(json!({ "name": "t" }), result, "2025-03-26").await;

    assert_eq!(text_of(&called), r#"{"n":6}"#);
}

#[tokio::test]
async fn a_link_becomes_text_in_a_revision_that_has_no_links() {
    let link = json!({ "type": "resource_link", "uri": "d://7", "name": "seven" });

    assert_eq!(block_for(link.clone(), "2025-06-18").await, link);
    assert_eq!(
        block_for(link, "2025-03-26").await,
        json!({ "type": "text", "text": "Resource d://7 (seven)" })
    );
}

#[tokio::test]
async fn a_sound_becomes_a_resource_in_a_revision_that_has_no_sounds() {
    let sound = json!({ "type": "audio", "data": "AAAA", "mimeType": "audio/wav" });

    assert_eq!(block_for(sound.clone(), "2025-03-26").await, sound);
    assert_eq!(
        block_for(sound, "2024-11-05").await["resource"],
        json!({ "uri": "attachment:audio", "mimeType": "audio/wav", "blob": "AAAA" })
    );
}

#[tokio::test]
async fn a_block_that_no_revision_has_becomes_its_json() {
    let video = json!({ "type": "video", "url": "v://1" });

    let block = block_for(video.clone(), MODERN).await;

    assert_eq!(block, json!({ "type": "text", "text": video.to_string() }));
}

#[tokio::test]
async fn members_that_a_server_writes_as_null_are_left_out() {
    let definition = json!({
        "name": "t",
        "title": null,
        "annotations": { "readOnlyHint": null, "title": "T" },
        "inputSchema": { "type": "object", "properties": { "any": true }, "required": null },
    });
    let result = json!({ "content": [{ "type": "text", "text": "hi", "annotations": null }] });

    let (listed, called) = through_gateway(definition, result, LEGACY).await;

    assert_eq!(listed.get("title"), None);
    assert_eq!(listed["annotations"], json!({ "title": "T" }));
    assert_eq!(
        listed["inputSchema"],
        json!({ "type": "object", "properties": { "any": {} } })
    );
    assert_eq!(called["content"], text("hi")["content"]);
}

#[tokio::test]
async fn the_blocks_of_a_prompt_are_fitted_too() {
    let link = json!({ "type": "resource_link", "uri": "d://7", "name": "seven" });
    let messages = json!({ "messages": [{ "role": "user", "content": link }] });
    let script = Script::new(MODERN)
        .capability("prompts", json!({}))
        .always("prompts/list", json!({ "prompts": [{ "name": "p" }] }))
        .always("prompts/get", messages);
    let gateway = gateway_to(script.start().await.up()).await;
    let client = Client::of(gateway.url(), "2025-03-26", json!({})).await;

    let prompt = client.get("prompts/get", json!({ "name": "up_p" })).await;

    assert_eq!(prompt["messages"][0]["content"]["type"], "text");
}

#[tokio::test]
async fn a_time_is_kept_only_in_the_form_that_the_sdks_take() {
    for (time, is_kept) in [
        ("2026-01-12T15:00:58Z", true),
        ("2026-01-12T15:00:58.123456+01:00", true),
        ("2026-01-12T15:00:58.123456", false),
        ("2026-01-12 15:00:58Z", false),
        ("yesterday, at tea-time", false),
    ] {
        let block = json!({ "type": "text", "text": "", "annotations": { "lastModified": time } });

        let block = block_for(block, LEGACY).await;

        assert_eq!(
            block["annotations"]["lastModified"] == time,
            is_kept,
            "{time}"
        );
    }
}

/// A modern server whose tool asks `question`, and then gives the answer as its text.
fn asking(question: Value) -> Script {
    Script::new(MODERN).work(move |call| {
        call.result(match call.params()["inputResponses"].get("q") {
            Some(answer) => text(&answer.to_string()),
            None => json!({ "resultType": "input_required", "inputRequests": { "q": question } }),
        })
    })
}

fn pizza_form() -> Value {
    let fields = json!({
        "size": {
            "type": "string",
            "oneOf": [{ "const": "s", "title": "Small" }, { "const": "l", "title": "Large" }],
        },
        "extras": { "type": "array", "items": { "type": "string", "enum": ["ham", "egg"] } },
    });
    let schema = json!({ "type": "object", "properties": fields, "required": ["extras"] });
    let params = json!({ "message": "Which pizza?", "requestedSchema": schema });
    json!({ "method": "elicitation/create", "params": params })
}

#[tokio::test]
async fn a_newer_form_is_rewritten_for_an_older_client_and_its_answer_is_turned_back() {
    let gateway = gateway_to(asking(pizza_form()).start().await.up()).await;
    let client = Client::of(gateway.url(), "2025-06-18", json!({ "elicitation": {} })).await;

    let answer = accept(json!({ "size": "l", "extras.ham": false, "extras.egg": true }));
    let call = json!({ "name": "up_work" });
    let exchange = client.converse("tools/call", call, &[answer]).await;

    let fields = &exchange.before[0]["requestedSchema"]["properties"];
    assert_eq!(
        fields["size"],
        json!({ "type": "string", "enum": ["s", "l"], "enumNames": ["Small", "Large"] })
    );
    assert_eq!(
        fields["extras.egg"],
        json!({ "type": "boolean", "title": "extras: egg", "default": false })
    );
    let received: Value = serde_json::from_str(text_of(&exchange.end)).unwrap();
    assert_eq!(received, accept(json!({ "size": "l", "extras": ["egg"] })));
}

#[tokio::test]
async fn a_client_from_before_elicitation_is_not_sent_one_even_if_it_declares_it() {
    let gateway = gateway_to(asking(pizza_form()).start().await.up()).await;
    let client = Client::of(gateway.url(), "2025-03-26", json!({ "elicitation": {} })).await;

    let result = client.call("up_work").await;

    assert_eq!(result["isError"], true);
    assert_has(text_of(&result), &["elicitation"]);
}

#[tokio::test]
async fn a_sampling_message_of_several_blocks_is_split_for_an_older_client() {
    let blocks = json!([{ "type": "text", "text": "a" }, { "type": "text", "text": "b" }]);
    let params = json!({ "messages": [{ "role": "user", "content": blocks }], "maxTokens": 5 });
    let question = json!({ "method": "sampling/createMessage", "params": params });
    let gateway = gateway_to(asking(question).start().await.up()).await;
    let client = Client::of(gateway.url(), "2025-06-18", json!({ "sampling": {} })).await;

    let reply = json!({ "role": "assistant", "model": "m", "content": blocks[0] });
    let call = json!({ "name": "up_work" });
    let exchange = client.converse("tools/call", call, &[reply]).await;

    assert_eq!(
        exchange.before[0]["messages"],
        json!([{ "role": "user", "content": blocks[0] }, { "role": "user", "content": blocks[1] }])
    );
}

#[tokio::test]
async fn a_sampling_request_with_tools_goes_only_to_a_client_that_declares_them() {
    let tools = json!([{ "name": "look", "inputSchema": { "type": "object" } }]);
    let params = json!({ "messages": [], "maxTokens": 5, "tools": tools });
    let question = json!({ "method": "sampling/createMessage", "params": params });
    let server = asking(question).start().await;
    let gateway = gateway_to(server.up()).await;
    let capabilities = json!({ "sampling": { "tools": {} } });
    let able = Client::of(gateway.url(), MODERN, capabilities.clone()).await;
    let unable = Client::of(gateway.url(), MODERN, json!({ "sampling": {} })).await;

    let reply = json!({ "role": "assistant", "model": "m", "content": [] });
    let call = json!({ "name": "up_work" });
    let exchange = able.converse("tools/call", call, &[reply]).await;
    let refusal = unable.call("up_work").await;

    assert_eq!(exchange.before[0]["tools"], tools);
    let calls = server.received("tools/call");
    let declared = &calls[0].params()["_meta"]["io.modelcontextprotocol/clientCapabilities"];
    assert_eq!(declared["sampling"], capabilities["sampling"]);
    assert_eq!(refusal["code"], -32021);
    assert_eq!(refusal["data"]["requiredCapabilities"], capabilities);
}

#[tokio::test]
async fn a_member_of_the_wrong_type_is_left_out() {
    let definition = json!({ "name": "t", "annotations": { "readOnlyHint": "yes", "title": "T" } });

    for revision in [LEGACY, MODERN] {
        let (listed, _) = through_gateway(definition.clone(), text("ok"), revision).await;

        assert_eq!(listed["annotations"], json!({ "title": "T" }));
    }
}

#[tokio::test]
async fn a_client_of_2025_11_25_gets_a_multiple_choice_and_several_blocks_as_they_are() {
    let blocks = json!([{ "type": "text", "text": "a" }, { "type": "text", "text": "b" }]);
    let params = json!({ "messages": [{ "role": "user", "content": blocks }], "maxTokens": 5 });
    let sampling = json!({ "method": "sampling/createMessage", "params": params });
    let reply = json!({ "role": "assistant", "model": "m", "content": blocks[0] });

    for (question, member, answer) in [
        (
            pizza_form(),
            "requestedSchema",
            accept(json!({ "extras": ["egg"] })),
        ),
        (sampling, "messages", reply),
    ] {
        let gateway = gateway_to(asking(question.clone()).start().await.up()).await;
        let client = Client::legacy(gateway.url()).await;

        let call = json!({ "name": "up_work" });
        let exchange = client.converse("tools/call", call, &[answer]).await;

        assert_eq!(exchange.before[0][member], question["params"][member]);
    }
}
