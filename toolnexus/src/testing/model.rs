//! A model that follows a script.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use crate::llm::{Completion, ModelError, ModelRequest, Provider, TextSink, ToolCall};

/// A model [`Provider`] that gives prepared replies, in the order in which they were added.
///
/// It streams the text of each reply word by word. A request fails if no reply is left.
///
/// Clones share the script, so keep a clone to inspect the [`requests`](Self::requests) afterwards.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Debug, Default)]
struct Script {
    replies: VecDeque<Result<Completion, ModelError>>,
    requests: Vec<ModelRequest>,
}

impl Script {
    /// Records `request`, and takes the next reply.
    fn reply_to(&mut self, request: &ModelRequest) -> Result<Completion, ModelError> {
        self.requests.push(request.clone());
        self.replies.pop_front().unwrap_or_else(|| {
            let number = self.requests.len();
            Err(ModelError::new(format!(
                "the script has no reply to request {number}"
            )))
        })
    }
}

impl ScriptedModel {
    /// Creates a model with no replies.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a reply of text.
    pub fn text(self, text: &str) -> Self {
        self.reply(Completion::new([text]))
    }

    /// Adds a reply that calls one tool.
    pub fn call(self, name: &str, arguments: Value) -> Self {
        self.calls([(name, arguments)])
    }

    /// Adds a reply that calls several tools at once.
    pub fn calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let calls = calls
            .into_iter()
            .map(|(name, arguments)| ToolCall::new(name, arguments));
        self.reply(Completion::new(calls))
    }

    /// Adds a reply that you have built yourself.
    pub fn reply(self, completion: Completion) -> Self {
        self.0.lock().replies.push_back(Ok(completion));
        self
    }

    /// Adds a failure: the request whose turn it is fails with `error`.
    pub fn fail(self, error: ModelError) -> Self {
        self.0.lock().replies.push_back(Err(error));
        self
    }

    /// Returns the requests that the model has received so far, oldest first.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.0.lock().requests.clone()
    }
}

#[async_trait]
impl Provider for ScriptedModel {
    async fn complete(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let completion = self.0.lock().reply_to(request)?;
        for word in completion.message.text().split_inclusive(' ') {
            text.send(word).await;
        }
        Ok(completion)
    }
}
