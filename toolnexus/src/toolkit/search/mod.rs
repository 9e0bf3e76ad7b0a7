//! Tool search: three tools that are listed in place of a large toolkit.
//!
//! A long list of tools fills a model's context, and some providers reject one. With tool search
//! the model finds a tool, reads its schema and calls it, while the list itself stays short.
//!
//! Code mode uses the same search, however few the tools are, to show their declarations.

mod index;

use std::sync::{Arc, OnceLock};

use index::Index;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[cfg(feature = "code")]
use super::code::typescript;
use crate::support::memory::parse_uncounted;
use crate::support::messages::{clip, did_you_mean, quoted};
use crate::support::names::matches_any;
use crate::tool::binding::run_blocking;
use crate::tool::{FnTool, Hint, Output, Source, Tool, ToolError, ToolSpec};

const DEFAULT_THRESHOLD: usize = 100;
/// How many tools a search returns if it names no limit.
const DEFAULT_RESULT_LIMIT: usize = 10;
/// How much of a tool's description a search result shows.
const MAX_SUMMARY_CHARS: usize = 200;

/// Sets when a toolkit is too large to list in full, and which of its tools stay listed anyway.
///
/// Above the threshold, a model or a client sees `search_tools`, `describe_tool` and `call_tool` in
/// place of the other tools. Hooks, approval rules and access rules still see the real tool.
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
    pub(crate) pinned: Vec<String>,
}

impl ToolSearch {
    /// Uses tool search whenever there are more than this many tools.
    pub fn above(tools: usize) -> Self {
        Self {
            threshold: tools,
            pinned: Vec::new(),
        }
    }

    /// Never uses tool search, so that every tool is listed.
    pub fn off() -> Self {
        Self::above(usize::MAX)
    }

    /// Keeps listing the tools whose names match one of `patterns`.
    ///
    /// In a pattern, `*` stands for any run of characters.
    pub fn pin<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.pinned.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Whether a tool is listed even while tool search is active.
    fn keeps_listed(&self, spec: &ToolSpec) -> bool {
        // The system prompt, or a note in a result, tells the model to call these tools by name.
        if matches!(spec.source(), Source::Skill | Source::Search) {
            return true;
        }
        matches_any(&self.pinned, spec.name()) || matches_any(&self.pinned, spec.old_name())
    }
}

impl Default for ToolSearch {
    /// Uses tool search above 100 tools, since some providers reject a request with more than 128.
    fn default() -> Self {
        Self::above(DEFAULT_THRESHOLD)
    }
}

/// How the search tools show a tool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Notation {
    Json,
    /// For code mode. Several tools are declared together only within `max_chars`.
    #[cfg(feature = "code")]
    TypeScript {
        max_chars: usize,
    },
}

/// The list of tools that is shown while tool search or code mode is active.
pub(super) struct SearchListing {
    /// The tools that the view adds, followed by those of its own that stay listed.
    pub(super) tools: Vec<Arc<dyn Tool>>,
    /// The name of `call_tool`, which is there only if some tools are not listed.
    call_tool_name: Option<String>,
}

/// All the tools of a view, with an index that is built at the first search.
struct SearchableTools {
    tools: Vec<Arc<dyn Tool>>,
    notation: Notation,
    index: OnceLock<Index>,
}

// The next three structs are the arguments of the search tools. Models read their doc comments.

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

impl SearchListing {
    /// Returns `None` if `all` is to be listed as it is.
    pub(super) fn new(
        search: Option<&ToolSearch>,
        notation: Notation,
        all: &[Arc<dyn Tool>],
    ) -> Option<Self> {
        let search = search.filter(|search| all.len() > search.threshold);
        if search.is_none() && notation == Notation::Json {
            return None;
        }
        let mut listed = all.to_vec();
        listed.retain(|tool| search.is_none_or(|search| search.keeps_listed(tool.spec())));

        let searchable = Arc::new(SearchableTools {
            tools: all.to_vec(),
            notation,
            index: OnceLock::new(),
        });
        let mut added = vec![
            search_tool(searchable.clone(), search.is_some()),
            describe_tool(searchable),
        ];
        let call_tool = search.map(|_| call_tool(all));
        let call_tool_name = call_tool.as_ref().map(|tool| tool.spec().name().to_owned());
        added.extend(call_tool);
        #[cfg(feature = "code")]
        if let Notation::TypeScript { max_chars } = notation {
            added.push(super::code::tool(all, &listed, max_chars));
        }

        let added = added
            .into_iter()
            .map(|tool| -> Arc<dyn Tool> { Arc::new(tool) });
        Some(Self {
            tools: added.chain(listed).collect(),
            call_tool_name,
        })
    }

    /// Rewrites a call of `call_tool` into the call that it stands for.
    pub(super) fn unwrap_call(&self, name: &mut String, arguments: &mut Value) {
        if self.call_tool_name.as_ref() != Some(name) {
            return;
        }
        let Some(inner_name) = arguments["name"].as_str().map(str::to_owned) else {
            return;
        };

        // If a provider's schemas cannot express "any object", its model writes one as a string.
        let given = arguments["arguments"].take();
        *arguments = given.as_str().and_then(parse_uncounted).unwrap_or(given);
        *name = inner_name;
    }
}

fn search_tool(searchable: Arc<SearchableTools>, has_unlisted_tools: bool) -> FnTool {
    let description = if has_unlisted_tools {
        "Find tools by what they do. There are many more than those you see."
    } else {
        "Find tools by what they do."
    };
    let spec = unique_spec("search_tools", description, &searchable.tools);
    FnTool::typed(spec.with_hint(Hint::ReadOnly, true), move |arguments, _| {
        let searchable = searchable.clone();
        run_blocking(move || Ok(searchable.search(&arguments)))
    })
}

fn describe_tool(searchable: Arc<SearchableTools>) -> FnTool {
    let description = "Give a tool's whole description and the schema of its arguments.";
    let spec = unique_spec("describe_tool", description, &searchable.tools);
    FnTool::typed(spec.with_hint(Hint::ReadOnly, true), move |arguments, _| {
        std::future::ready(searchable.describe(&arguments))
    })
}

/// Makes `call_tool`. A valid call of it is rewritten by [`SearchListing::unwrap_call`], so its
/// body runs only if it is asked to call itself.
fn call_tool(all: &[Arc<dyn Tool>]) -> FnTool {
    let description = "Call a tool that a search has found. Describe it first.";
    let spec = unique_spec("call_tool", description, all);
    FnTool::typed(spec, async |_: Call, _| {
        Err::<(), _>("it cannot call itself".into())
    })
}

fn unique_spec(name: &str, description: &str, all: &[Arc<dyn Tool>]) -> ToolSpec {
    ToolSpec::new(unique_name(name, all), description).with_source(Source::Search)
}

/// Adds underscores to `name` until none of `all` has it.
pub(super) fn unique_name(name: &str, all: &[Arc<dyn Tool>]) -> String {
    let mut name = name.to_owned();
    while all.iter().any(|tool| tool.spec().name() == name) {
        name.push('_');
    }
    name
}

impl SearchableTools {
    fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|tool| tool.spec())
    }

    /// Returns the matching tools, with the best match first: their declarations in code mode, if
    /// those are short enough, and otherwise a line for each.
    fn search(&self, arguments: &Search) -> String {
        let index = self.index.get_or_init(|| Index::new(self.specs()));
        let limit = arguments.limit.unwrap_or(DEFAULT_RESULT_LIMIT);
        let positions = index.best_matches(&arguments.query, limit).into_iter();
        let matches: Vec<_> = positions.map(|at| self.tools[at].spec()).collect();
        if matches.is_empty() {
            return "No tool matches. Try other words.".into();
        }

        #[cfg(feature = "code")]
        if let Notation::TypeScript { max_chars } = self.notation
            && let Some(declarations) = typescript::declare_within(&matches, max_chars)
        {
            return declarations;
        }
        let line = |spec: &ToolSpec| {
            let summary = spec.description().lines().next().unwrap_or_default();
            format!("{}: {}", spec.name(), clip(summary, MAX_SUMMARY_CHARS))
        };
        Vec::from_iter(matches.into_iter().map(line)).join("\n")
    }

    /// Returns a tool's definition as MCP lists it, or its declaration in code mode.
    fn describe(&self, Describe { name }: &Describe) -> Result<Output, ToolError> {
        let Some(spec) = self.specs().find(|spec| spec.name() == name) else {
            let hint = did_you_mean(name, self.specs().map(ToolSpec::name));
            let message = format!("unknown tool {}{hint}", quoted(name));
            return Err(ToolError::invalid_arguments(message));
        };
        Ok(match self.notation {
            Notation::Json => Output::from_value(json!(spec.to_definition())),
            #[cfg(feature = "code")]
            Notation::TypeScript { .. } => typescript::declare(spec).into(),
        })
    }
}
