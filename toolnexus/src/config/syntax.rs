//! Parses a config file into a tree. The file is TOML, or JSON with comments and trailing commas.

use std::path::Path;

use jsonc_parser::common::Ranged as _;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use toml::de::{DeTable, DeValue};

use super::paste;
use super::report::Report;
use super::tree::{Member, Node};
use crate::support::error::Problem;
use crate::support::json::nests_deeper_than;
use crate::support::names::is_name_char;

const MAX_DEPTH: usize = 128;

/// Bounds the parser's memory. A value can take two bytes in the file, but takes a few hundred
/// while it is parsed.
const MAX_VALUES: usize = 2_000_000;

struct SyntaxError {
    offset: usize,
    /// What is wrong, followed by advice on how to fix it.
    message: String,
}

/// Which quotes the JSON parser accepts.
#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    /// Keys and strings must be in double quotes.
    Strict,
    /// Single quotes and unquoted keys are accepted too.
    Loose,
}

/// Parses `text`, and repairs it if necessary. Returns the repaired text, which the offsets in the
/// tree refer to, and the root of the tree.
///
/// A file that cannot be parsed stops start-up, because it may hold the settings that keep callers
/// out.
pub(super) fn parse(
    path: &Path,
    text: &str,
    problems: &mut Vec<Problem>,
) -> Option<(String, Member)> {
    if text.matches([',', '=', '[', '{']).count() > MAX_VALUES {
        problems.push(Problem::error(format!(
            "{}: it is over the limit of {MAX_VALUES} values for a config file",
            path.display()
        )));
        return None;
    }

    let mut text = text.to_owned();
    let mut warnings = Vec::new();
    let parsed = parse_with_repairs(path, &mut text, &mut warnings);

    let mut report = Report::new(path, &text, problems);
    match parsed {
        Ok(node) => {
            for warning in warnings {
                report.file_warning(warning);
            }
            let root = Member {
                key: String::new(),
                offset: 0,
                node,
            };
            Some((text, root))
        }
        Err(error) => {
            report.syntax_error(error.offset, &error.message);
            None
        }
    }
}

/// Repairs `text` step by step until it parses, and adds a warning for each repair.
fn parse_with_repairs(
    path: &Path,
    text: &mut String,
    warnings: &mut Vec<&'static str>,
) -> Result<Node, SyntaxError> {
    let mut parsed = parse_json_or_toml(path, text);
    for repair in paste::REPAIRS {
        if parsed.is_ok() {
            break;
        }
        if let Some(repaired) = (repair.apply)(text) {
            *text = repaired;
            warnings.push(repair.warning);
            parsed = parse_json_or_toml(path, text);
        }
    }

    if parsed.is_err()
        && !is_toml(path, text)
        && let Ok(root) = parse_json(text, Quoting::Loose)
    {
        warnings.push("it has single quotes, or keys with no quotes; use double quotes");
        return Ok(root);
    }
    parsed
}

fn parse_json_or_toml(path: &Path, text: &str) -> Result<Node, SyntaxError> {
    if is_toml(path, text) {
        parse_toml(text)
    } else {
        parse_json(text, Quoting::Strict)
    }
}

/// Tells TOML from JSON by the first line that has content, and by the file's extension.
fn is_toml(path: &Path, text: &str) -> bool {
    let first_line = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .unwrap_or_default();

    let has_toml_extension = path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let starts_with_table = first_line
        .strip_prefix('[')
        .is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    let starts_with_assignment = first_line
        .split_once('=')
        .is_some_and(|(key, _)| is_bare_toml_key(key.trim()));

    (has_toml_extension && !first_line.starts_with('{'))
        || starts_with_table
        || starts_with_assignment
}

fn is_bare_toml_key(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|c| is_name_char(c) || c == '.')
}

fn parse_json(text: &str, quoting: Quoting) -> Result<Node, SyntaxError> {
    if nests_deeper_than(text.as_bytes(), MAX_DEPTH) {
        return Err(SyntaxError {
            offset: 0,
            message: format!("it nests deeper than the limit of {MAX_DEPTH} levels"),
        });
    }

    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: quoting == Quoting::Loose,
        allow_single_quoted_strings: quoting == Quoting::Loose,
        allow_missing_commas: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    match jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options) {
        // A file with no value in it counts as an empty object.
        Ok(parsed) => Ok(parsed.value.map_or(Node::Map(Vec::new()), from_json)),
        Err(error) => {
            let offset = error.range().start;
            let cause = error.kind().to_string().to_lowercase();
            let advice = json_advice(text, offset, &cause);
            Err(SyntaxError {
                offset,
                message: format!("{cause}; {advice}"),
            })
        }
    }
}

/// Guesses the fix for a JSON error from the text at `offset`, or else from the parser's `cause`.
fn json_advice(text: &str, offset: usize, cause: &str) -> &'static str {
    let (before, rest) = text.split_at_checked(offset).unwrap_or((text, ""));
    let is_at_start = before.trim().is_empty();
    let is_at_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| rest.starts_with(prefix));

    if is_at_any(&["...", "…"]) {
        "remove the `...` that stands for something left out"
    } else if is_at_any(&["<<<<<<<", "=======", ">>>>>>>"]) {
        "resolve the merge conflict"
    } else if rest.starts_with('<') && is_at_start {
        "this is a web page; save the raw file instead"
    } else if rest.starts_with("{\\rtf") || text.starts_with("{\\rtf") {
        "this is rich text; save it as plain text"
    } else if rest.starts_with('#') {
        "start a comment with `//`"
    } else if is_at_start {
        "a config file is one JSON object, or TOML"
    } else if is_at_any(&["True", "False", "None"]) {
        "write `true`, `false` or `null` in lower case"
    } else if cause.contains("escape") || cause.contains("hex") {
        "double each backslash of a Windows path, or use `/`"
    } else if cause.contains("comma") && !cause.contains("unexpected") {
        "add a comma after the value before"
    } else if cause.contains("more than one") || cause.contains("multiple") {
        "join the objects into one, or remove the extra brace"
    } else if cause.contains("string") {
        "check the double quotes on this line"
    } else if cause.contains("unterminated") {
        "add the closing bracket; the file may have been cut short"
    } else {
        "check the quotes, commas and brackets here"
    }
}

fn from_json(value: ast::Value<'_>) -> Node {
    match value {
        ast::Value::NullKeyword(_) => Node::Null,
        ast::Value::BooleanLit(flag) => Node::Bool(flag.value),
        ast::Value::NumberLit(number) => Node::Number(number.value.to_owned()),
        ast::Value::StringLit(text) => Node::Text(text.value.into_owned()),
        ast::Value::Array(list) => Node::List(
            list.elements
                .into_iter()
                .map(|item| Member {
                    key: String::new(),
                    offset: item.start(),
                    node: from_json(item),
                })
                .collect(),
        ),
        ast::Value::Object(map) => {
            let member = |property: ast::ObjectProp<'_>| Member {
                offset: property.start(),
                key: property.name.into_string(),
                node: from_json(property.value),
            };
            Node::Map(map.properties.into_iter().map(member).collect())
        }
    }
}

fn parse_toml(text: &str) -> Result<Node, SyntaxError> {
    match DeTable::parse(text) {
        Ok(table) => Ok(from_toml(DeValue::Table(table.into_inner()))),
        Err(error) => {
            let cause = error.message().replace('\n', ", ");
            Err(SyntaxError {
                offset: error.span().map_or(0, |span| span.start),
                message: format!("{cause}; {}", toml_advice(&cause)),
            })
        }
    }
}

/// Guesses the fix for a TOML error from the parser's `cause`.
fn toml_advice(cause: &str) -> &'static str {
    if cause.contains("escape") || cause.contains("unicode") {
        "put a Windows path in single quotes"
    } else if cause.contains("duplicate") {
        "remove one of the two"
    } else {
        "check the TOML on this line"
    }
}

fn from_toml(value: DeValue<'_>) -> Node {
    match value {
        DeValue::Boolean(flag) => Node::Bool(flag),
        DeValue::Integer(number) => Node::Number(number.to_string()),
        DeValue::Float(number) => Node::Number(number.to_string()),
        DeValue::String(text) => Node::Text(text.into_owned()),
        DeValue::Datetime(time) => Node::Text(time.to_string()),
        DeValue::Array(items) => Node::List(
            items
                .into_iter()
                .map(|item| Member {
                    key: String::new(),
                    offset: item.span().start,
                    node: from_toml(item.into_inner()),
                })
                .collect(),
        ),
        DeValue::Table(table) => {
            let members = table.into_iter().map(|(key, value)| Member {
                offset: key.span().start,
                key: key.into_inner().into_owned(),
                node: from_toml(value.into_inner()),
            });
            Node::Map(members.collect())
        }
    }
}
