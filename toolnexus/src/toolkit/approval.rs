//! Which calls wait for a person's yes, whatever their source.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::messages::clip;
use crate::support::names::wildcard_match;
use crate::tool::{Arguments, Context, Hint, Request, RequestKind, ToolSpec, Unanswered};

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
    /// The tools that match one of `patterns`, in which `*` stands for any run of characters.
    pub fn tools<T: Into<String>>(patterns: impl IntoIterator<Item = T>) -> Self {
        Self::default().and_tools(patterns)
    }

    /// The tools that state the destructive hint.
    pub fn destructive() -> Self {
        Self {
            tools: Vec::new(),
            destructive: true,
        }
    }

    /// Also the tools that match one of `patterns`.
    #[must_use]
    pub fn and_tools<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.tools.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Rules from code and from config add up: neither can lift the other's.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            destructive: self.destructive || other.destructive,
            tools: [self.tools, other.tools].concat(),
        }
    }

    pub(super) fn check(
        &self,
        spec: &ToolSpec,
        arguments: &Arguments,
        cx: &Context,
    ) -> Result<(), Unanswered> {
        let name = spec.name();
        let by_hint = self.destructive && spec.hint(Hint::Destructive) == Some(true);
        if by_hint
            || self
                .tools
                .iter()
                .any(|pattern| wildcard_match(pattern, name))
        {
            let prompt = format!(
                "Allow `{name}` with {}?",
                clip(&arguments.0.to_string(), 2000)
            );
            let request = Request::new(RequestKind::Approval, prompt)
                .with_data(json!({ "tool": name, "arguments": arguments }));
            // The yes is for these arguments, in any order of their keys and whether or not the
            // prompt shows them all.
            let mut sorted = arguments.0.clone();
            sorted.sort_all_objects();
            cx.converse_about(&format!("{name} {sorted}"), request, |_| Ok(()))?;
        }
        Ok(())
    }
}
