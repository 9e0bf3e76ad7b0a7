//! The spans that two programs export for one request.
//!
//! The program `front` gets an A2A message, and runs a model loop for it. The model calls the tool
//! `refuse` of the program `back` over MCP, then its agent `echo` over A2A, and then its tool
//! `whoami` from a script.

use std::collections::BTreeSet;
use std::path::Path;

use tokio::process::Command;
use toolnexus::{Message, Value, json};

use super::collector::{CALLER_SPAN_ID, Collector, Export, TRACE_ID, traceparent};
use crate::llm::provider::{Provider, calls, says};
use crate::manual::reference::assert_same;
use crate::manual::reference::page::{Page, code_in};
use crate::support::{assert_has, http, listening, program, reply, signal, with_timeout, write};

const USER_MESSAGE: &str = "private words";

/// Everything that was observed of the request, once both programs have ended.
struct Observed {
    exports: Vec<Export>,
    /// The `traceparent` header of the first request to the model.
    model_traceparent: String,
    /// The first line of the audit that `front` logged for the request.
    log_line: Value,
}

/// Builds a command of the `fixture` program that exports its spans as JSON, under `service`.
fn exporting(folder: &Path, collector: &Collector, service: &str) -> Command {
    let mut command = program(folder, &[]);
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
        .env("OTEL_SERVICE_NAME", service);
    command
}

async fn observe_one_request() -> Observed {
    let folder = tempfile::tempdir().unwrap();
    let collector = Collector::start().await;
    let provider = Provider::start([
        calls("up_refuse", "{}"),
        calls("Echo_echo", r#"{"task":"hi"}"#),
        calls("run_code", r#"{"code":"return tools.up_whoami()"}"#),
        says("done"),
    ])
    .await;

    let mut back_command = exporting(folder.path(), &collector, "back");
    let (back, back_url, _) = listening(&mut back_command).await;

    let config = json!({
        "mcpServers": { "up": { "url": format!("{back_url}/mcp") } },
        "agents": { "peer": { "card": format!("{back_url}/a2a/echo") } },
        "a2a": { "name": "Front" },
        "toolnexus": {
            "llm": { "baseUrl": provider.url, "model": "m" },
            "codeMode": true,
            "auth": { "tokens": { "ann": "ann-token" } },
        },
    });
    write(folder.path(), "front.json", config.to_string());
    let mut front_command = exporting(folder.path(), &collector, "front");
    front_command.args(["--config", "front.json", "--log-format", "json"]);
    let (front, front_url, mut front_log) = listening(&mut front_command).await;

    let request = http()
        .post(format!("{front_url}/a2a/front/message:send"))
        .bearer_auth("ann-token")
        .header("traceparent", traceparent())
        .json(&json!({ "message": Message::user(USER_MESSAGE) }));
    let (_, response) = reply(request).await;
    assert_has(response, &["done"]);
    let log_line = loop {
        let line = with_timeout(front_log.recv()).await.unwrap();
        if line.contains("toolnexus::audit") {
            break line.parse().unwrap();
        }
    };

    // A program exports its remaining spans as it shuts down.
    for mut child in [front, back] {
        signal("TERM", child.id().unwrap()).await;
        let status = with_timeout(child.wait()).await.unwrap();
        assert!(status.success());
    }
    Observed {
        exports: collector.exports(),
        model_traceparent: provider.header("traceparent").unwrap(),
        log_line,
    }
}

/// Returns the typed value, such as `{"stringValue": "m"}`, of a span's or a resource's attribute.
fn attribute<'a>(holder: &'a Value, key: &str) -> &'a Value {
    for attribute in holder["attributes"].as_array().unwrap() {
        if attribute["key"] == key {
            return &attribute["value"];
        }
    }
    panic!("no attribute {key} in {holder}");
}

#[derive(Debug)]
struct Span {
    service: String,
    json: Value,
}

/// The exported spans that belong to the request's trace.
struct Trace {
    spans: Vec<Span>,
}

impl Trace {
    fn from_exports(exports: &[Export]) -> Self {
        let mut spans = Vec::new();
        for export in exports {
            let body: Value = serde_json::from_slice(&export.body).unwrap();
            let batch = &body["resourceSpans"][0];
            let service = &attribute(&batch["resource"], "service.name")["stringValue"];
            for span in batch["scopeSpans"][0]["spans"].as_array().unwrap() {
                if span["traceId"] == TRACE_ID {
                    spans.push(Span {
                        service: service.as_str().unwrap().to_owned(),
                        json: span.clone(),
                    });
                }
            }
        }
        Self { spans }
    }

    fn span(&self, service: &str, name: &str) -> &Value {
        for span in &self.spans {
            if span.service == service && span.json["name"] == name {
                return &span.json;
            }
        }
        panic!("no span {name} of {service} in {:?}", self.spans);
    }

    fn parent(&self, child: &Value) -> Option<&Value> {
        let mut spans = self.spans.iter().map(|span| &span.json);
        spans.find(|span| span["spanId"] == child["parentSpanId"])
    }

    /// Returns the names of the spans from the trace's root down to the span that is named.
    fn path_to(&self, service: &str, name: &str) -> Vec<&str> {
        let mut path = Vec::new();
        let mut next = Some(self.span(service, name));
        while let Some(span) = next {
            path.insert(0, span["name"].as_str().unwrap());
            next = self.parent(span);
        }
        path
    }
}

#[tokio::test]
async fn the_callers_trace_reaches_both_programs_the_model_and_the_log() {
    let observed = observe_one_request().await;
    let trace = Trace::from_exports(&observed.exports);

    let root = trace.span("front", "SendMessage");
    assert_eq!(root["parentSpanId"], CALLER_SPAN_ID);

    let over_mcp = trace.path_to("back", "execute_tool refuse");
    let expected = [
        "SendMessage",
        "invoke_agent front",
        "run",
        "execute_tool up_refuse",
        "tools/call",
        "execute_tool refuse",
    ];
    assert_eq!(over_mcp, expected);

    let over_a2a = trace.path_to("back", "invoke_agent echo");
    let expected_start = [
        "SendMessage",
        "invoke_agent front",
        "run",
        "execute_tool Echo_echo",
    ];
    assert!(over_a2a.starts_with(&expected_start), "{over_a2a:?}");

    let from_script = trace.path_to("front", "execute_tool up_whoami");
    let expected_end = ["run", "execute_tool run_code", "execute_tool up_whoami"];
    assert!(from_script.ends_with(&expected_end), "{from_script:?}");

    assert_has(observed.model_traceparent, &[TRACE_ID]);
    assert_eq!(observed.log_line["spans"][0]["trace_id"], TRACE_ID);
}

#[tokio::test]
async fn spans_describe_the_model_and_the_tool_but_hold_no_prompt_argument_or_result() {
    const STATUS_CODE_ERROR: u8 = 2;

    let observed = observe_one_request().await;
    let trace = Trace::from_exports(&observed.exports);

    let chat = trace.span("front", "chat m");
    assert_has(attribute(chat, "gen_ai.provider.name"), &["openai"]);
    assert_has(attribute(chat, "gen_ai.usage.input_tokens"), &["intValue"]);

    let failed_call = trace.span("back", "execute_tool refuse");
    assert_has(attribute(failed_call, "gen_ai.tool.name"), &["refuse"]);
    assert_eq!(failed_call["status"]["code"], STATUS_CODE_ERROR);
    assert_has(attribute(failed_call, "error.type"), &["stringValue"]);

    for export in &observed.exports {
        let body = String::from_utf8_lossy(&export.body);
        // The others are an argument, a result and an error.
        for private in [USER_MESSAGE, "return tools.", "echo: hi", "out of stock"] {
            assert!(!body.contains(private), "{private} is in {body}");
        }
    }
}

#[tokio::test]
async fn the_manual_lists_every_span_with_its_attributes() {
    let observed = observe_one_request().await;
    let mut exported = BTreeSet::new();
    let trace = Trace::from_exports(&observed.exports);
    for Span { json, .. } in &trace.spans {
        let attributes = json["attributes"].as_array().into_iter().flatten();
        let mut keys: Vec<_> = attributes.map(|it| it["key"].as_str().unwrap()).collect();
        keys.retain(|key| !["error.type", "target"].contains(key));
        let kind = if keys.contains(&"rpc.method") {
            "{method}"
        } else {
            json["name"].as_str().unwrap().split(' ').next().unwrap()
        };
        exported.insert((kind, None));
        exported.extend(keys.into_iter().map(|key| (kind, Some(key))));
    }

    let rows = Page::reference("metrics").rows(&["Span", "Covers", "Attributes"]);
    let mut listed = BTreeSet::new();
    for row in &rows {
        let kind = row.name().split(' ').next().unwrap();
        listed.insert((kind, None));
        listed.extend(code_in(row.cell(2)).map(|key| (kind, Some(key))));
    }

    assert_same(&listed, &exported);
}
