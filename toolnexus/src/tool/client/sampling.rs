//! Requests for sampling and for roots.

use serde_json::{Value, json};

use crate::tool::{Context, Request, RequestKind, Unanswered};

impl Context {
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
