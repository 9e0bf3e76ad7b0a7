//! Reading a resource and getting a prompt are audited and counted, as calls of tools are.

use std::sync::{Arc, Mutex};

use fixtures::offers::{note, origin, review};
use toolnexus::{
    App, Audit, Context, McpProfile, Metric, Rule, Server, Skill, ToolError, Toolkit,
    ToolkitBuilder, Value, json, prompt, resource,
};

use crate::mcp::{legacy, modern};
use crate::support::{assert_has, http, reply, serve, tokens, wait_until};

/// Reports its progress, and never ends.
#[resource(uri = "slow://feed")]
async fn feed(cx: Context) -> String {
    cx.progress(1, None, "");
    std::future::pending().await
}

/// Needs an approval.
#[resource(uri = "payroll://all")]
async fn payroll(cx: Context) -> Result<String, ToolError> {
    cx.approve("Show the payroll?")?;
    Ok("salaries".into())
}

/// Reports its progress, and never ends.
#[prompt]
async fn ponder(cx: Context) -> String {
    cx.progress(1, None, "");
    std::future::pending().await
}

/// Needs an approval.
#[prompt]
async fn appraise(cx: Context) -> Result<String, ToolError> {
    cx.approve("Show the appraisal?")?;
    Ok("good work".into())
}

fn builder() -> ToolkitBuilder {
    Toolkit::builder()
        .function(note)
        .function(origin)
        .function(feed)
        .function(payroll)
        .function(review)
        .function(ponder)
        .function(appraise)
        .skill(Skill::new("trip", "Packs for a trip.", "Pack."))
}

/// A server on which Ann may use everything, and Bob only the notes.
struct AuditedServer {
    server: Server,
    events: Arc<Mutex<Vec<String>>>,
}

impl AuditedServer {
    async fn start() -> Self {
        let events = Arc::new(Mutex::new(Vec::new()));
        let recorded = events.clone();
        let audit = Audit::to(move |event| {
            let caller = event.caller.unwrap();
            let line = format!("{caller} {} {} {}", event.kind, event.tool, event.outcome);
            recorded.lock().unwrap().push(line);
        });
        let app = App::new(builder())
            .mcp(McpProfile::new())
            .authenticate(tokens())
            .allow(
                Rule::callers(["ann"])
                    .tools(["*"])
                    .resources(["*"])
                    .prompts(["*"]),
            )
            .allow(Rule::callers(["bob"]).resources(["notes://*"]))
            .operator("ann")
            .audit(audit);
        let server = serve(app).await;
        Self { server, events }
    }

    async fn read(&self, token: &str, uri: &str) {
        let request = legacy(self.server.url(), "resources/read", json!({ "uri": uri }));
        reply(request.bearer_auth(token)).await;
    }

    async fn get_prompt(&self, token: &str, name: &str, arguments: Value) {
        let params = json!({ "name": name, "arguments": arguments });
        reply(legacy(self.server.url(), "prompts/get", params).bearer_auth(token)).await;
    }

    async fn metrics(&self) -> String {
        let request = http().get(format!("{}/metrics", self.server.url()));
        let response = request.bearer_auth("ann-token").send().await.unwrap();
        response.text().await.unwrap()
    }

    /// Asserts that exactly the `expected` events arrive, each as caller, kind, name and outcome.
    async fn assert_events(&self, expected: &[&str]) {
        wait_until(async || self.events.lock().unwrap().len() >= expected.len()).await;
        assert_eq!(*self.events.lock().unwrap(), expected);
    }
}

fn review_arguments() -> Value {
    json!({ "code": "main.rs", "tone": "blunt" })
}

#[tokio::test]
async fn each_read_is_audited_with_its_caller_and_its_outcome() {
    let audited = AuditedServer::start().await;

    audited.read("ann-token", "map://origin").await;
    audited.read("bob-token", "notes://7").await;
    audited.read("bob-token", "notes://seven").await;
    audited.read("bob-token", "map://origin").await;

    let expected = [
        "ann resource map://origin done",
        "bob resource notes://7 done",
        "bob resource notes://seven failed",
        "bob resource map://origin refused",
    ];
    audited.assert_events(&expected).await;
}

#[tokio::test]
async fn each_request_for_a_prompt_is_audited_with_its_caller_and_its_outcome() {
    let audited = AuditedServer::start().await;

    audited
        .get_prompt("ann-token", "review", review_arguments())
        .await;
    audited.get_prompt("ann-token", "review", json!({})).await;
    audited
        .get_prompt("bob-token", "review", review_arguments())
        .await;

    let expected = [
        "ann prompt review done",
        "ann prompt review failed",
        "bob prompt review refused",
    ];
    audited.assert_events(&expected).await;
}

#[tokio::test]
async fn a_read_of_a_skills_file_is_audited_once() {
    let audited = AuditedServer::start().await;

    audited.read("ann-token", "skill://trip/SKILL.md").await;
    audited.read("ann-token", "skill://trip/missing.md").await;

    let expected = [
        "ann resource skill://trip/SKILL.md done",
        "ann resource skill://trip/missing.md refused",
    ];
    audited.assert_events(&expected).await;
}

#[tokio::test]
async fn an_approval_that_a_resource_asks_for_is_audited() {
    let audited = AuditedServer::start().await;
    let read = async |params: Value| {
        let request = modern(audited.server.url(), "resources/read", params);
        let (_, response) = reply(request.bearer_auth("ann-token")).await;
        response["result"].clone()
    };
    let meta = json!({ "capabilities": { "elicitation": {} } });

    let asked = read(json!({ "uri": "payroll://all", "_meta": meta })).await;
    let key = asked["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    read(json!({
        "uri": "payroll://all",
        "_meta": meta,
        "requestState": asked["requestState"],
        "inputResponses": { key: { "action": "accept" } },
    }))
    .await;

    let expected = [
        "ann resource payroll://all suspended",
        "ann approval payroll://all approved",
        "ann resource payroll://all done",
    ];
    audited.assert_events(&expected).await;
}

#[tokio::test]
async fn a_read_whose_client_hangs_up_is_audited_as_abandoned() {
    let audited = AuditedServer::start().await;
    // Asking for progress makes the response start while the resource is still being read.
    let params = json!({ "uri": "slow://feed", "_meta": { "progressToken": 1 } });
    let request = modern(audited.server.url(), "resources/read", params);

    let response = request.bearer_auth("ann-token").send().await.unwrap();
    drop(response);

    audited
        .assert_events(&["ann resource slow://feed abandoned"])
        .await;
}

#[tokio::test]
async fn reads_are_counted_by_template_so_that_no_caller_chooses_a_label() {
    let audited = AuditedServer::start().await;

    audited.read("ann-token", "notes://7").await;
    audited.read("bob-token", "notes://7").await;
    audited.read("bob-token", "notes://8").await;
    audited.read("bob-token", "made://up").await;

    let metrics = audited.metrics().await;
    assert_has(
        &metrics,
        &[
            r#"toolnexus_resource_reads_total{outcome="done",resource="notes://{id}"} 3"#,
            r#"toolnexus_resource_reads_total{outcome="refused",resource="(other)"} 1"#,
        ],
    );
    assert!(!metrics.contains("made://up"), "{metrics}");
}

#[tokio::test]
async fn prompts_are_counted_apart_from_tools() {
    let audited = AuditedServer::start().await;

    audited
        .get_prompt("ann-token", "review", review_arguments())
        .await;
    audited.get_prompt("ann-token", "made-up", json!({})).await;

    let metrics = audited.metrics().await;
    assert_has(
        &metrics,
        &[
            r#"toolnexus_prompt_gets_total{outcome="done",prompt="review"} 1"#,
            r#"toolnexus_prompt_gets_total{outcome="refused",prompt="(other)"} 1"#,
        ],
    );
    assert!(!metrics.contains("toolnexus_tool_calls_total"), "{metrics}");
}

#[tokio::test]
async fn the_toolkits_own_methods_report_to_on_metric() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let recorded = seen.clone();
    let builder = builder().on_metric(move |metric| {
        let line = match metric {
            Metric::ResourceRead { uri, listed_as, .. } => {
                format!("{uri} in {}", listed_as.unwrap())
            }
            Metric::PromptGet { name, .. } => format!("prompt {name}"),
            other => format!("{other:?}"),
        };
        recorded.lock().unwrap().push(line);
    });
    let toolkit = builder.build().await.unwrap();

    toolkit.read_resource("notes://7").await.unwrap();
    toolkit.read_resource("made://up").await.unwrap_err();
    toolkit
        .get_prompt("review", review_arguments())
        .await
        .unwrap();
    toolkit.get_prompt("made-up", json!({})).await.unwrap_err();

    let expected = [
        "notes://7 in notes://{id}",
        "UnknownResource",
        "prompt review",
        "UnknownPrompt",
    ];
    assert_eq!(*seen.lock().unwrap(), expected);
}

#[tokio::test]
async fn a_prompt_that_asks_or_whose_client_hangs_up_is_audited_as_such() {
    for (name, meta, expected) in [
        (
            "appraise",
            json!({ "capabilities": { "elicitation": {} } }),
            "ann prompt appraise suspended",
        ),
        (
            "ponder",
            json!({ "progressToken": 1 }),
            "ann prompt ponder abandoned",
        ),
    ] {
        let audited = AuditedServer::start().await;
        let params = json!({ "name": name, "_meta": meta });

        let request = modern(audited.server.url(), "prompts/get", params);
        drop(request.bearer_auth("ann-token").send().await.unwrap());

        audited.assert_events(&[expected]).await;
    }
}
