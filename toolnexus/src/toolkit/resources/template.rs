//! Matches a URI against a template of RFC 6570, in one pass.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

/// The decoded variables in `uri`, if it fits. A variable runs up to the next literal text of the
/// template.
pub(super) fn capture(mut template: &str, mut uri: &str) -> Option<Map<String, Value>> {
    let mut variables = Map::new();
    while let Some((literal, rest)) = template.split_once('{') {
        let (expression, after) = rest.split_once('}')?;
        (template, uri) = (after, uri.strip_prefix(literal)?);
        if let Some(names) = expression.strip_prefix(['?', '&']) {
            let query = if uri.is_empty() {
                ""
            } else {
                uri.strip_prefix(['?', '&'])?
            };
            let pairs = url::form_urlencoded::parse(query.as_bytes())
                .filter(|(name, _)| names.split(',').any(|known| known == name));
            variables.extend(pairs.map(|(name, value)| (name.into(), value.into())));
            return Some(variables);
        }
        let end = match template.split('{').next().unwrap_or_default() {
            "" if template.starts_with("{?") => uri.find('?').unwrap_or(uri.len()),
            "" => uri.len(),
            last if last == template => uri.strip_suffix(last)?.len(),
            next => uri.find(next)?,
        };
        let (value, name) = (
            &uri[..end],
            expression
                .trim_start_matches(['+', '#', '/', '.'])
                .trim_end_matches('*'),
        );
        let decoded = percent_decode_str(value).decode_utf8().ok()?;
        // A segment stays one when it is decoded, so that a path built from it cannot climb.
        if value.is_empty()
            || name == expression && (decoded.contains(['/', '\\']) || decoded == "..")
        {
            return None;
        }
        variables.insert(name.into(), decoded.into());
        uri = &uri[end..];
    }
    (template == uri).then_some(variables)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn variables_are_captured_and_a_segment_is_never_a_path() {
        for (template, uri, expected) in [
            (
                "a://{x}/b/{y}.md",
                "a://1/b/c%20d.e.md",
                json!({ "x": "1", "y": "c d.e" }),
            ),
            ("a://{+path}", "a://b/c", json!({ "path": "b/c" })),
            (
                "a://{x}{?q,r}",
                "a://b?r=1&other=2",
                json!({ "x": "b", "r": "1" }),
            ),
            ("a://{x}{?q}", "a://b", json!({ "x": "b" })),
            ("a://{x}", "a://b/c", json!(null)),
            ("a://{x}", "a://..%2Fc", json!(null)),
            ("a://{x}", "a://", json!(null)),
            ("a://{x}/b", "a://1/c", json!(null)),
        ] {
            assert_eq!(
                json!(super::capture(template, uri)),
                expected,
                "{template} {uri}"
            );
        }
    }
}
