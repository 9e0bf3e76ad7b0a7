//! The built-in tools for files, a shell and the web.
//!
//! They have the same names and arguments as in the toolnexus libraries for other languages. The
//! doc comments on their argument types become the descriptions in their schemas, so models read
//! them.

mod bash;
mod files;
mod find;
mod html;
mod line_ends;
mod patch;
mod question;
mod root;
mod todo;
mod webfetch;

use std::path::PathBuf;
use std::sync::Arc;

use root::Root;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::support::net::address_guard::AddressGuard;
use crate::tool::binding::run_blocking;
use crate::tool::{Context, FnTool, Hint, IntoOutput, Source, Tool as _, ToolError, ToolSpec};
use crate::toolkit::Filter;

/// The built-in tools: `bash`, `read`, `write`, `edit`, `grep`, `glob`, `webfetch`, `question`,
/// `apply_patch` and `todowrite`.
///
/// The file tools are confined to one root folder. **`bash` is not sandboxed**: it can do anything
/// that this program can, and sees its environment. An [`App`](crate::App) serves the built-in
/// tools that are enabled in code.
///
/// ```
/// use toolnexus::{Builtins, Filter, Toolkit};
///
/// let read_only = Builtins::new(".").tools(Filter::only(["read", "grep", "glob"]));
/// let builder = Toolkit::builder().builtins(read_only);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Builtins {
    root: PathBuf,
    tools: Filter,
    allow_private_urls: bool,
}

impl Builtins {
    /// Enables all the built-in tools, and confines the file tools to the folder `root`. That
    /// folder must exist when the toolkit is built.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            tools: Filter::all(),
            allow_private_urls: false,
        }
    }

    /// Keeps only the tools that pass `filter`. If this is called more than once, a tool must pass
    /// every filter.
    pub fn tools(self, filter: Filter) -> Self {
        Self {
            tools: self.tools.and(filter),
            ..self
        }
    }

    /// Lets `webfetch` reach private, loopback and other non-public addresses. By default it
    /// refuses them.
    pub fn allow_private_urls(self, allow: bool) -> Self {
        Self {
            allow_private_urls: allow,
            ..self
        }
    }

    /// Creates the enabled tools. Fails if the root is not a folder.
    pub(crate) fn build(&self) -> Result<Vec<FnTool>, String> {
        let root = Root::new(&self.root).map_err(|error| {
            let root = self.root.display();
            format!("the root {root} of the built-in tools: {error}")
        })?;
        #[cfg(feature = "oauth")]
        if let Some(folder) = crate::sources::mcp::token_folder() {
            crate::support::protected::protect(&folder);
        }
        let guard = AddressGuard::new(self.allow_private_urls);

        let mut tools = all_tools(&Arc::new(root), guard);
        tools.retain(|tool| self.tools.allows(tool.spec().name()));
        Ok(tools)
    }
}

fn all_tools(root: &Arc<Root>, guard: AddressGuard) -> Vec<FnTool> {
    let bash = destructive("bash", "Run a shell command, and give its output.");
    let read = read_only(
        "read",
        "Read a text file, or some of its lines, or a picture.",
    );
    let write = destructive("write", "Write a whole file, making its folders.");
    let edit = destructive("edit", "Replace an exact piece of text in a file.");
    let grep = read_only(
        "grep",
        "Find the lines of files that match a regular expression.",
    );
    let glob = read_only("glob", "List the files whose paths match a pattern.");
    let webfetch = read_only("webfetch", "Fetch a web page.").with_hint(Hint::OpenWorld, true);
    let question = read_only(
        "question",
        "Ask the user one or more questions, and wait for the answer.",
    );
    let apply_patch = destructive("apply_patch", patch::DESCRIPTION);
    let todowrite = read_only(
        "todowrite",
        "Write down the whole list of things to do, as it stands now.",
    );

    let bash_root = root.clone();
    vec![
        FnTool::typed(bash, move |arguments, _| {
            bash::run(bash_root.clone(), arguments)
        }),
        file_tool(read, root, files::read),
        file_tool(write, root, files::write),
        file_tool(edit, root, files::edit),
        file_tool(grep, root, find::grep),
        file_tool(glob, root, find::glob),
        FnTool::typed(webfetch, move |arguments, _| {
            webfetch::run(guard.clone(), arguments)
        }),
        FnTool::typed(question, async |arguments, cx| {
            question::ask(arguments, &cx)
        }),
        file_tool(apply_patch, root, patch::apply),
        FnTool::typed(todowrite, async |arguments, _| Ok(todo::render(&arguments))),
    ]
}

fn read_only(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description)
        .with_source(Source::Builtin)
        .with_hint(Hint::ReadOnly, true)
}

fn destructive(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description)
        .with_source(Source::Builtin)
        .with_hint(Hint::Destructive, true)
}

/// Creates a tool that calls `run` on a blocking thread, because `run` does file I/O.
fn file_tool<A, R>(
    spec: ToolSpec,
    root: &Arc<Root>,
    run: fn(&Root, A, &Context) -> Result<R, ToolError>,
) -> FnTool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    R: IntoOutput + Send + 'static,
{
    let root = root.clone();
    FnTool::typed(spec, move |arguments, cx| {
        let root = root.clone();
        run_blocking(move || run(&root, arguments, &cx))
    })
}
