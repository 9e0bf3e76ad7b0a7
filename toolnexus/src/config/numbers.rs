//! Expands a variable that stands where a number is wanted, such as `"${PORT}"`.

use serde_json::Number;

use crate::support::messages::quoted;
use crate::support::vars::{Vars, has_variable};

/// Returns `text` with its variables expanded. A number is no secret, whatever its variable's name.
pub(super) fn expand(text: &str, vars: &Vars) -> Result<String, String> {
    let mut vars = vars.without_secrets();
    vars.expanded = Default::default();
    match vars.expand(text.trim()) {
        Ok(expanded) => Ok(expanded.trim().to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

/// Returns the number that the variable in `text` gives, or `None` if there is no variable.
pub(super) fn of_variable(text: &str, vars: &Vars) -> Option<Result<Number, String>> {
    let parse = |expanded: String| {
        let not_a_number = |_| format!("{} does not give a number", quoted(text));
        expanded.parse().map_err(not_a_number)
    };
    has_variable(text).then(|| expand(text, vars).and_then(parse))
}
