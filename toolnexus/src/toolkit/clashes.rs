//! The one rule for the names of sources' tools, prompts and views that cannot be served as they
//! are.
//!
//! Different names can become the same once they have a prefix and are sanitized, as any two of
//! equal length do that are written in Chinese. The first keeps the name. Each later one gets a
//! hash of its source and its own name as a suffix, so its name is the same in every process and
//! for every caller. A name that is longer than MCP allows is shortened in the same way.
//!
//! A view's URI that several have is changed for each source, so that it never passes from one to
//! another as sources come and go. One's page would otherwise be shown the results of another.
//!
//! A name of the program's own is another matter. It hides that of a source, which is how a program
//! replaces a tool.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;

use super::Contents;
use super::per_caller::ShownSource;
use super::resources::List;
use crate::support::messages::quoted;
use crate::support::names::{MAX_TOOL_NAME_BYTES, with_suffix};
use crate::tool::{Arguments, Context, Output, Source, Tool, ToolError, ToolSpec, VIEW_SCHEME};

/// The member of a tool's `_meta` that counts how many gateways have shortened its name.
const TIMES_SHORTENED: &str = "toolnexus/timesShortened";

/// Renames what clashes in `sources`, and adds a message for each new name to `messages`.
pub(super) fn resolve(
    contents: &Contents,
    sources: &mut [ShownSource<'_>],
    messages: &mut HashSet<String>,
) {
    let mut names = Names {
        contents,
        tools: HashMap::new(),
        prompts: HashSet::new(),
        shared_views: shared_views(contents, sources),
        prefixes: (sources.iter().map(|source| source.slot.prefix.clone()))
            .filter(|prefix| !prefix.is_empty())
            .collect(),
        messages,
    };
    // A source with no prefix could otherwise take the name of any other's tool.
    let mut sources: Vec<_> = sources.iter_mut().collect();
    sources.sort_by_key(|source| has_no_prefix(source));
    for source in sources {
        names.rename_tools(source);
        names.rename_listed_views(source);
        names.rename_prompts(source);
    }
}

fn has_no_prefix(source: &ShownSource<'_>) -> bool {
    source.slot.status.source == Source::Mcp && source.slot.prefix.is_empty()
}

/// The URIs of the views that a source has, and another source or the program has too.
fn shared_views(contents: &Contents, sources: &[ShownSource<'_>]) -> HashSet<String> {
    let mut seen: HashSet<_> = own_views(contents).collect();
    let mut shared = HashSet::new();
    for source in sources {
        let uris = source.tools().filter_map(|tool| tool.spec().view_uri());
        for uri in uris.collect::<HashSet<_>>() {
            if !seen.insert(uri) {
                shared.insert(uri.to_owned());
            }
        }
    }
    shared
}

fn own_views(contents: &Contents) -> impl Iterator<Item = &str> {
    let specs = contents.own_tools.values().map(|tool| tool.spec());
    let attached = specs.filter(|spec| spec.view.is_some());
    let resources = contents.primitives.iter().map(|primitive| primitive.key());
    attached
        .filter_map(ToolSpec::view_uri)
        .chain(resources.filter(|uri| uri.starts_with(VIEW_SCHEME)))
}

/// The names that are taken so far.
struct Names<'a> {
    contents: &'a Contents,
    /// How many tools have wanted each name.
    tools: HashMap<String, usize>,
    prompts: HashSet<String>,
    shared_views: HashSet<String>,
    /// The prefix of each source that has one. Its names are its own even while it lists nothing.
    prefixes: Vec<String>,
    messages: &'a mut HashSet<String>,
}

impl Names<'_> {
    fn rename_tools(&mut self, source: &mut ShownSource<'_>) {
        let mut seen = HashMap::new();
        for position in 0..source.tools.len() {
            let tool = source.tools[position].clone();
            let spec = tool.spec();
            // Without a name of its own, a tool is told apart by its place among its namesakes.
            let namesakes: &mut usize = seen.entry(spec.name().to_owned()).or_default();
            let identity = spec.remote_name.clone().unwrap_or(namesakes.to_string());
            *namesakes += 1;

            let name = self.new_name(spec.name(), &identity, source);
            let view_uri = spec
                .view_uri()
                .and_then(|uri| self.new_view_uri(uri, source));
            if name.is_some() || view_uri.is_some() {
                source.tools.to_mut()[position] = Renamed::new(tool, name, view_uri);
            }
        }
    }

    /// Returns another name for a tool if it needs one. `identity` tells it apart in its source.
    fn new_name(&mut self, name: &str, identity: &str, source: &ShownSource<'_>) -> Option<String> {
        let claims = self.tools.entry(name.to_owned()).or_default();
        *claims += 1;
        let is_anothers =
            has_no_prefix(source) && self.prefixes.iter().any(|it| name.starts_with(it));
        let cause = if name.len() > MAX_TOOL_NAME_BYTES {
            "too long"
        } else if (*claims > 1 || is_anothers) && !self.contents.own_tools.contains_key(name) {
            "taken"
        } else {
            return None;
        };
        Some(self.suffixed(name, identity, source, cause))
    }

    fn suffixed(
        &mut self,
        name: &str,
        identity: &str,
        source: &ShownSource<'_>,
        cause: &str,
    ) -> String {
        let status = &source.slot.status;
        let parts = [status.source.as_str(), &status.name, identity, name];
        let new_name = with_suffix(name, &parts.map(str::as_bytes));
        self.messages.insert(format!(
            "the name {} is {cause}, so that of {} is `{new_name}`",
            quoted(name),
            status.label()
        ));
        new_name
    }

    /// Returns another URI for a view, if someone else has it too.
    fn new_view_uri(&self, uri: &str, source: &ShownSource<'_>) -> Option<String> {
        let rest = self.shared_views.get(uri)?.strip_prefix(VIEW_SCHEME)?;
        let name = &source.slot.status.name;
        let authority = with_suffix(name, &[name.as_bytes()]);
        Some(format!("{VIEW_SCHEME}{authority}/{rest}"))
    }

    fn rename_listed_views(&self, source: &mut ShownSource<'_>) {
        for position in 0..source.primitives.len() {
            let resource = &source.primitives[position];
            if resource.list == List::Resources
                && let Some(uri) = self.new_view_uri(resource.key(), source)
            {
                let renamed = Arc::new(resource.with_key(uri));
                source.primitives.to_mut()[position] = renamed;
            }
        }
    }

    fn rename_prompts(&mut self, source: &mut ShownSource<'_>) {
        for position in 0..source.primitives.len() {
            let prompt = source.primitives[position].clone();
            if prompt.list != List::Prompts || self.prompts.insert(prompt.key().to_owned()) {
                continue;
            }
            let identity = prompt.tool.spec().remote_name.as_deref();
            let name = self.suffixed(prompt.key(), identity.unwrap_or(""), source, "taken");
            source.primitives.to_mut()[position] = Arc::new(prompt.with_key(name));
        }
    }
}

/// A source's tool under another name, or with another URI for its view.
struct Renamed {
    spec: ToolSpec,
    tool: Arc<dyn Tool>,
}

impl Renamed {
    fn new(tool: Arc<dyn Tool>, name: Option<String>, view_uri: Option<String>) -> Arc<Self> {
        let mut spec = tool.spec().clone();
        if spec.name().len() > MAX_TOOL_NAME_BYTES {
            let times = times_shortened(&spec).saturating_add(1);
            spec = spec.with_meta(TIMES_SHORTENED, times);
        }
        if let Some(name) = name {
            spec.rename(name);
        }
        if let Some(uri) = view_uri {
            spec.remote_view_uri = spec.view_uri().map(str::to_owned);
            spec.set_view_uri(&uri);
        }
        Arc::new(Self { spec, tool })
    }
}

pub(super) fn times_shortened(spec: &ToolSpec) -> u64 {
    let times = spec.meta(TIMES_SHORTENED);
    times.and_then(|times| times.as_u64()).unwrap_or(0)
}

#[async_trait]
impl Tool for Renamed {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        self.tool.call(arguments, cx).await
    }
}
