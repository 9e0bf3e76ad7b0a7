//! The kinds of request that the client behind a call can answer, and whether it supports tasks.

use serde::ser::SerializeMap as _;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tool::{Context, RequestKind};

/// The name of MCP's tasks extension.
pub(crate) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// An MCP client's capabilities, as far as they matter to a call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct Capabilities {
    /// The client supports elicitation with a form.
    pub(crate) form: bool,
    /// The client supports elicitation with a URL for the person to visit.
    pub(crate) url: bool,
    pub(crate) sampling: bool,
    pub(crate) roots: bool,
    pub(crate) tasks: bool,
}

impl From<Value> for Capabilities {
    fn from(capabilities: Value) -> Self {
        let elicitation = &capabilities["elicitation"];
        let url = elicitation["url"].is_object();
        // An `elicitation` that names no mode means forms.
        let form = elicitation["form"].is_object() || (elicitation.is_object() && !url);
        Self {
            form,
            url,
            sampling: capabilities["sampling"].is_object(),
            roots: capabilities["roots"].is_object(),
            tasks: capabilities["extensions"][TASKS_EXTENSION].is_object(),
        }
    }
}

impl Serialize for Capabilities {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if self.sampling {
            map.serialize_entry("sampling", &Flags::NONE)?;
        }
        if self.roots {
            map.serialize_entry("roots", &Flags::NONE)?;
        }
        if self.form || self.url {
            let modes = Flags(&[("form", self.form), ("url", self.url)]);
            map.serialize_entry("elicitation", &modes)?;
        }
        if self.tasks {
            map.serialize_entry("extensions", &Flags(&[(TASKS_EXTENSION, self.tasks)]))?;
        }
        map.end()
    }
}

/// Named flags in MCP's form: an object with an empty object for each flag that is set.
struct Flags<'a>(&'a [(&'a str, bool)]);

impl Flags<'_> {
    const NONE: Self = Self(&[]);
}

impl Serialize for Flags<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let set = self.0.iter().filter(|(_, is_set)| *is_set);
        serializer.collect_map(set.map(|(name, _)| (name, Flags::NONE)))
    }
}

impl Capabilities {
    /// The capabilities of a person, who can answer questions but has no model and no roots.
    pub(crate) const PERSON: Self = Self {
        form: true,
        url: true,
        sampling: false,
        roots: false,
        tasks: false,
    };

    /// The capabilities of a gateway, which passes each request on to its own caller.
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
    /// Returns true if the caller can answer a request of this kind.
    pub fn can_ask(&self, kind: RequestKind) -> bool {
        self.requester.capabilities.can_answer(kind)
    }
}
