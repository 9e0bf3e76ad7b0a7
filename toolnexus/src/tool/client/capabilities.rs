//! The kinds of request that the client behind a call can answer, and whether it supports tasks.

use serde::ser::SerializeMap as _;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::tool::{APPS_EXTENSION, Context, Request, RequestKind, VIEW_MIME_TYPE};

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
    /// The client's model can use the tools that a sampling request offers.
    pub(crate) sampling_tools: bool,
    /// The client can add context from its servers to a sampling request.
    pub(crate) sampling_context: bool,
    pub(crate) roots: bool,
    /// The client sends a notification when its roots change.
    pub(crate) roots_list_changed: bool,
    pub(crate) tasks: bool,
    /// The client shows the views of MCP Apps.
    pub(crate) apps: bool,
}

impl From<Value> for Capabilities {
    fn from(capabilities: Value) -> Self {
        let elicitation = &capabilities["elicitation"];
        let sampling = &capabilities["sampling"];
        let roots = &capabilities["roots"];
        let extensions = &capabilities["extensions"];
        let url = elicitation["url"].is_object();
        // An `elicitation` that names no mode means forms.
        let form = elicitation["form"].is_object() || (elicitation.is_object() && !url);
        Self {
            form,
            url,
            sampling: sampling.is_object(),
            sampling_tools: sampling["tools"].is_object(),
            sampling_context: sampling["context"].is_object(),
            roots: roots.is_object(),
            roots_list_changed: roots["listChanged"] == true,
            tasks: extensions[TASKS_EXTENSION].is_object(),
            apps: extensions[APPS_EXTENSION].is_object(),
        }
    }
}

impl Serialize for Capabilities {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if self.sampling {
            let features = [
                ("tools", self.sampling_tools),
                ("context", self.sampling_context),
            ];
            map.serialize_entry("sampling", &Flags(&features))?;
        }
        if self.roots && self.roots_list_changed {
            map.serialize_entry("roots", &json!({ "listChanged": true }))?;
        } else if self.roots {
            map.serialize_entry("roots", &Flags::NONE)?;
        }
        if self.form || self.url {
            let modes = Flags(&[("form", self.form), ("url", self.url)]);
            map.serialize_entry("elicitation", &modes)?;
        }
        if self.tasks || self.apps {
            map.serialize_entry("extensions", &Extensions(self))?;
        }
        map.end()
    }
}

/// The member `extensions` of the capabilities.
struct Extensions<'a>(&'a Capabilities);

impl Serialize for Extensions<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if self.0.tasks {
            map.serialize_entry(TASKS_EXTENSION, &Flags::NONE)?;
        }
        if self.0.apps {
            map.serialize_entry(APPS_EXTENSION, &APPS_SETTINGS)?;
        }
        map.end()
    }
}

/// What a client or a server that supports MCP Apps says of that extension.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppsSettings {
    mime_types: [&'static str; 1],
}

pub(crate) const APPS_SETTINGS: AppsSettings = AppsSettings {
    mime_types: [VIEW_MIME_TYPE],
};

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
        sampling_tools: false,
        sampling_context: false,
        roots: false,
        roots_list_changed: false,
        tasks: false,
        apps: false,
    };

    /// The capabilities of a gateway, which passes each request on to its own caller.
    pub(crate) const RELAY: Self = Self {
        sampling: true,
        sampling_tools: true,
        roots: true,
        apps: true,
        ..Self::PERSON
    };

    /// Whether the client can answer this very request, and not only some of its kind.
    pub(crate) fn can_answer(self, request: &Request) -> bool {
        self.supports(request.kind()) && (self.sampling_tools || !request.samples_with_tools())
    }

    fn supports(self, kind: RequestKind) -> bool {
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
        self.requester.capabilities.supports(kind)
    }
}
