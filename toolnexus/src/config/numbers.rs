//! Expands a variable that stands where a number is wanted, such as `"${PORT}"`.

use serde_json::Number;

use crate::support::messages::quoted;
use crate::support::vars::Vars;

/// Returns `text` with its variables expanded. A number is no secret, whatever its variable's name.
pub(super) fn expand(text: &str, vars: &Vars) -> Result<String, String> {
    let mut vars = vars.without_secrets();
    vars.expanded = Default::default();
    match vars.expand(text.trim()) {
        Ok(expanded) => Ok(expanded.trim().to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

/// Returns the number that the variables in `text` give.
pub(super) fn parse(text: &str, vars: &Vars) -> Result<Number, String> {
    let number = expand(text, vars)?.parse();
    number.map_err(|_| format!("{} does not give a number", quoted(text)))
}
