//! An MCP client that is legacy or modern, so that one test can cover both.

use std::fmt;

use futures_util::StreamExt as _;
use futures_util::stream::BoxStream;
use toolnexus::{Value, json};

use super::requests::{
    LEGACY, MODERN, initialize_as, legacy, listen_in_session, modern, next_message,
    post_in_session, stream,
};
use crate::support::events;

/// A client. By default it declares elicitation, sampling and roots, and so can be asked anything.
pub(crate) struct Client {
    url: String,
    era: Era,
}

enum Era {
    Legacy { session: String },
    Modern { capabilities: Value },
}

/// Everything that the server sent for one request.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Exchange {
    /// The request's result, or its error if it failed.
    pub(crate) end: Value,
    /// The parameters of each question and notification that came before the end.
    pub(crate) before: Vec<Value>,
}

fn capabilities() -> Value {
    json!({ "elicitation": {}, "sampling": {}, "roots": {} })
}

impl Client {
    pub(super) async fn of(url: &str, revision: &str, capabilities: Value) -> Self {
        let era = if revision == MODERN {
            Era::Modern { capabilities }
        } else {
            let session = initialize_as(url, revision, capabilities).await;
            Era::Legacy { session }
        };
        let url = url.to_owned();
        Self { url, era }
    }

    pub(super) async fn legacy(url: &str) -> Self {
        Self::of(url, LEGACY, capabilities()).await
    }

    pub(super) fn modern(url: &str) -> Self {
        let capabilities = capabilities();
        Self {
            url: url.to_owned(),
            era: Era::Modern { capabilities },
        }
    }

    /// Returns a legacy client and a modern one, in that order.
    pub(crate) async fn both(url: &str) -> [Self; 2] {
        [Self::legacy(url).await, Self::modern(url)]
    }

    /// Makes a request that asks no questions, and returns its result or its error.
    pub(crate) async fn get(&self, method: &str, params: Value) -> Value {
        self.converse(method, params, &[]).await.end
    }

    /// Calls a tool that takes no arguments, and returns its result or its error.
    pub(super) async fn call(&self, name: &str) -> Value {
        self.get("tools/call", json!({ "name": name })).await
    }

    /// Makes a request, and gives `answers` to its questions in turn.
    pub(crate) async fn converse(
        &self,
        method: &str,
        mut params: Value,
        answers: &[Value],
    ) -> Exchange {
        let mut answers = answers.iter();
        let mut before = Vec::new();
        loop {
            let mut messages = self.send(method, params.clone()).await;
            let end = loop {
                let message = next_message(&mut messages).await;
                if let Some(end) = message.get("result").or(message.get("error")) {
                    break end.clone();
                }
                before.push(message["params"].clone());

                // A legacy client gets each question as a request on the stream.
                if let Era::Legacy { session } = &self.era
                    && let Some(id) = message.get("id")
                {
                    let answer = answers.next().expect("an answer");
                    let response = json!({ "jsonrpc": "2.0", "id": id, "result": answer });
                    post_in_session(&self.url, session, response).await;
                }
            };

            // A modern client gets questions as a result, and repeats its request with the answers.
            let Some(questions) = end["inputRequests"].as_object() else {
                return Exchange { end, before };
            };
            let mut responses = json!({});
            for (key, question) in questions {
                before.push(question["params"].clone());
                responses[key] = answers.next().expect("an answer").clone();
            }
            params["inputResponses"] = responses;
            params["requestState"] = end["requestState"].clone();
        }
    }

    /// Subscribes to changes of the tool list, the prompt list and the resource at `uri`, and
    /// returns the notifications from now on.
    pub(super) async fn subscribe(&self, uri: &str) -> BoxStream<'static, Value> {
        match &self.era {
            Era::Legacy { session } => {
                let subscribed = self.get("resources/subscribe", json!({ "uri": uri })).await;
                assert_eq!(subscribed, json!({}));
                stream(listen_in_session(&self.url, session)).await.boxed()
            }
            Era::Modern { .. } => {
                let params = json!({
                    "notifications": {
                        "toolsListChanged": true,
                        "promptsListChanged": true,
                        "resourceSubscriptions": [uri],
                    },
                });
                let messages = stream(self.request("subscriptions/listen", params)).await;
                // The first message only acknowledges the subscription.
                messages.skip(1).boxed()
            }
        }
    }

    fn request(&self, method: &str, mut params: Value) -> reqwest::RequestBuilder {
        match &self.era {
            Era::Legacy { session } => {
                legacy(&self.url, method, params).header("mcp-session-id", session)
            }
            Era::Modern { capabilities } => {
                params["_meta"]["capabilities"] = capabilities.clone();
                modern(&self.url, method, params)
            }
        }
    }

    /// Sends a request, and returns the messages of its event stream or its one JSON body.
    async fn send(&self, method: &str, params: Value) -> BoxStream<'static, Value> {
        let response = self.request(method, params).send().await.unwrap();
        if response.headers()["content-type"] == "text/event-stream" {
            events(response).boxed()
        } else {
            let message: Value = response.json().await.unwrap();
            futures_util::stream::iter([message]).boxed()
        }
    }
}

/// Names the client in the message of an assertion.
impl fmt::Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.era {
            Era::Legacy { .. } => "the legacy client",
            Era::Modern { .. } => "the modern client",
        })
    }
}
