//! Deserializes a block of settings, and reports each mistake at its key.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::numbers;
use crate::config::report::Report;
use crate::config::tree::Member;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::vars::{Vars, has_variable};
use crate::tool::in_json_words;

/// Deserializes `value`, which is the JSON of `block` or of some of its members. On failure, it
/// reports a fatal error at the key that is wrong.
///
/// Only serde knows where a number is wanted. So where it finds a variable instead, that is
/// replaced with its number, and serde starts again.
pub(super) fn deserialize<T: DeserializeOwned>(
    block: &Member,
    mut value: Value,
    vars: &Vars,
    report: &mut Report<'_>,
) -> Option<T> {
    let (error, cause) = loop {
        let error = match serde_path_to_error::deserialize(&value) {
            Ok(settings) => return Some(settings),
            Err(error) => error,
        };
        match expand_number(&mut value, &error, vars) {
            Ok(true) => {}
            Ok(false) => break (error, None),
            Err(cause) => break (error, Some(cause)),
        }
    };

    let member = member_at(block, error.path());
    let cause = cause.unwrap_or_else(|| describe_error(error.inner(), &member.key));
    let path = format!("{}.{}", block.key, error.path());
    report.fatal(
        member.offset,
        format_args!("{}: {cause}", quoted(path.trim_end_matches('.'))),
    );
    None
}

/// Deserializes a block whose format is shared with other libraries. They may know more keys, so an
/// unknown key only gets a warning. The value `true` stands for the defaults.
pub(super) fn deserialize_lenient<T: DeserializeOwned + Default>(
    block: &Member,
    known_keys: &[&str],
    report: &mut Report<'_>,
) -> Option<T> {
    for member in block.members() {
        if known_keys.contains(&member.key.as_str()) || member.is_comment() {
            continue;
        }
        let hint = did_you_mean(&member.key, known_keys.iter().copied());
        report.warning(
            member.offset,
            format_args!(
                "`{}`: the key {} is not known, and is ignored{hint}",
                block.key,
                quoted(&member.key)
            ),
        );
    }

    if block.flag() == Some(true) {
        Some(T::default())
    } else {
        deserialize(block, block.to_value(), &Vars::default(), report)
    }
}

/// Reports a fatal error for each duplicate key in `parent` and in the objects nested in it.
pub(super) fn refuse_duplicate_keys(parent: &Member, report: &mut Report<'_>) {
    let mut seen = HashSet::new();
    for member in parent.members() {
        if member.is_slash_comment() {
            continue;
        }
        if !seen.insert(&member.key) {
            report.fatal(
                member.offset,
                format_args!("{} is given twice; remove one", quoted(&member.key)),
            );
        }
        refuse_duplicate_keys(member, report);
    }
    for item in parent.items() {
        refuse_duplicate_keys(item, report);
    }
}

/// The innermost member of `block` that `path` leads to.
fn member_at<'a>(block: &'a Member, path: &serde_path_to_error::Path) -> &'a Member {
    let mut current = block;
    for segment in path {
        let key = segment.to_string();
        let inner = match segment {
            serde_path_to_error::Segment::Seq { index } => current.items().get(*index),
            _ => current.members().iter().rfind(|member| member.key == key),
        };
        current = inner.unwrap_or(current);
    }
    current
}

/// If `error` is about a variable where a number is wanted, replaces that variable in `value` with
/// its number. Returns whether it has.
fn expand_number(
    value: &mut Value,
    error: &serde_path_to_error::Error<serde_json::Error>,
    vars: &Vars,
) -> Result<bool, String> {
    if wants_number(error.inner())
        && let Some(slot) = value_at(value, error.path())
        && let Some(text) = slot.as_str()
        && has_variable(text)
    {
        *slot = numbers::parse(text, vars)?.into();
        return Ok(true);
    }
    Ok(false)
}

fn value_at<'a>(value: &'a mut Value, path: &serde_path_to_error::Path) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, segment| match segment {
        serde_path_to_error::Segment::Seq { index } => value.get_mut(index),
        _ => value.get_mut(segment.to_string()),
    })
}

/// Whether serde has met something else where it expected a number.
fn wants_number(error: &serde_json::Error) -> bool {
    const NUMBERS: [&str; 9] = [
        "u8", "u16", "u32", "u64", "usize", "i32", "i64", "f32", "f64",
    ];
    let message = error.to_string();
    NUMBERS
        .iter()
        .any(|name| message.ends_with(&format!(" {name}")))
}

/// Rewords serde's error about the member called `key`. It leaves out the value that serde quotes,
/// which may be a secret.
fn describe_error(error: &serde_json::Error, key: &str) -> String {
    let message = error.to_string();
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return message.replace("field", "key");
    };
    if !found.starts_with("unknown field") {
        return format!("expected {}", in_json_words(expected));
    }

    // serde lists the known keys in backticks, so every second piece is a key.
    let known_keys = expected.split('`').skip(1).step_by(2);
    let hint = did_you_mean(key, known_keys);
    if hint.is_empty() {
        format!("unknown key; expected {expected}")
    } else {
        format!("unknown key{hint}")
    }
}
