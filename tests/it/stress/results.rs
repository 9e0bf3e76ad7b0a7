//! Results that are large, or that are many, under a cap on the memory.

use axum::body::Bytes;
use axum::routing::get;
use axum::{Json, Router};
use futures_util::future::join_all;
use tokio::io::AsyncReadExt as _;
use toolnexus::{Value, json};

use super::peers::{agent_card, discovery_result, rpc_result};
use super::program::{Program, array_of, bridge_call, call_params, rpc_body, with_callers};
use crate::support::{MOCK, assert_has, spawn, with_timeout};

const MIB: usize = 1 << 20;

/// Serves MCP with the tool `give`, A2A, a model and plain HTTP. Each answers with `json` somewhere
/// in its reply.
pub(super) async fn serve_everywhere(json: String) -> Value {
    let json = Bytes::from(json);
    let around = move |start: String, end: &'static str| {
        let pieces = [start.into(), json.clone(), end.into()].map(Ok::<_, std::io::Error>);
        let body = axum::body::Body::from_stream(futures_util::stream::iter(pieces));
        axum::response::Response::new(body)
    };
    let plain = around.clone();
    let rpc = async move |Json(request): Json<Value>| match request["method"].as_str() {
        Some("server/discover") => discovery_result(&request),
        Some("tools/list") => rpc_result(&request, json!({ "tools": [{ "name": "give" }] })),
        _ => {
            let start = format!(
                r#"{{"jsonrpc":"2.0","id":{},"result":{{"content":["#,
                request["id"]
            );
            around(start, "]}}")
        }
    };
    let router = Router::new()
        .route("/card", get(agent_card))
        .route("/plain", get(async move || plain(r#"{"a":"#.into(), "}")))
        .fallback(rpc);

    let url = spawn(router).await;
    json!({
        "mcpServers": { "up": { "url": url } },
        "agents": { "peer": { "card": format!("{url}/card") } },
        "toolnexus": {
            "http": { "get": { "url": format!("{url}/plain") } },
            "llm": { "baseUrl": url, "model": "m" },
        },
    })
}

#[tokio::test]
async fn a_result_of_60_mib_of_zeros_fails_its_call() {
    let program = Program::with_a_gigabyte(serve_everywhere(array_of("0", 60 * MIB)).await).await;

    let (_, text) = program.caller("anyone").call("up_give", "{}").await;

    assert_has(text, &["jsonValues"]);
    program.assert_still_serves().await;
}

#[tokio::test]
async fn the_values_of_every_kind_of_source_are_counted() {
    let mut config = serve_everywhere(array_of("0", MIB)).await;
    config["toolnexus"]["limits"] = json!({ "jsonValues": 100_000 });
    let program = Program::start(config).await;
    let anyone = program.caller("anyone");

    for (tool, arguments) in [
        ("up_give", "{}"),
        ("get", "{}"),
        ("peer_ask", r#"{"task":"hi"}"#),
    ] {
        assert_has(anyone.call(tool, arguments).await.1, &["jsonValues"]);
    }
    let (_, task) = anyone.send("maths-tutor", r#"{"text":"hi"}"#).await;
    assert_has(task, &["TASK_STATE_FAILED", "jsonValues"]);
}

/// Together they would not fit under the cap.
#[tokio::test]
async fn many_large_results_at_once_each_pass_or_name_the_limit() {
    let text = json!({ "type": "text", "text": "x".repeat(4 * MIB) });
    let mut config = serve_everywhere(text.to_string()).await;
    config["toolnexus"]["limits"] = json!({ "inFlightBytes": 48 * MIB });
    let program = Program::start_with_shell_setup(config, &["ulimit -S -d 150000"]).await;
    let anyone = program.caller("anyone");

    let results = join_all((0..32).map(|_| anyone.call("up_give", "{}"))).await;

    let (whole, refused): (Vec<_>, Vec<_>) =
        results.iter().partition(|(_, text)| text.len() == 4 * MIB);
    assert!(!whole.is_empty());
    for (_, text) in refused {
        assert_has(text, &["inFlightBytes"]);
    }
    assert_eq!(anyone.call("up_give", "{}").await.1.len(), 4 * MIB);
}

#[tokio::test]
async fn results_that_nobody_reads_count_against_their_caller() {
    let limits = json!({ "inFlightBytes": 64 * MIB });
    let program = Program::start(with_callers(json!({ "toolnexus": { "limits": limits } }))).await;
    let arguments = json!({ "letters": 12 * MIB }).to_string();
    let body = rpc_body("tools/call", &call_params("write_out", &arguments));
    let request = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer ann-token\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    );

    let mut unread = Vec::new();
    for _ in 0..3 {
        let mut stream = program.connect(&request).await;
        with_timeout(stream.read_u8()).await.unwrap();
        unread.push(stream);
    }

    // The call has had its effect, so its status must not invite a retry.
    let (status, text) = program.caller("ann").call("write_out", &arguments).await;
    assert_eq!(status, 200);
    assert_has(text, &["has run", "inFlightBytes"]);
    assert_eq!(
        program
            .caller("bob")
            .call("write_out", &arguments)
            .await
            .1
            .len(),
        12 * MIB
    );
}

#[tokio::test]
async fn a_childs_result_that_is_too_large_fails_only_its_own_call() {
    let program = Program::start(json!({
        "mcpServers": { "up": { "command": [MOCK, "big"] } },
        "toolnexus": { "limits": { "messageBytes": MIB, "jsonValues": 10_000 } },
    }))
    .await;
    let anyone = program.caller("anyone");
    let (_, pid) = anyone.call("up_pid", "{}").await;

    for (arguments, setting) in [
        (json!({ "zeros": 20_000 }), "jsonValues"),
        (json!({ "zeros": 20_000, "asError": true }), "jsonValues"),
        (json!({ "zeros": MIB }), "messageBytes"),
        (json!({ "zeros": MIB, "idLast": true }), "messageBytes"),
        (json!({ "depth": 300 }), "nests deeper"),
    ] {
        let (_, text) = anyone.call("up_extra0", &arguments.to_string()).await;
        assert_has(text, &[setting]);
    }

    assert_eq!(anyone.call("up_pid", "{}").await.1, pid);
}

#[tokio::test]
async fn a_tasks_result_that_there_is_no_room_for_is_reported_as_lost() {
    let config = json!({ "toolnexus": { "limits": { "inFlightBytes": 32 * MIB } } });
    let program = Program::start(config).await;
    let anyone = program.caller("anyone");
    let write_out = async |letters: usize| {
        let call = bridge_call("write_out", &json!({ "letters": letters }).to_string());
        anyone.send("tools", &call).await.1
    };

    let lost = write_out(8 * MIB).await;
    let whole = write_out(2 * MIB).await;

    assert_has(lost, &["TASK_STATE_FAILED", "has run", "inFlightBytes"]);
    let text = whole["message"]["parts"][0]["text"].as_str();
    assert_eq!(text.map(str::len), Some(2 * MIB));
}
