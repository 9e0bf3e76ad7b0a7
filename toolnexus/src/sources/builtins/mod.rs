//! Tools for files, a shell and the web, with the names and arguments of toolnexus libraries in
//! other languages.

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
use crate::tool::{Context, FnTool, Hint, IntoOutput, Source, ToolError, ToolSpec};
use crate::toolkit::Filter;

/// The built-in tools: `bash`, `read`, `write`, `edit`, `grep`, `glob`, `webfetch`, `question`,
/// `apply_patch` and `todowrite`.
///
/// The file tools stay inside one folder. **`bash` is no sandbox**: it can do all that this program
/// can, and sees its environment. An [`App`](crate::App) serves the built-ins that are turned on in
/// code.
///
/// ```
/// use toolnexus::{Builtins, Filter, Toolkit};
///
/// let builder = Toolkit::builder().builtins(Builtins::new(".").tools(Filter::only(["read", "grep", "glob"])));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Builtins {
    root: PathBuf,
    tools: Filter,
    allow_private_urls: bool,
    pub(crate) protected: Vec<PathBuf>,
}

impl Builtins {
    /// All of them, with `root` as the folder of the file tools.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into(),
            tools: Filter::all(),
            allow_private_urls: false,
            protected: Vec::new(),
        }
    }

    /// Turns on only those that pass `filter`.
    pub fn tools(self, filter: Filter) -> Self {
        Self {
            tools: self.tools.and(filter),
            ..self
        }
    }

    /// Lets `webfetch` reach private, loopback and other non-public addresses.
    pub fn allow_private_urls(self, allow: bool) -> Self {
        Self {
            allow_private_urls: allow,
            ..self
        }
    }

    pub(crate) fn build(&self) -> Result<Vec<FnTool>, String> {
        let root = Arc::new(Root::new(&self.root, &self.protected).map_err(|error| {
            format!(
                "the root {} of the built-in tools: {error}",
                self.root.display()
            )
        })?);
        let (shell_root, guard) = (root.clone(), AddressGuard::new(self.allow_private_urls));
        let spec = |name, hint, description| {
            ToolSpec::new(name, description)
                .with_source(Source::Builtin)
                .with_hint(hint, true)
        };
        let (reads, writes) = (Hint::ReadOnly, Hint::Destructive);
        let all = [
            FnTool::typed(
                spec("bash", writes, "Run a shell command, and give its output."),
                move |given, _| bash::run(shell_root.clone(), given),
            ),
            on_disk(
                spec(
                    "read",
                    reads,
                    "Read a text file, or some of its lines, or a picture.",
                ),
                &root,
                files::read,
            ),
            on_disk(
                spec("write", writes, "Write a whole file, making its folders."),
                &root,
                files::write,
            ),
            on_disk(
                spec("edit", writes, "Replace an exact piece of text in a file."),
                &root,
                files::edit,
            ),
            on_disk(
                spec(
                    "grep",
                    reads,
                    "Find the lines of files that match a regular expression.",
                ),
                &root,
                find::grep,
            ),
            on_disk(
                spec("glob", reads, "List the files whose paths match a pattern."),
                &root,
                find::glob,
            ),
            FnTool::typed(
                spec("webfetch", reads, "Fetch a web page.").with_hint(Hint::OpenWorld, true),
                move |given, _| webfetch::run(guard.clone(), given),
            ),
            FnTool::typed(
                spec(
                    "question",
                    reads,
                    "Ask the user one or more questions, and wait for the answer.",
                ),
                async |given, cx| question::question(given, &cx),
            ),
            on_disk(
                spec("apply_patch", writes, patch::DESCRIPTION),
                &root,
                patch::apply,
            ),
            FnTool::typed(
                spec(
                    "todowrite",
                    reads,
                    "Write down the whole list of things to do, as it stands now.",
                ),
                async |given, _| Ok(todo::todos(&given)),
            ),
        ];
        Ok(all
            .into_iter()
            .filter(|tool| self.tools.allows(crate::tool::Tool::spec(tool).name()))
            .collect())
    }
}

fn on_disk<A, R>(
    spec: ToolSpec,
    root: &Arc<Root>,
    run: fn(&Root, A, &Context) -> Result<R, ToolError>,
) -> FnTool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    R: IntoOutput + Send + 'static,
{
    let root = root.clone();
    FnTool::typed(spec, move |given, cx| {
        let root = root.clone();
        run_blocking(move || run(&root, given, &cx))
    })
}
