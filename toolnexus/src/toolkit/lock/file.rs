//! The format of the lock file.
//!
//! It is JSON with one value on each line. Sources and tools are sorted by name, and a character
//! that has no shape is written as its escape, so that a diff shows every change and nothing else.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::support::files::{decode, read_bounded};
use crate::support::json::from_json;
use crate::support::messages::escape_invisible;
use crate::tool::Source;

const VERSION: u64 = 1;
pub(super) const MAX_FILE_BYTES: u64 = 256 * 1024 * 1024;

/// A tool as MCP lists it, without its name.
pub(super) type Definition = Map<String, Value>;

type Sources = BTreeMap<String, Arc<LockedSource>>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct LockFile {
    version: u64,
    /// The program's own tools.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) tools: BTreeMap<String, Definition>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    mcp_servers: Sources,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    agents: Sources,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    openapi: Sources,
}

/// What the file has of one source.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LockedSource {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) instructions: Option<String>,
    pub(crate) tools: BTreeMap<String, Definition>,
}

impl Default for LockFile {
    fn default() -> Self {
        Self {
            version: VERSION,
            tools: BTreeMap::new(),
            mcp_servers: Sources::new(),
            agents: Sources::new(),
            openapi: Sources::new(),
        }
    }
}

impl LockFile {
    pub(super) fn sources(&self, kind: Source) -> &Sources {
        match kind {
            Source::A2a => &self.agents,
            Source::OpenApi => &self.openapi,
            _ => &self.mcp_servers,
        }
    }

    pub(super) fn sources_mut(&mut self, kind: Source) -> &mut Sources {
        match kind {
            Source::A2a => &mut self.agents,
            Source::OpenApi => &mut self.openapi,
            _ => &mut self.mcp_servers,
        }
    }

    /// Reads the file at `path`, or returns `None` if there is none.
    pub(super) fn read(path: &Path) -> Result<Option<Self>, String> {
        let text = match read_bounded(path, MAX_FILE_BYTES) {
            Ok(bytes) => decode(bytes)?.text,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(format!("cannot read it: {error}")),
        };
        if text.trim().is_empty() {
            return Ok(None);
        }

        Self::parse(&text).map(Some)
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }

        let damaged = |cause: String| {
            let has_conflict = text.lines().any(|line| line.starts_with("<<<<<<<"));
            let cause = if has_conflict {
                "it has a merge conflict"
            } else {
                &cause
            };
            format!("{cause}; restore it, or delete it and run `lock`")
        };
        let Versioned { version } = from_json(text.as_bytes()).map_err(damaged)?;
        if version != VERSION {
            return Err(format!(
                "it has version {version}, and this program reads version {VERSION}; \
                 use the program that wrote it"
            ));
        }
        from_json(text.as_bytes()).map_err(damaged)
    }

    pub(super) fn to_text(&self) -> String {
        let json = serde_json::to_string_pretty(self).expect("JSON values serialise");
        escape_invisible(&json) + "\n"
    }
}
