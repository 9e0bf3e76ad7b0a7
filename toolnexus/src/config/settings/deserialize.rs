//! Deserializes a block of settings, and reports each mistake at its key.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::report::Report;
use crate::config::tree::Member;
use crate::support::messages::{did_you_mean, quoted};

/// A block whose format is shared with other libraries, which may know more keys.
pub(super) fn lenient<T: DeserializeOwned + Default>(
    block: &Member,
    known: &[&str],
    report: &mut Report<'_>,
) -> Option<T> {
    for member in block
        .members()
        .iter()
        .filter(|member| !known.contains(&member.key.as_str()) && !member.is_comment())
    {
        let hint = did_you_mean(&member.key, known.iter().copied());
        report.warning(
            member.at,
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
        typed(block, block.to_value(), report)
    }
}

pub(super) fn refuse_repeats(parent: &Member, report: &mut Report<'_>) {
    let mut seen = HashSet::new();
    for member in parent
        .members()
        .iter()
        .filter(|member| !member.key.starts_with("//"))
    {
        if !seen.insert(&member.key) {
            report.fatal(
                member.at,
                format_args!("{} is given twice; remove one", quoted(&member.key)),
            );
        }
        refuse_repeats(member, report);
    }
}

/// Reads `value`, which is `block` or a part of it, or reports the key that is wrong.
pub(super) fn typed<T: DeserializeOwned>(
    block: &Member,
    value: Value,
    report: &mut Report<'_>,
) -> Option<T> {
    let error = match serde_path_to_error::deserialize(value) {
        Ok(read) => return Some(read),
        Err(error) => error,
    };
    let culprit = error.path().iter().fold(block, |parent, step| {
        parent
            .members()
            .iter()
            .rfind(|member| member.key == step.to_string())
            .unwrap_or(parent)
    });
    let message = error.inner().to_string();
    // serde quotes the value that it found, which may be a secret.
    let cause = match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("unknown field") => {
            let hint = did_you_mean(&culprit.key, expected.split('`').skip(1).step_by(2));
            format!(
                "unknown key{}",
                if hint.is_empty() {
                    format!("; expected {expected}")
                } else {
                    hint
                }
            )
        }
        Some((_, expected)) => format!("expected {}", crate::tool::in_json_words(expected)),
        None => message.replace("field", "key"),
    };
    let key = format!("{}.{}", block.key, error.path());
    report.fatal(
        culprit.at,
        format_args!("{}: {cause}", quoted(key.trim_end_matches('.'))),
    );
    None
}
