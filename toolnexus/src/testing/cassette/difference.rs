//! Describes how a request differs from a recorded one.

use serde_json::Value;

use crate::support::messages::clip;

/// How many differences an error lists.
const MAX_LINES: usize = 10;
/// How much of each value a difference shows.
const MAX_VALUE_CHARS: usize = 200;
/// How much of the common start of two long strings a difference shows.
const CONTEXT_CHARS: usize = 40;

/// Returns a line for each place at which the two bodies differ.
pub(super) fn between(recorded: &Value, sent: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    compare("", Some(recorded), Some(sent), &mut lines);
    lines
}

pub(super) fn summary(lines: &[String]) -> String {
    let (shown, rest) = lines.split_at(lines.len().min(MAX_LINES));
    let mut text = format!("  {}", shown.join("\n  "));
    if !rest.is_empty() {
        text += &format!("\n  and {} more", rest.len());
    }
    text
}

fn compare(path: &str, recorded: Option<&Value>, sent: Option<&Value>, lines: &mut Vec<String>) {
    match (recorded, sent) {
        _ if recorded == sent => {}
        (Some(Value::Object(recorded)), Some(Value::Object(sent))) => {
            let new_names = sent.keys().filter(|name| !recorded.contains_key(*name));
            for name in recorded.keys().chain(new_names) {
                let path = format!("{path}.{name}");
                compare(&path, recorded.get(name), sent.get(name), lines);
            }
        }
        (Some(Value::Array(recorded)), Some(Value::Array(sent))) => {
            for index in 0..recorded.len().max(sent.len()) {
                let path = format!("{path}[{index}]");
                compare(&path, recorded.get(index), sent.get(index), lines);
            }
        }
        _ => {
            let [recorded, sent] = [recorded, sent].map(|value| match value {
                Some(value) => value.to_string(),
                None => "nothing".to_owned(),
            });
            let pairs = recorded.chars().zip(sent.chars());
            let common = pairs.take_while(|(left, right)| left == right).count();
            let skipped = common.saturating_sub(CONTEXT_CHARS);
            let [recorded, sent] = [recorded, sent].map(|text| excerpt(&text, skipped));
            let path = path.trim_start_matches('.');
            lines.push(format!("{path}: recorded {recorded}, sent {sent}"));
        }
    }
}

fn excerpt(text: &str, skipped: usize) -> String {
    let rest: String = text.chars().skip(skipped).collect();
    let ellipsis = if skipped > 0 { "…" } else { "" };
    format!("{ellipsis}{}", clip(&rest, MAX_VALUE_CHARS))
}
