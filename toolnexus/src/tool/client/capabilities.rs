//! What the party behind a call can answer, and what it wants to hear.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tool::{Context, RequestKind};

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

impl Context {
    /// Whether the caller can answer a request of this kind.
    pub fn can_ask(&self, kind: RequestKind) -> bool {
        self.requester.capabilities.can_answer(kind)
    }
}
