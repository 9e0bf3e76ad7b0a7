//! Code mode: the tool `run_code`, with which a model calls many tools from one script.
//!
//! Like tool search, it belongs to a view, and is no tool of the toolkit's own. A script calls the
//! view that listed `run_code`, as that call's caller, so it can do just what the model could have
//! done one call at a time.
//!
//! The engine is in `support/script`. Here `run` admits a script, `calls` makes its calls and
//! replays them, `report` writes what the model reads afterwards, and `typescript` what it reads
//! before.

mod calls;
mod report;
mod run;
pub(super) mod typescript;

use std::sync::Arc;

use serde_json::json;

use super::Toolkit;
use crate::support::budget::{Budget, Resource};
use crate::support::limits::Limits;
use crate::tool::{FnTool, Source, Tool, ToolSpec};

/// The name of the tool, unless another has it.
pub(crate) const RUN_CODE: &str = "run_code";

const DESCRIPTION: &str = "\
Run JavaScript that calls tools. Prefer it to calling them one by one whenever a job needs several \
calls or only a part of a large result: you see nothing but what the script returns.

`await tools.NAME({...})` calls a tool. It gives the structured result, or else the text, which \
needs `JSON.parse` if it is JSON. A call that fails throws. `Promise.all` runs calls side by side. \
There are no modules, timers, files or network. What you `console.log` is shown if the script \
fails.";

const HOW_TO_SEARCH: &str = "Search for the tools that you need first, to see their declarations.";

/// Returns the name of `run_code` in a view that has the tools `all`.
pub(super) fn name_among(all: &[Arc<dyn Tool>]) -> String {
    super::search::unique_name(RUN_CODE, all)
}

/// Makes `run_code` for a view that has the tools `all`, and lists `listed` of them.
pub(super) fn tool(all: &[Arc<dyn Tool>], listed: &[Arc<dyn Tool>], max_chars: usize) -> FnTool {
    let specs = listed.iter().map(|tool| tool.spec());
    let declared: Vec<_> = specs.filter(|spec| is_for_scripts(spec)).collect();
    let declarations = typescript::declare_within(&declared, max_chars);

    let mut paragraphs = vec![DESCRIPTION];
    paragraphs.extend(declarations.as_deref().filter(|_| !declared.is_empty()));
    if declarations.is_none() || listed.len() < all.len() {
        paragraphs.push(HOW_TO_SEARCH);
    }

    let schema = json!({
        "properties": {
            "code": {
                "type": "string",
                "description": "The body of an async function, in plain JavaScript with no types. \
                                `return` the result.",
            },
        },
        "required": ["code"],
    });
    let spec = ToolSpec::new(name_among(all), paragraphs.join("\n\n"))
        .with_input_schema(schema)
        .with_source(Source::Code)
        .durable();
    FnTool::new(spec, async |arguments, cx| {
        run::run(arguments.take("code")?, cx).await
    })
}

/// Whether a script is told of a tool. The others serve a model's own reading.
fn is_for_scripts(spec: &ToolSpec) -> bool {
    !matches!(spec.source(), Source::Skill | Source::Search)
}

/// Creates the budget of [`Limits::running_scripts`].
pub(super) fn slots(limits: &Limits) -> Arc<Budget> {
    let resource = Resource {
        what: "the number of running scripts",
        unit: "scripts",
        setting: "runningScripts",
        value: limits.running_scripts,
    };
    Budget::new(limits.running_scripts, limits.caller_share, resource)
}

impl Toolkit {
    /// Returns a view in code mode. It also has the tool `run_code`, which runs a script that calls
    /// the view's other tools, and the tools `search_tools` and `describe_tool`, which show their
    /// TypeScript declarations.
    ///
    /// ```
    /// use toolnexus::{Toolkit, json, tool};
    ///
    /// /// Add two integers.
    /// #[tool]
    /// async fn add(a: i64, b: i64) -> i64 {
    ///     a + b
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), toolnexus::Error> {
    /// let toolkit = Toolkit::builder().function(add).build().await?.with_code_mode();
    ///
    /// let code = "return await Promise.all([1, 2].map((a) => tools.add({ a, b: 40 })))";
    /// let outcome = toolkit.execute("run_code", json!({ "code": code })).await;
    /// assert_eq!(outcome.text(), r#"["41","42"]"#);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_code_mode(&self) -> Self {
        let mut view = self.view.clone_uncached();
        view.has_code_mode = true;
        self.with_view(view)
    }
}
