//! A model that follows a script.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use crate::llm::{Completion, ModelError, ModelRequest, Provider, TextSink, ToolCall};

/// A model that gives its replies in order, streams their text word by word, and fails once it has
/// none left.
///
/// Clones share the script, so keep one to read the [`requests`](Self::requests) from.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Debug, Default)]
struct Script {
    replies: VecDeque<Result<Completion, ModelError>>,
    requests: Vec<ModelRequest>,
}

impl ScriptedModel {
    /// An empty script.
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
        self.reply(Completion::new(
            calls
                .into_iter()
                .map(|(name, arguments)| ToolCall::new(name, arguments)),
        ))
    }

    /// Adds any reply.
    pub fn reply(self, completion: Completion) -> Self {
        self.0.lock().replies.push_back(Ok(completion));
        self
    }

    /// Adds a failure.
    pub fn fail(self, error: ModelError) -> Self {
        self.0.lock().replies.push_back(Err(error));
        self
    }

    /// What the model has been asked so far.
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
        let completion = {
            let mut script = self.0.lock();
            script.requests.push(request.clone());
            let ended = ModelError::new(format!(
                "the script has no reply to request {}",
                script.requests.len()
            ));
            script.replies.pop_front().unwrap_or(Err(ended))?
        };
        for word in completion.message.text().split_inclusive(' ') {
            text.send(word).await;
        }
        Ok(completion)
    }
}
