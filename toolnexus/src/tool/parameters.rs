//! Decodes the arguments of a call into the parameters of a function that is marked `#[tool]`.

use serde::de::DeserializeOwned;

use super::arguments::absent;
use super::function::{Bounds, Running};
use super::{Arguments, Context, ToolError, Unparsed};
use crate::support::messages::{did_you_mean, quoted};
use crate::support::raw_json::Members;

/// Takes each parameter from the arguments, and returns the call. Nothing runs until it is polled.
pub(super) type Start = dyn Fn(&Values<'_>, &Context) -> Result<Running, ToolError> + Send + Sync;

pub(super) struct Function {
    /// The names of the arguments that it takes.
    pub(super) names: Vec<String>,
    pub(super) bounds: Bounds,
    pub(super) start: Box<Start>,
}

impl Function {
    pub(super) fn start(&self, arguments: &Arguments, cx: &Context) -> Result<Running, ToolError> {
        reject_unknown(arguments, &self.names)?;
        self.bounds.check(arguments)?;
        (self.start)(&Values(Form::Parsed(arguments)), cx)
    }

    /// Returns `None` if anything does not fit as it is. [`start`](Self::start) can then correct
    /// that, or say what is wrong.
    pub(super) fn start_unparsed(&self, arguments: Unparsed<'_>, cx: &Context) -> Option<Running> {
        if !self.bounds.is_empty() {
            return None;
        }
        let members: Members<'_> = serde_json::from_str(arguments.json().get()).ok()?;
        let is_known = |name: &str| self.names.iter().any(|known| known == name);
        if !members.0.iter().all(|(name, _)| is_known(name)) {
            return None;
        }
        (self.start)(&Values(Form::Unparsed(members)), cx).ok()
    }
}

/// The arguments from which the parameters are taken.
pub struct Values<'a>(Form<'a>);

enum Form<'a> {
    Parsed(&'a Arguments),
    Unparsed(Members<'a>),
}

impl Values<'_> {
    /// Whether the argument `name` is there and is not `null`.
    pub(super) fn has(&self, name: &str) -> bool {
        match &self.0 {
            Form::Parsed(arguments) => arguments.get(name).is_some(),
            Form::Unparsed(members) => members.get(name).is_some_and(|json| json.get() != "null"),
        }
    }

    pub(super) fn take<T: DeserializeOwned>(&self, name: &str) -> Result<T, ToolError> {
        let decoded = match &self.0 {
            Form::Parsed(arguments) => return arguments.take(name),
            Form::Unparsed(members) => match members.get(name) {
                Some(json) => serde_json::from_str(json.get()).ok(),
                None => absent(),
            },
        };
        decoded.ok_or_else(|| ToolError::invalid_arguments("an argument has to be parsed"))
    }
}

/// Fails on an argument that the tool does not take. A misspelt optional argument would otherwise
/// be silently ignored.
fn reject_unknown(arguments: &Arguments, known: &[String]) -> Result<(), ToolError> {
    let Some(unknown) = arguments
        .names()
        .find(|name| !known.iter().any(|known| known == name))
    else {
        return Ok(());
    };

    let suggestion = did_you_mean(unknown, known.iter().map(String::as_str));
    let hint = if known.is_empty() {
        "; the tool takes none".to_owned()
    } else if suggestion.is_empty() {
        format!("; the tool takes `{}`", known.join("`, `"))
    } else {
        suggestion
    };
    Err(ToolError::invalid_arguments(format!(
        "unknown argument {}{hint}",
        quoted(unknown)
    )))
}
