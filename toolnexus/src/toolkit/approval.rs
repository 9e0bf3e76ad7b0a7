//! Rules for which tool calls must wait for a person's approval.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::messages::clip;
use crate::support::names::wildcard_match;
use crate::tool::{Arguments, Context, Hint, Request, RequestKind, ToolSpec, Unanswered};

/// How much of a call's arguments the prompt for its approval shows.
const MAX_PROMPT_ARGUMENT_CHARS: usize = 2000;

/// The tools that run only once a person has approved the call.
///
/// In a config file this is `toolnexus.approval`.
///
/// ```
/// use toolnexus::{Approval, Toolkit};
///
/// let builder = Toolkit::builder().approval(Approval::destructive().and_tools(["bank_*"]));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    /// Names of tools, in which `*` stands for any run of characters.
    tools: Vec<String>,
    /// Also every tool that states the destructive hint.
    destructive: bool,
}

impl Approval {
    /// Requires approval for the tools whose names match one of `patterns`.
    ///
    /// In a pattern, `*` stands for any run of characters.
    pub fn tools<T: Into<String>>(patterns: impl IntoIterator<Item = T>) -> Self {
        Self::default().and_tools(patterns)
    }

    /// Requires approval for the tools that set [`Hint::Destructive`] to true.
    pub fn destructive() -> Self {
        Self {
            tools: Vec::new(),
            destructive: true,
        }
    }

    /// Also requires approval for the tools whose names match one of `patterns`.
    #[must_use]
    pub fn and_tools<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.tools.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Combines two sets of rules, so that neither code nor config can lift the other's.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            destructive: self.destructive || other.destructive,
            tools: [self.tools, other.tools].concat(),
        }
    }

    fn applies_to(&self, spec: &ToolSpec) -> bool {
        if self.destructive && spec.hint(Hint::Destructive) == Some(true) {
            return true;
        }
        self.tools
            .iter()
            .any(|pattern| wildcard_match(pattern, spec.name()))
    }

    /// Asks for approval if the tool needs it. Returns `Ok` once the call may go ahead.
    pub(super) fn check(
        &self,
        spec: &ToolSpec,
        arguments: &Arguments,
        cx: &Context,
    ) -> Result<(), Unanswered> {
        if !self.applies_to(spec) {
            return Ok(());
        }

        let name = spec.name();
        let prompt = format!(
            "Allow `{name}` with {}?",
            clip(&arguments.0.to_string(), MAX_PROMPT_ARGUMENT_CHARS)
        );
        let request = Request::new(RequestKind::Approval, prompt)
            .with_data(json!({ "tool": name, "arguments": arguments }));

        // The approval covers exactly these arguments, even those that the prompt cuts off. The
        // keys are sorted so that their order does not matter.
        let mut sorted = arguments.0.clone();
        sorted.sort_all_objects();
        cx.ask_about(&format!("{name} {sorted}"), request, |_| Ok(()))?;
        Ok(())
    }
}
