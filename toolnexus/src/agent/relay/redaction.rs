//! Redacts what a served peer says, since it is sent secrets of the config and may repeat them.
//!
//! Only what leaves for our own task is redacted. What is compared with the peer's task stays as
//! the peer has it.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::tasks::runtime::TaskContext;
use crate::toolkit::Matcher;
use crate::wire::a2a::{Artifact, Message, Part, PartContent};

pub(super) struct Redactor(Option<Arc<Matcher>>);

impl Redactor {
    pub(super) fn of(task: &TaskContext) -> Self {
        Self(task.tools().secret_matcher())
    }

    pub(super) fn error(&self, mut text: String) -> String {
        if let Some(matcher) = &self.0 {
            matcher.redact_message(&mut text);
        }
        text
    }

    pub(super) fn message(&self, mut message: Message) -> Message {
        self.parts(&mut message.parts);
        self.metadata(&mut message.metadata);
        message
    }

    pub(super) fn artifact(&self, mut artifact: Artifact) -> Artifact {
        self.parts(&mut artifact.parts);
        self.metadata(&mut artifact.metadata);
        artifact
    }

    pub(super) fn metadata(&self, metadata: &mut Map<String, Value>) {
        if let Some(matcher) = &self.0 {
            matcher.redact_members(metadata);
        }
    }

    fn parts(&self, parts: &mut [Part]) {
        let Some(matcher) = &self.0 else {
            return;
        };
        for part in parts {
            match &mut part.content {
                PartContent::Text(text) | PartContent::Url(text) => _ = matcher.redact_text(text),
                PartContent::Bytes(bytes) => _ = matcher.redact_bytes(bytes),
                PartContent::Data(value) => matcher.redact_value(value),
            }
            matcher.redact_members(&mut part.metadata);
        }
    }
}
