//! Matches a URI against an RFC 6570 template.
//!
//! The RFC defines only how a template is expanded. A URI matches if some values would give it, and
//! of several ways to split it, the one in which the earlier values are shortest counts. Both the
//! template and the URI may come from outside, so the time is linear in the length of each.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

/// The most pieces of a template, times bytes of a URI, that are matched against each other.
const MAX_STEPS: usize = 1 << 20;

enum Piece<'a> {
    Literal(&'a str),
    Variable(Variable<'a>),
}

struct Variable<'a> {
    /// The name. A query has a list of names, with commas between them.
    name: String,
    /// The text before the value, such as `/` or `;name`. A variable that has any is optional.
    lead: String,
    /// The bytes that the value cannot have.
    stops: &'a [u8],
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// One segment of a path, or less.
    Segment,
    /// Any text.
    Reserved,
    /// `;name=value`, or `;name` alone for an empty value.
    Parameter,
    /// All the parameters of a query, in any order.
    Query,
}

/// Whether `uri` is an expansion of `template`.
pub(super) fn matches(template: &str, uri: &str) -> bool {
    parse(template, uri).is_some_and(|pieces| split(&pieces, uri).is_some())
}

/// Returns the decoded variables in `uri`, or `None` if it does not match `template`.
pub(super) fn capture(template: &str, uri: &str) -> Option<Map<String, Value>> {
    let pieces = parse(template, uri)?;
    let mut values = Map::new();
    for (variable, text) in split(&pieces, uri)? {
        if variable.kind == Kind::Query {
            for (name, value) in url::form_urlencoded::parse(text.as_bytes()) {
                if variable.name.split(',').any(|known| known == name) {
                    values.insert(name.into(), value.into());
                }
            }
            continue;
        }

        let text = match variable.kind {
            Kind::Parameter => text.strip_prefix('=').unwrap_or(text),
            _ => text,
        };
        let value = percent_decode_str(text).decode_utf8().ok()?;
        // A segment must still be one after decoding, so that a file path built from it cannot
        // leave its folder.
        if variable.kind != Kind::Reserved && (value.contains(['/', '\\']) || value == "..") {
            return None;
        }
        values.insert(variable.name.clone(), value.into());
    }
    Some(values)
}

/// Cuts a template into pieces. Returns `None` if it is malformed, or starts otherwise than `uri`.
fn parse<'a>(mut template: &'a str, uri: &str) -> Option<Vec<Piece<'a>>> {
    if !uri.starts_with(template.split('{').next()?) {
        return None;
    }
    let mut pieces = Vec::new();
    while let Some((literal, rest)) = template.split_once('{') {
        let (expression, rest) = rest.split_once('}')?;
        if !literal.is_empty() {
            pieces.push(Piece::Literal(literal));
        }
        add_expression(expression, &mut pieces);
        template = rest;
    }
    pieces.push(Piece::Literal(template));
    Some(pieces)
}

fn add_expression(expression: &str, pieces: &mut Vec<Piece<'_>>) {
    let list = expression.trim_start_matches(['+', '#', '.', '/', ';', '?', '&']);
    let operator = &expression[..expression.len() - list.len()];

    for (index, written) in list.split(',').enumerate() {
        let name = written.split([':', '*']).next().unwrap_or_default();
        let is_exploded = written.ends_with('*');
        let is_first = index == 0;
        let (lead, stops, kind): (String, &[u8], _) = match operator {
            "?" | "&" => {
                // `{?a}{&b}` is one query, in which `b` comes first if there is no `a`.
                if let Some(Piece::Variable(query)) = pieces.last_mut()
                    && query.kind == Kind::Query
                {
                    query.name = format!("{},{name}", query.name);
                    continue;
                }
                (operator.into(), b"#", Kind::Query)
            }
            ";" if is_exploded => (";".into(), b"/?#", Kind::Segment),
            ";" => (format!(";{name}"), b";/?#", Kind::Parameter),
            "/" if is_exploded => ("/".into(), b"?#", Kind::Reserved),
            "/" => ("/".into(), b"/?#", Kind::Segment),
            "." if is_exploded => (".".into(), b"/?#", Kind::Segment),
            "." => (".".into(), b"./?#", Kind::Segment),
            "#" if is_first => ("#".into(), b"", Kind::Reserved),
            _ => {
                let lead = if is_first { "" } else { "," };
                // Several SDKs use `{path*}` for a whole path.
                if operator.is_empty() && !is_exploded {
                    (lead.into(), b"/", Kind::Segment)
                } else {
                    (lead.into(), b"", Kind::Reserved)
                }
            }
        };
        pieces.push(Piece::Variable(Variable {
            name: name.into(),
            lead,
            stops,
            kind,
        }));
    }
}

impl Variable<'_> {
    /// Where the value starts, if the variable is at `position` of `uri`.
    fn value_start(&self, uri: &[u8], position: usize) -> Option<usize> {
        let rest = uri[position..].strip_prefix(self.lead.as_bytes())?;
        // `;id` is not the start of `;idea`.
        let is_longer_name = self.kind == Kind::Parameter
            && rest.first().is_some_and(|next| !b"=;/?#".contains(next));
        (!is_longer_name).then_some(position + self.lead.len())
    }

    fn min_length(&self) -> usize {
        usize::from(matches!(self.kind, Kind::Segment | Kind::Reserved))
    }
}

/// Returns each variable that is in `uri` with its text, or `None` if `uri` does not match.
fn split<'p, 'u>(
    pieces: &'p [Piece<'p>],
    uri: &'u str,
) -> Option<Vec<(&'p Variable<'p>, &'u str)>> {
    if pieces.len().saturating_mul(uri.len()) > MAX_STEPS {
        return None;
    }

    // From the last piece to the first, find where each would end at each position, given that the
    // later pieces must match the rest. A variable that is left out ends where it starts.
    let mut all_ends = Vec::new();
    let mut fits: Vec<bool> = (0..=uri.len()).map(|at| at == uri.len()).collect();
    for piece in pieces.iter().rev() {
        let ends = ends_of(piece, uri, &fits);
        fits = ends.iter().map(Option::is_some).collect();
        all_ends.push(ends);
    }

    let mut found = Vec::new();
    let mut position = 0;
    for (piece, ends) in pieces.iter().zip(all_ends.iter().rev()) {
        let end = ends[position]?;
        if let Piece::Variable(variable) = piece
            && end > position
        {
            found.push((variable, uri.get(position + variable.lead.len()..end)?));
        }
        position = end;
    }
    Some(found)
}

/// For each position in `uri`, the earliest end of `piece` at which the rest `fits`.
fn ends_of(piece: &Piece<'_>, uri: &str, fits: &[bool]) -> Vec<Option<usize>> {
    let bytes = uri.as_bytes();
    let variable = match piece {
        Piece::Variable(variable) => variable,
        Piece::Literal(literal) => {
            let end_from = |position: usize| {
                let end = position + literal.len();
                (bytes[position..].starts_with(literal.as_bytes()) && fits[end]).then_some(end)
            };
            return (0..=bytes.len()).map(end_from).collect();
        }
    };

    // The earliest end of a value that has got as far as each position.
    let mut value_ends = vec![None; bytes.len() + 2];
    for position in (0..=bytes.len()).rev() {
        if fits[position] && uri.is_char_boundary(position) {
            value_ends[position] = Some(position);
        } else if bytes
            .get(position)
            .is_some_and(|byte| !variable.stops.contains(byte))
        {
            value_ends[position] = value_ends[position + 1];
        }
    }

    let end_from = |position: usize| {
        let present = variable.value_start(bytes, position).and_then(|start| {
            let required = bytes.get(start..start + variable.min_length())?;
            let has_stop = required.iter().any(|byte| variable.stops.contains(byte));
            value_ends[start + required.len()].filter(|_| !has_stop)
        });
        present.or((!variable.lead.is_empty() && fits[position]).then_some(position))
    };
    (0..=bytes.len()).map(end_from).collect()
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
    fn every_operator_gives_its_variables() {
        for (template, uri, expected) in [
            ("a:{+x}", "a:b/c", json!({ "x": "b/c" })),
            ("a:{x,y}", "a:1,2", json!({ "x": "1", "y": "2" })),
            ("a:{x}{/y}", "a:1/2", json!({ "x": "1", "y": "2" })),
            ("a:{/x,y}/z", "a:/1/2/z", json!({ "x": "1", "y": "2" })),
            ("a:{/x*}{?q}", "a:/1/2?q=3", json!({ "x": "1/2", "q": "3" })),
            ("a:{x}{.y}", "a:1.2.md", json!({ "x": "1.2", "y": "md" })),
            ("a:{x}{#y}", "a:1#2/3", json!({ "x": "1", "y": "2/3" })),
            ("a:b{;x,xy,z}", "a:b;xy=1;z", json!({ "xy": "1", "z": "" })),
            ("a:b{?x}{&y}", "a:b?y=2&x=1", json!({ "x": "1", "y": "2" })),
            ("a:b?c=1{&x}", "a:b?c=1&x=2", json!({ "x": "2" })),
            ("a:{?x}{#y}", "a:?x=1#2", json!({ "x": "1", "y": "2" })),
            ("a:{x:2}/{x}", "a:é/éa", json!({ "x": "éa" })),
            (
                "a:{+x}/b/{y}",
                "a:1/b/2/b/3",
                json!({ "x": "1/b/2", "y": "3" }),
            ),
        ] {
            assert_eq!(capture(template, uri), Some(expected), "{template}");
        }
    }

    #[test]
    fn a_variable_with_a_leading_character_is_optional() {
        let template = "a://{x}{/y}{.z}{;p}{?q}{#f}";
        assert_eq!(capture(template, "a://b"), Some(json!({ "x": "b" })));
    }

    #[test]
    fn only_the_named_query_parameters_are_captured() {
        let variables = capture("a://{x}{?q,r}", "a://b?r=1&other=2");
        assert_eq!(variables, Some(json!({ "x": "b", "r": "1" })));
    }

    #[test]
    fn a_segment_is_never_a_path_even_an_encoded_one() {
        for uri in ["a://b/c/d", "a://..%2Fc", "a://b/..", "a://b/%5Cc"] {
            assert_eq!(capture("a://{x}{/y}", uri), None, "{uri}");
        }
    }

    #[test]
    fn an_encoded_slash_still_matches_for_a_server_to_judge() {
        assert!(super::matches("a://{x}", "a://b%2Fc"));
    }

    #[test]
    fn a_variable_is_never_empty() {
        assert_eq!(capture("a://{x}", "a://"), None);
    }

    #[test]
    fn the_literal_text_must_match() {
        assert_eq!(capture("a://{x}/b", "a://1/c"), None);
    }

    #[test]
    fn a_template_that_would_make_a_search_backtrack_is_decided() {
        let template = format!("a:{}!", "{+x}a".repeat(40));
        assert!(!super::matches(
            &template,
            &format!("a:{}", "a".repeat(5000))
        ));
    }
}
