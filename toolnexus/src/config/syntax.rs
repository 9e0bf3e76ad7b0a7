//! From text to a tree: JSON with comments and trailing commas, or TOML.

use std::path::Path;

use jsonc_parser::common::Ranged as _;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use toml::de::{DeTable, DeValue};

use super::paste;
use super::report::Report;
use super::tree::{Member, Node};
use crate::support::error::Problem;

const MAX_DEPTH: usize = 128;
/// Each takes some hundred bytes while it is parsed, though it may take two in the file.
const MAX_VALUES: usize = 2_000_000;

struct Broken {
    at: usize,
    cause: String,
}

/// The tree, with the text that its offsets are in. A file that cannot be read stops start-up,
/// since it may hold the settings that keep callers out.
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
    let read = |text: &str| {
        if is_toml(path, text) {
            toml(text)
        } else {
            json(text, false)
        }
    };
    let (mut text, mut repairs) = (text.to_owned(), Vec::new());
    let mut parsed = read(&text);
    for (repair, what) in paste::REPAIRS {
        if let Some(repaired) = parsed.is_err().then(|| repair(&text)).flatten() {
            (parsed, text) = (read(&repaired), repaired);
            repairs.push(what);
        }
    }
    if let Some(root) = (parsed.is_err() && !is_toml(path, &text))
        .then(|| json(&text, true).ok())
        .flatten()
    {
        parsed = Ok(root);
        repairs.push("it has single quotes, or keys with no quotes; use double quotes");
    }
    let mut report = Report::new(path, &text, problems);
    match parsed {
        Ok(node) => {
            repairs
                .into_iter()
                .for_each(|what| report.file_warning(what));
            Some((
                text,
                Member {
                    key: String::new(),
                    at: 0,
                    node,
                },
            ))
        }
        Err(Broken { at, cause }) => {
            report.syntax(at, &cause);
            None
        }
    }
}

fn is_toml(path: &Path, text: &str) -> bool {
    let first = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .unwrap_or_default();
    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|c| crate::support::names::is_name_char(c) || c == '.')
    };
    let is_table = first
        .strip_prefix('[')
        .is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    let by_name = path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        && !first.starts_with('{');
    by_name
        || is_table
        || first
            .split_once('=')
            .is_some_and(|(key, _)| is_word(key.trim()))
}

fn json(text: &str, loose: bool) -> Result<Node, Broken> {
    let too_deep = || Broken {
        at: 0,
        cause: format!("it nests deeper than the limit of {MAX_DEPTH} levels"),
    };
    if crate::support::json::nests_deeper_than(text.as_bytes(), MAX_DEPTH) {
        return Err(too_deep());
    }
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: loose,
        allow_single_quoted_strings: loose,
        allow_missing_commas: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    match jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options) {
        Ok(parsed) => Ok(parsed.value.map_or(Node::Map(Vec::new()), from_json)),
        Err(error) => {
            let (at, cause) = (error.range().start, error.kind().to_string());
            Err(Broken {
                at,
                cause: format!(
                    "{}; {}",
                    cause.to_lowercase(),
                    cure(text, at, &cause.to_lowercase())
                ),
            })
        }
    }
}

fn cure(text: &str, at: usize, cause: &str) -> &'static str {
    let (before, rest) = text.split_at_checked(at).unwrap_or((text, ""));
    let is_first = before.trim().is_empty();
    match () {
        () if rest.starts_with("...") || rest.starts_with('…') => {
            "remove the `...` that stands for something left out"
        }
        () if ["<<<<<<<", "=======", ">>>>>>>"]
            .iter()
            .any(|mark| rest.starts_with(mark)) =>
        {
            "resolve the merge conflict"
        }
        () if rest.starts_with('<') && is_first => "this is a web page; save the raw file instead",
        () if rest.starts_with("{\\rtf") || text.starts_with("{\\rtf") => {
            "this is rich text; save it as plain text"
        }
        () if rest.starts_with('#') => "start a comment with `//`",
        () if is_first => "a config file is one JSON object, or TOML",
        () if ["True", "False", "None"]
            .iter()
            .any(|word| rest.starts_with(word)) =>
        {
            "write `true`, `false` or `null` in lower case"
        }
        () if cause.contains("escape") || cause.contains("hex") => {
            "double each backslash of a Windows path, or use `/`"
        }
        () if cause.contains("comma") && !cause.contains("unexpected") => {
            "add a comma after the value before"
        }
        () if cause.contains("more than one") || cause.contains("multiple") => {
            "join the objects into one, or remove the extra brace"
        }
        () if cause.contains("string") => "check the double quotes on this line",
        () if cause.contains("unterminated") => {
            "add the closing bracket; the file may have been cut short"
        }
        () => "check the quotes, commas and brackets here",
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
                    at: item.start(),
                    node: from_json(item),
                })
                .collect(),
        ),
        ast::Value::Object(map) => {
            let member = |property: ast::ObjectProp<'_>| Member {
                at: property.start(),
                key: property.name.into_string(),
                node: from_json(property.value),
            };
            Node::Map(map.properties.into_iter().map(member).collect())
        }
    }
}

fn toml(text: &str) -> Result<Node, Broken> {
    DeTable::parse(text)
        .map(|table| from_toml(DeValue::Table(table.into_inner())))
        .map_err(|error| {
            let cause = error.message().replace('\n', ", ");
            let cure = match () {
                () if cause.contains("escape") || cause.contains("unicode") => {
                    "put a Windows path in single quotes"
                }
                () if cause.contains("duplicate") => "remove one of the two",
                () => "check the TOML on this line",
            };
            Broken {
                at: error.span().map_or(0, |span| span.start),
                cause: format!("{cause}; {cure}"),
            }
        })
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
                    at: item.span().start,
                    node: from_toml(item.into_inner()),
                })
                .collect(),
        ),
        DeValue::Table(table) => {
            let members = table.into_iter().map(|(key, value)| Member {
                at: key.span().start,
                key: key.into_inner().into_owned(),
                node: from_toml(value.into_inner()),
            });
            Node::Map(members.collect())
        }
    }
}
