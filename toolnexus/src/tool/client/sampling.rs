//! Requests to an MCP client for a reply from its model (sampling) and for its folders (roots).

use serde_json::{Value, json};

use crate::tool::{Answer, Context, Request, RequestKind, Unanswered};

impl Context {
    /// Asks the caller's own model for a reply of at most `max_tokens` tokens.
    ///
    /// The call suspends and is replayed as for [`ask`](Self::ask), so the prompt must be the same
    /// on each run. [`can_ask`](Self::can_ask) tells whether the caller supports sampling.
    ///
    /// # Errors
    ///
    /// Returns the same errors as [`ask`](Self::ask). A reply with no text counts as an answer that
    /// does not fit.
    #[track_caller]
    pub fn sample(&self, prompt: &str, max_tokens: u32) -> Result<String, Unanswered> {
        let params = json!({
            "messages": [{ "role": "user", "content": { "type": "text", "text": prompt } }],
            "maxTokens": max_tokens,
        });
        let request = Request::new(RequestKind::Sampling, prompt).with_data(params);
        self.ask_and_parse(request, parse_reply)
    }

    /// Asks for the URIs of the folders that the caller works in.
    ///
    /// The call suspends and is replayed as for [`ask`](Self::ask). [`can_ask`](Self::can_ask)
    /// tells whether the caller supports roots.
    ///
    /// # Errors
    ///
    /// Returns the same errors as [`ask`](Self::ask).
    #[track_caller]
    pub fn roots(&self) -> Result<Vec<String>, Unanswered> {
        let request = Request::new(RequestKind::Roots, Request::ROOTS_PROMPT);
        self.ask_and_parse(request, parse_roots)
    }
}

impl Request {
    /// Whether this is a sampling request that offers the model tools, or quotes its use of one.
    pub(crate) fn samples_with_tools(&self) -> bool {
        let Some(params) = self.data().filter(|_| self.kind() == RequestKind::Sampling) else {
            return false;
        };
        let is_tool_use = |block: &Value| block["type"] == "tool_use";
        let uses_tool = |message: &Value| match &message["content"] {
            Value::Array(blocks) => blocks.iter().any(is_tool_use),
            block => is_tool_use(block),
        };
        let messages = params["messages"].as_array();
        !params["tools"].is_null() || messages.is_some_and(|all| all.iter().any(uses_tool))
    }
}

/// Reads a model's reply from plain text, or from an MCP result with one content block or a list.
fn parse_reply(answer: &Answer) -> Result<String, String> {
    let reply = answer.data().unwrap_or(&Value::Null);
    let text = reply
        .as_str()
        .or_else(|| reply["content"]["text"].as_str())
        .or_else(|| reply["content"][0]["text"].as_str());
    match text {
        Some(text) => Ok(text.into()),
        None => Err("it has no text".into()),
    }
}

/// Reads the URIs of roots from an MCP result, or from text with one URI a line.
fn parse_roots(answer: &Answer) -> Result<Vec<String>, String> {
    let reply = answer.data().unwrap_or(&Value::Null);
    if let Some(roots) = reply["roots"].as_array() {
        let uris = roots.iter().filter_map(|root| root["uri"].as_str());
        return Ok(uris.map(Into::into).collect());
    }
    match reply.as_str() {
        Some(text) => Ok(text.lines().map(Into::into).collect()),
        None => Err("it lists no roots".into()),
    }
}
