//! A few tools that stand for a large toolkit: search it, describe one, call one.

mod index;

use std::sync::{Arc, OnceLock};

use index::Index;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::support::messages::{clip, did_you_mean, quoted};
use crate::support::names::wildcard_match;
use crate::tool::{FnTool, Hint, Output, Source, Tool, ToolError, ToolSpec};

/// When a toolkit is too large to show whole, and which of its tools are shown all the same.
///
/// Past the threshold a model or a client sees `search_tools`, `describe_tool` and `call_tool`.
/// Hooks, approvals and access rules see the real tool.
///
/// ```
/// use toolnexus::{McpProfile, ToolSearch};
///
/// let profile = McpProfile::new().tool_search(ToolSearch::above(40).pin(["files_read"]));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct ToolSearch {
    threshold: usize,
    pinned: Vec<String>,
}

impl ToolSearch {
    /// For a toolkit with more than this many tools.
    pub fn above(tools: usize) -> Self {
        Self {
            threshold: tools,
            pinned: Vec::new(),
        }
    }

    /// Never.
    pub fn off() -> Self {
        Self::above(usize::MAX)
    }

    /// Keeps showing the tools that match one of `patterns`, in which `*` stands for any run of
    /// characters.
    pub fn pin<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.pinned.extend(patterns.into_iter().map(Into::into));
        self
    }
}

impl Default for ToolSearch {
    /// Above 100 tools. Some providers refuse a request with more than 128.
    fn default() -> Self {
        Self::above(100)
    }
}

/// What is shown in place of all the tools.
pub(super) struct Front {
    /// The three tools of the search come first.
    pub(super) tools: Vec<Arc<dyn Tool>>,
}

struct Hidden {
    tools: Vec<Arc<dyn Tool>>,
    index: OnceLock<Index>,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// A few words for what the tool should do.
    query: String,
    /// The most tools to give. The default is 10.
    #[schemars(range(min = 1, max = 50))]
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct Describe {
    /// The tool's name.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[expect(
    dead_code,
    reason = "a call that fits is turned into the real one before it gets here"
)]
struct Call {
    /// The tool's name.
    name: String,
    /// Its arguments.
    arguments: Option<Map<String, Value>>,
}

impl Front {
    /// `None` if there are few enough tools to show.
    pub(super) fn new(search: &ToolSearch, all: &[Arc<dyn Tool>]) -> Option<Self> {
        if all.len() <= search.threshold {
            return None;
        }
        let spec = |name: &str, description: &str| {
            let mut name = name.to_owned();
            while all.iter().any(|tool| tool.spec().name() == name) {
                name.push('_');
            }
            ToolSpec::new(name, description).with_source(Source::Search)
        };
        let searched = Arc::new(Hidden {
            tools: all.to_vec(),
            index: OnceLock::new(),
        });
        let described = searched.clone();
        let own = [
            FnTool::typed(
                spec(
                    "search_tools",
                    "Find tools by what they do. There are many more than those you see.",
                )
                .with_hint(Hint::ReadOnly, true),
                move |given, _| {
                    let hidden = searched.clone();
                    crate::tool::binding::run_blocking(move || Ok(hidden.search(&given)))
                },
            ),
            FnTool::typed(
                spec(
                    "describe_tool",
                    "Give a tool's whole description and the schema of its arguments.",
                )
                .with_hint(Hint::ReadOnly, true),
                move |given, _| std::future::ready(described.describe(&given)),
            ),
            FnTool::typed(
                spec(
                    "call_tool",
                    "Call a tool that a search has found. Describe it first.",
                ),
                async |_: Call, _| Err::<(), _>("it cannot call itself".into()),
            ),
        ];
        // The system prompt, or a note in a result, tells the model to call these by name.
        let is_shown = |spec: &ToolSpec| {
            matches!(spec.source(), Source::Skill | Source::Search)
                || search
                    .pinned
                    .iter()
                    .any(|pattern| wildcard_match(pattern, spec.name()))
        };
        Some(Self {
            tools: own
                .into_iter()
                .map(|tool| Arc::new(tool) as _)
                .chain(all.iter().filter(|tool| is_shown(tool.spec())).cloned())
                .collect(),
        })
    }

    /// Turns a call of `call_tool` into the call that it stands for.
    pub(super) fn unwrap(&self, name: &mut String, arguments: &mut Value) {
        if self.tools[2].spec().name() == name
            && let Some(inner) = arguments["name"].as_str()
        {
            let given = &arguments["arguments"];
            // Where a provider has no schema for any object, its model writes one as a string.
            (*name, *arguments) = (
                inner.to_owned(),
                given
                    .as_str()
                    .and_then(|json| json.parse().ok())
                    .unwrap_or_else(|| given.clone()),
            );
        }
    }
}

impl Hidden {
    fn search(&self, given: &Search) -> String {
        let index = self
            .index
            .get_or_init(|| Index::new(self.tools.iter().map(|tool| tool.spec())));
        let line = |position: usize| {
            let spec = self.tools[position].spec();
            format!(
                "{}: {}",
                spec.name(),
                clip(spec.description().lines().next().unwrap_or_default(), 200)
            )
        };
        let lines: Vec<_> = index
            .best(&given.query, given.limit.unwrap_or(10))
            .into_iter()
            .map(line)
            .collect();
        if lines.is_empty() {
            "No tool matches. Try other words.".into()
        } else {
            lines.join("\n")
        }
    }

    fn describe(&self, Describe { name }: &Describe) -> Result<Output, ToolError> {
        let specs = || self.tools.iter().map(|tool| tool.spec());
        let unknown = || {
            ToolError::invalid_arguments(format!(
                "unknown tool {}{}",
                quoted(name),
                did_you_mean(name, specs().map(ToolSpec::name))
            ))
        };
        Ok(Output::from_value(json!(
            specs()
                .find(|spec| spec.name() == name)
                .ok_or_else(unknown)?
                .to_definition()
        )))
    }
}
