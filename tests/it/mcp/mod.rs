//! MCP: the server, the host, and the two together as a gateway.

mod differential;
mod gateway;
mod healing;
mod host;
mod login;
mod offers;
mod reload;
mod server;
pub(crate) mod tasks;
pub(crate) mod transports;

use fixtures::offers as items;
use futures_util::StreamExt as _;
use toolnexus::{McpServer, Toolkit, ToolkitBuilder, Value, json};

use crate::support::{builder, events, http, reply, soon};

/// The usual tools, with resources, prompts and the tools that go with them.
pub(crate) fn everything() -> ToolkitBuilder {
    let offers = builder()
        .function(items::note)
        .function(items::origin)
        .function(items::map)
        .function(items::review);
    offers
        .function(items::edit)
        .function(items::survey)
        .function(items::interview)
}

async fn hosting(server: McpServer) -> Toolkit {
    Toolkit::builder()
        .server(server)
        .attended()
        .build()
        .await
        .unwrap()
}

async fn text(toolkit: &Toolkit, name: &str) -> String {
    soon(toolkit.execute(name, json!({}))).await.text()
}

pub(crate) fn legacy(url: &str, method: &str, params: Value) -> reqwest::RequestBuilder {
    let request = http()
        .post(format!("{url}/mcp"))
        .header("accept", "application/json, text/event-stream");
    request.json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
}

/// A request of the revision 2026-07-28. It has no capabilities unless its `_meta` names some.
pub(crate) fn modern(url: &str, method: &str, mut params: Value) -> reqwest::RequestBuilder {
    let meta = &mut params["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    meta["io.modelcontextprotocol/clientCapabilities"] = meta
        .as_object_mut()
        .unwrap()
        .remove("capabilities")
        .unwrap_or(json!({}));
    let name = ["name", "uri", "taskId"]
        .into_iter()
        .find_map(|key| params[key].as_str())
        .map(str::to_owned);
    let request = legacy(url, method, params)
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", method);
    name.into_iter()
        .fold(request, |request, name| request.header("mcp-name", name))
}

pub(crate) async fn result(request: reqwest::RequestBuilder) -> Value {
    let mut body = reply(request).await.1;
    assert!(body["result"].is_object(), "{body}");
    body["result"].take()
}

pub(crate) async fn call(url: &str, name: &str, arguments: Value) -> Value {
    result(modern(
        url,
        "tools/call",
        json!({ "name": name, "arguments": arguments }),
    ))
    .await
}

#[track_caller]
pub(crate) fn text_of(result: &Value) -> &str {
    result["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("no text in {result}"))
}

/// Opens a session, and gives its id.
pub(crate) async fn initialize(url: &str, capabilities: Value) -> String {
    let response = legacy(
        url,
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities }),
    )
    .send()
    .await
    .unwrap();
    response.headers()["mcp-session-id"]
        .to_str()
        .unwrap()
        .to_owned()
}

/// A client of either era that can answer every kind of question.
pub(crate) struct Client {
    url: String,
    /// That of an old client.
    session: Option<String>,
}

/// What came of one request.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Heard {
    /// The result, or else the error.
    pub(crate) end: Value,
    /// The parameters of each question and notification.
    pub(crate) before: Vec<Value>,
}

impl Client {
    fn capabilities() -> Value {
        json!({ "elicitation": {}, "sampling": {}, "roots": {} })
    }

    /// An old client and a new one.
    pub(crate) async fn both(url: &str) -> [Self; 2] {
        [Some(initialize(url, Self::capabilities()).await), None].map(|session| Self {
            url: url.to_owned(),
            session,
        })
    }

    fn request(&self, method: &str, mut params: Value) -> reqwest::RequestBuilder {
        let Some(session) = &self.session else {
            params["_meta"]["capabilities"] = Self::capabilities();
            return modern(&self.url, method, params);
        };
        legacy(&self.url, method, params).header("mcp-session-id", session)
    }

    pub(crate) async fn get(&self, method: &str, params: Value) -> Value {
        self.converse(method, params, &[]).await.end
    }

    /// Makes a request, and gives `answers` to its questions in turn.
    pub(crate) async fn converse(
        &self,
        method: &str,
        mut params: Value,
        answers: &[Value],
    ) -> Heard {
        let (mut heard, mut answers) = (Heard::default(), answers.iter());
        loop {
            let response = self.request(method, params.clone()).send().await.unwrap();
            let mut messages = match response.headers()["content-type"] == "text/event-stream" {
                true => events(response).left_stream(),
                false => {
                    futures_util::stream::iter([response.json().await.unwrap()]).right_stream()
                }
            };
            heard.end = loop {
                let message: Value = soon(messages.next()).await.unwrap();
                if let Some(end) = message.get("result").or(message.get("error")) {
                    break end.clone();
                }
                heard.before.push(message["params"].clone());
                if let Some((id, session)) = message.get("id").zip(self.session.as_ref()) {
                    let answer = json!({ "jsonrpc": "2.0", "id": id, "result": answers.next().expect("an answer") });
                    reply(
                        http()
                            .post(format!("{}/mcp", self.url))
                            .header("mcp-session-id", session)
                            .json(&answer),
                    )
                    .await;
                }
            };
            let Some(questions) = heard.end["inputRequests"].as_object() else {
                return heard;
            };
            heard.before.extend(
                questions
                    .values()
                    .map(|question| question["params"].clone()),
            );
            params["inputResponses"] = questions
                .keys()
                .map(|key| (key, answers.next().expect("an answer").clone()))
                .collect();
            params["requestState"] = heard.end["requestState"].clone();
        }
    }

    /// The notifications about every list and about `uri`, from now on.
    async fn follow(&self, uri: &str) -> impl futures_util::Stream<Item = Value> + Unpin + use<> {
        let Some(session) = &self.session else {
            let wanted = json!({ "toolsListChanged": true, "promptsListChanged": true, "resourceSubscriptions": [uri] });
            let listening =
                self.request("subscriptions/listen", json!({ "notifications": wanted }));
            return events(listening.send().await.unwrap()).skip(1);
        };
        assert_eq!(
            self.get("resources/subscribe", json!({ "uri": uri })).await,
            json!({})
        );
        events(
            http()
                .get(format!("{}/mcp", self.url))
                .header("mcp-session-id", session)
                .send()
                .await
                .unwrap(),
        )
        .skip(0)
    }
}

pub(crate) fn accept(content: Value) -> Value {
    json!({ "action": "accept", "content": content })
}
