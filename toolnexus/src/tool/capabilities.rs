//! What the party behind a call can answer, and what it wants to hear.

use std::sync::Arc;

use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Context, Request, RequestKind, Unanswered};

pub(crate) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// An MCP client's capabilities, as far as they matter to a call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct Capabilities {
    pub(crate) form: bool,
    pub(crate) url: bool,
    pub(crate) sampling: bool,
    pub(crate) roots: bool,
    pub(crate) tasks: bool,
}

impl From<Value> for Capabilities {
    /// An empty `elicitation` means forms.
    fn from(capabilities: Value) -> Self {
        let (modes, has) = (&capabilities["elicitation"], Value::is_object);
        Self {
            form: has(&modes["form"]) || has(modes) && !has(&modes["url"]),
            url: has(&modes["url"]),
            sampling: has(&capabilities["sampling"]),
            roots: has(&capabilities["roots"]),
            tasks: has(&capabilities["extensions"][TASKS_EXTENSION]),
        }
    }
}

impl Serialize for Capabilities {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        /// An object with an empty one for each name that is offered.
        struct Offered<'a>(&'a [(&'a str, bool)]);

        impl Serialize for Offered<'_> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(
                    self.0
                        .iter()
                        .filter(|(_, has)| *has)
                        .map(|(name, _)| (name, Offered(&[]))),
                )
            }
        }
        let all = [
            ("sampling", self.sampling, Offered(&[])),
            ("roots", self.roots, Offered(&[])),
            (
                "elicitation",
                self.form || self.url,
                Offered(&[("form", self.form), ("url", self.url)]),
            ),
            (
                "extensions",
                self.tasks,
                Offered(&[(TASKS_EXTENSION, true)]),
            ),
        ];
        serializer.collect_map(
            all.iter()
                .filter(|(_, has, _)| *has)
                .map(|(name, _, inner)| (name, inner)),
        )
    }
}

impl Capabilities {
    /// Someone who can be asked things, with no model and no workspace.
    pub(crate) const PERSON: Self = Self {
        form: true,
        url: true,
        sampling: false,
        roots: false,
        tasks: false,
    };

    /// A gateway, which passes each request on to its own caller.
    pub(crate) const RELAY: Self = Self {
        sampling: true,
        roots: true,
        ..Self::PERSON
    };

    pub(crate) fn can_answer(self, kind: RequestKind) -> bool {
        match kind {
            RequestKind::Sampling => self.sampling,
            RequestKind::Roots => self.roots,
            RequestKind::Authorization => self.form || self.url,
            _ => self.form,
        }
    }
}

/// How much a log message matters, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "these are the levels of syslog")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

/// What a call knows of the client that has requested it, apart from who the caller is.
#[derive(Clone)]
pub(crate) struct Requester {
    pub(crate) capabilities: Capabilities,
    /// The least level that is wanted, and what takes the parameters of each message.
    pub(crate) log: Option<(LogLevel, Arc<Log>)>,
    /// The headers of the caller's HTTP request.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "there is no server to forward them to")
    )]
    pub(crate) headers: Option<Arc<HeaderMap>>,
    /// True if the client's revision of MCP has tasks, but this call is not running as one.
    pub(crate) is_outside_task: bool,
}

type Log = dyn Fn(Value) + Send + Sync;

impl Default for Requester {
    fn default() -> Self {
        Self {
            capabilities: Capabilities::PERSON,
            log: None,
            headers: None,
            is_outside_task: false,
        }
    }
}

impl Context {
    /// Whether the caller can answer a request of this kind.
    pub fn can_ask(&self, kind: RequestKind) -> bool {
        self.requester.capabilities.can_answer(kind)
    }

    /// Sends a message to an MCP client that wants this level. For the program's own log use
    /// `tracing`.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        self.relay_log(json!({ "level": level, "data": data.into() }));
    }

    /// Tells the MCP clients that subscribe to the resource `uri` that its content has changed.
    pub fn resource_updated(&self, uri: &str) {
        if let Some(updates) = &self.resource_updates {
            // It is no error that nobody subscribes.
            let _ = updates.send(uri.into());
        }
    }

    pub(crate) fn relay_log(&self, params: Value) {
        let is_wanted = |least: &LogLevel| {
            LogLevel::deserialize(&params["level"]).is_ok_and(|level| level >= *least)
        };
        if let Some((_, log)) = self
            .requester
            .log
            .as_ref()
            .filter(|(least, _)| is_wanted(least))
        {
            log(params);
        }
    }

    /// Asks the caller's own model for a reply of at most `max_tokens`. It suspends as
    /// [`ask`](Self::ask) does.
    #[track_caller]
    pub fn sample(&self, prompt: &str, max_tokens: u32) -> Result<String, Unanswered> {
        let params = json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": prompt } }], "maxTokens": max_tokens });
        self.converse(
            Request::new(RequestKind::Sampling, prompt).with_data(params),
            |answer| {
                let reply = answer.data().unwrap_or(&Value::Null);
                let text = [
                    reply,
                    &reply["content"]["text"],
                    &reply["content"][0]["text"],
                ]
                .into_iter()
                .find_map(Value::as_str);
                text.map(Into::into).ok_or_else(|| "it has no text".into())
            },
        )
    }

    /// Asks for the URIs of the folders that the caller works in. It suspends as [`ask`](Self::ask)
    /// does.
    #[track_caller]
    pub fn roots(&self) -> Result<Vec<String>, Unanswered> {
        self.converse(
            Request::new(RequestKind::Roots, Request::ROOTS_PROMPT),
            |answer| {
                let reply = answer.data().unwrap_or(&Value::Null);
                let listed = reply["roots"].as_array().map(|roots| {
                    roots
                        .iter()
                        .filter_map(|root| root["uri"].as_str())
                        .map(Into::into)
                        .collect()
                });
                listed
                    .or(reply
                        .as_str()
                        .map(|text| text.lines().map(Into::into).collect()))
                    .ok_or_else(|| "it lists no roots".into())
            },
        )
    }
}
