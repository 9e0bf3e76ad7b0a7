//! Keeps numbers from being changed on their way through.
//!
//! The JSON parser holds an integer of up to 64 bits exactly, and rounds any other number to a
//! double. An argument has been parsed before it gets here, so one that may have been rounded is
//! refused. A reply and a document are still text, in which such numbers can be found and kept.

use std::ops::Range;

use serde_json::{Map, Value};

use super::field::one_or_many;
use crate::support::messages::quoted;
use crate::support::schema::referent;

/// From here on, a double stands for more than one integer.
const FIRST_AMBIGUOUS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
/// The most significant digits with which a double is ever written.
const MAX_DOUBLE_DIGITS: usize = 17;
/// How many schemas are searched for the type of one value, since a schema may refer to itself.
const MAX_STEPS: usize = 256;

/// One step of the path to a value.
#[derive(Clone, Copy)]
enum Step<'a> {
    Member(&'a str),
    Item(usize),
}

/// Refuses an argument that may have lost digits, and writes a whole double such as `2.0` as `2`
/// where `schema` asks for an integer. Clients built on protobuf send every number that way.
pub(super) fn check_arguments(
    schema: &Value,
    arguments: &mut Map<String, Value>,
) -> Result<(), String> {
    for (name, value) in arguments {
        check(schema, &mut vec![Step::Member(name)], value)?;
    }
    Ok(())
}

fn check<'a>(root: &Value, path: &mut Vec<Step<'a>>, value: &'a mut Value) -> Result<(), String> {
    let mut descend = |step, value| {
        path.push(step);
        check(root, path, value)?;
        path.pop();
        Ok(())
    };
    match value {
        Value::Object(members) => members
            .iter_mut()
            .try_for_each(|(name, member)| descend(Step::Member(name), member)),
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .try_for_each(|(index, item)| descend(Step::Item(index), item)),
        Value::Number(number) if number.is_f64() => {
            let double = number.as_f64().unwrap_or_default();
            if double.abs() >= FIRST_AMBIGUOUS {
                // A quantity such as 6.02e23 has few digits, and all of them have been kept.
                let is_short = significant_digits(&format!("{double:e}")) <= f64::DIGITS as usize;
                if !is_short || !has_type(root, path, "number") {
                    return Err(too_large(path));
                }
            } else if double.fract() == 0.0 && has_type(root, path, "integer") {
                *number = (double as i64).into();
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn too_large(path: &[Step<'_>]) -> String {
    let steps: Vec<_> = path
        .iter()
        .map(|step| match step {
            Step::Member(name) => (*name).to_owned(),
            Step::Item(index) => index.to_string(),
        })
        .collect();
    format!(
        "argument {} is too large a number to be passed on exactly; give an integer that fits in \
         64 bits, or a string if the API takes one",
        quoted(&steps.join("."))
    )
}

/// Whether some schema of the value at `path` names the type `wanted`.
fn has_type(root: &Value, path: &[Step<'_>], wanted: &str) -> bool {
    let mut pending = vec![(root, path)];
    for _ in 0..MAX_STEPS {
        let Some((schema, path)) = pending.pop() else {
            break;
        };
        match path {
            [] if one_or_many(&schema["type"])
                .iter()
                .any(|name| name == wanted) =>
            {
                return true;
            }
            [] => {}
            [Step::Member(name), rest @ ..] => {
                let member = schema["properties"].get(name);
                let member = member.or(schema.get("additionalProperties"));
                pending.extend(member.map(|member| (member, rest)));
            }
            [Step::Item(_), rest @ ..] => {
                pending.extend(schema.get("items").map(|items| (items, rest)));
            }
        }

        pending.extend(referent(root, schema).map(|target| (target, path)));
        for keyword in ["allOf", "anyOf", "oneOf"] {
            if let Some(branches) = schema[keyword].as_array() {
                pending.extend(branches.iter().take(MAX_STEPS).map(|branch| (branch, path)));
            }
        }
    }
    false
}

/// The places in `json` of the numbers that parsing would change.
pub(in crate::sources) fn inexact_numbers(json: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = json.as_bytes();
    let mut position = 0;
    let mut is_in_string = false;
    std::iter::from_fn(move || {
        while let Some(byte) = bytes.get(position) {
            let start = position;
            position += 1;
            match byte {
                b'"' => is_in_string = !is_in_string,
                b'\\' => position += 1,
                b'-' | b'0'..=b'9' if !is_in_string => {
                    let rest = bytes[position..].iter();
                    position += rest.take_while(|byte| is_in_number(**byte)).count();
                    if !is_exact(&json[start..position]) {
                        return Some(start..position);
                    }
                }
                _ => {}
            }
        }
        None
    })
}

fn is_in_number(byte: u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-')
}

fn is_exact(number: &str) -> bool {
    if number.contains(['.', 'e', 'E']) {
        return significant_digits(number) <= MAX_DOUBLE_DIGITS;
    }
    number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok()
}

fn significant_digits(number: &str) -> usize {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    let digits = mantissa.trim_matches(['-', '0', '.']);
    digits.bytes().filter(u8::is_ascii_digit).count()
}
