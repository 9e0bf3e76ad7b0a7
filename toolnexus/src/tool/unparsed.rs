//! Arguments that are still the text of their request.
//!
//! Most calls meet no hook or rule that reads their arguments. A function can then decode its
//! parameters straight from the text, and a server can be sent that text, so no tree is built.

use serde_json::Value;
use serde_json::value::RawValue;

use super::ToolError;
use crate::support::raw_json::is_one_line;
use crate::support::schema::may_have_json_string;

/// The text of a JSON object on one line, which needs no correction.
#[derive(Clone, Copy)]
pub struct Unparsed<'a>(&'a RawValue);

impl<'a> Unparsed<'a> {
    /// Returns `None` if `json` has to be parsed.
    pub(crate) fn new(json: &'a RawValue) -> Option<Self> {
        let text = json.get();
        let is_plain = text.starts_with('{') && is_one_line(text) && !may_have_json_string(text);
        is_plain.then_some(Self(json))
    }

    pub(crate) fn json(self) -> &'a RawValue {
        self.0
    }

    pub(crate) fn parse(self) -> Result<Value, ToolError> {
        serde_json::from_str(self.0.get())
            .map_err(|error| ToolError::invalid_arguments(format!("invalid arguments: {error}")))
    }
}

/// The arguments with which a call enters the call path.
pub(crate) enum Given<'a> {
    Parsed(Value),
    Unparsed(Unparsed<'a>),
}

impl Given<'_> {
    pub(crate) fn into_value(self) -> Result<Value, ToolError> {
        match self {
            Self::Parsed(value) => Ok(value),
            Self::Unparsed(text) => text.parse(),
        }
    }

    /// Returns a copy for the audit. Text that cannot be parsed is shown as it is.
    pub(crate) fn to_value(&self) -> Value {
        match self {
            Self::Parsed(value) => value.clone(),
            Self::Unparsed(text) => text.parse().unwrap_or_else(|_| text.0.get().into()),
        }
    }
}
