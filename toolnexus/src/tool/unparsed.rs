//! Arguments that are still the text of their request.
//!
//! Most calls meet no hook or rule that reads their arguments. A function can then decode its
//! parameters straight from the text, and a server can be sent that text, so no tree is built.

use serde_json::Value;
use serde_json::value::RawValue;

use super::ToolError;
use crate::support::raw_json::{escapes_next, is_one_line};
use crate::support::schema::may_be_json_string;

/// An integer with this many digits may not fit in 64 bits.
const MANY_DIGITS: usize = 19;

/// The text of a JSON object on one line, which means the same as its tree would.
#[derive(Clone, Copy)]
pub struct Unparsed<'a>(&'a RawValue);

impl<'a> Unparsed<'a> {
    /// Returns `None` if `json` has to be parsed.
    pub(crate) fn new(json: &'a RawValue) -> Option<Self> {
        let text = json.get();
        let is_plain = text.starts_with('{') && is_one_line(text) && !needs_tree(text);
        is_plain.then_some(Self(json))
    }

    pub(crate) fn json(self) -> &'a RawValue {
        self.0
    }

    fn parse(self) -> Result<Value, ToolError> {
        serde_json::from_str(self.0.get())
            .map_err(|error| ToolError::invalid_arguments(format!("invalid arguments: {error}")))
    }
}

/// Whether `json` may have a string that is corrected to another type, or a number that a tree
/// would round or refuse.
fn needs_tree(json: &str) -> bool {
    let is_unescaped = |quote: &usize| !escapes_next(&json.as_bytes()[..*quote]);
    let quotes = memchr::memchr_iter(b'"', json.as_bytes()).filter(is_unescaped);
    let mut start = 0;
    let mut is_string = false;
    for end in quotes.chain([json.len()]) {
        let piece = &json[start..end];
        if (is_string && may_be_json_string(piece)) || (!is_string && has_odd_number(piece)) {
            return true;
        }
        start = end + 1;
        is_string = !is_string;
    }
    false
}

/// Whether JSON without strings has a number with an exponent, or with very many digits in a row.
fn has_odd_number(json: &str) -> bool {
    let mut digits = 0;
    json.bytes().any(|byte| {
        let is_exponent = digits > 0 && byte.eq_ignore_ascii_case(&b'e');
        digits = if byte.is_ascii_digit() { digits + 1 } else { 0 };
        is_exponent || digits >= MANY_DIGITS
    })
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
