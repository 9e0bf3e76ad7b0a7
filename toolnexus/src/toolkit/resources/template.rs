//! Matches a URI against an RFC 6570 template, in one pass and without backtracking.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

/// Returns the decoded variables in `uri`, or `None` if it does not match `template`.
///
/// A variable's value runs up to the next literal text of the template.
pub(super) fn capture(mut template: &str, mut uri: &str) -> Option<Map<String, Value>> {
    let mut variables = Map::new();
    while let Some((literal, rest)) = template.split_once('{') {
        let (expression, after_expression) = rest.split_once('}')?;
        template = after_expression;
        uri = uri.strip_prefix(literal)?;

        // A query expression, such as `{?q,page}`, takes the whole rest of the URI.
        if let Some(names) = expression.strip_prefix(['?', '&']) {
            capture_query(names, uri, &mut variables)?;
            return Some(variables);
        }

        let (value, after_value) = uri.split_at(value_length(template, uri)?);
        if value.is_empty() {
            return None;
        }
        let decoded = percent_decode_str(value).decode_utf8().ok()?;
        let name = expression
            .trim_start_matches(['+', '#', '/', '.'])
            .trim_end_matches('*');

        // A plain `{name}` must still be one segment after decoding, so that a file path built from
        // it cannot leave its folder.
        let is_plain = name == expression;
        if is_plain && (decoded.contains(['/', '\\']) || decoded == "..") {
            return None;
        }

        variables.insert(name.into(), decoded.into());
        uri = after_value;
    }

    if template == uri {
        Some(variables)
    } else {
        None
    }
}

/// Adds to `variables` the query parameters that are among the comma-separated `names`.
///
/// Returns `None` if `rest_of_uri` is neither empty nor a query.
fn capture_query(names: &str, rest_of_uri: &str, variables: &mut Map<String, Value>) -> Option<()> {
    if rest_of_uri.is_empty() {
        return Some(());
    }
    let query = rest_of_uri.strip_prefix(['?', '&'])?;
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        if names.split(',').any(|known| known == name) {
            variables.insert(name.into(), value.into());
        }
    }
    Some(())
}

/// Returns the length of the variable's value at the start of `uri`.
///
/// `rest_of_template` is what follows that variable in the template.
fn value_length(rest_of_template: &str, uri: &str) -> Option<usize> {
    if rest_of_template.starts_with("{?") {
        return Some(uri.find('?').unwrap_or(uri.len()));
    }
    match rest_of_template.split_once('{') {
        // No literal text separates this variable from the next, so it takes everything.
        Some(("", _)) => Some(uri.len()),
        Some((literal, _)) => uri.find(literal),
        // This is the last variable, so the rest of the template must end the URI.
        None => uri.strip_suffix(rest_of_template).map(str::len),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn capture(template: &str, uri: &str) -> Option<Value> {
        super::capture(template, uri).map(Value::Object)
    }

    #[test]
    fn variables_are_captured_and_decoded() {
        let variables = capture("a://{x}/b/{y}.md", "a://1/b/c%20d.e.md");
        assert_eq!(variables, Some(json!({ "x": "1", "y": "c d.e" })));
    }

    #[test]
    fn a_variable_with_a_plus_spans_segments() {
        let variables = capture("a://{+path}", "a://b/c");
        assert_eq!(variables, Some(json!({ "path": "b/c" })));
    }

    #[test]
    fn only_the_named_query_parameters_are_captured() {
        let variables = capture("a://{x}{?q,r}", "a://b?r=1&other=2");
        assert_eq!(variables, Some(json!({ "x": "b", "r": "1" })));
    }

    #[test]
    fn the_query_is_optional() {
        assert_eq!(capture("a://{x}{?q}", "a://b"), Some(json!({ "x": "b" })));
    }

    #[test]
    fn a_plain_variable_does_not_match_a_path() {
        assert_eq!(capture("a://{x}", "a://b/c"), None);
    }

    #[test]
    fn a_plain_variable_does_not_match_an_encoded_path() {
        assert_eq!(capture("a://{x}", "a://..%2Fc"), None);
    }

    #[test]
    fn a_variable_is_never_empty() {
        assert_eq!(capture("a://{x}", "a://"), None);
    }

    #[test]
    fn the_literal_text_must_match() {
        assert_eq!(capture("a://{x}/b", "a://1/c"), None);
    }
}
