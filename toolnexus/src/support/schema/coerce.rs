//! Mends the slips that models make in arguments, where the schema leaves no doubt of the intent.

use serde_json::Value;

/// References and alternatives that are followed for one value. A schema may refer to itself.
const MAX_FORMS: usize = 64;
const MAX_DEPTH: usize = 64;

/// Unquotes values that cannot be strings, and removes `null` for a member that may be left out.
pub(crate) fn coerce(root: &Value, value: &mut Value) {
    mend(root, root, value, 0);
}

fn mend(root: &Value, schema: &Value, value: &mut Value, depth: usize) {
    let Some(forms) = forms(root, schema).filter(|_| depth < MAX_DEPTH) else {
        return;
    };
    let accepts = |value: &Value| forms.iter().any(|form| has_type(form, value));
    if !accepts(value) {
        let meant = match &*value {
            Value::String(text) => serde_json::from_str(text).ok(),
            Value::Number(number) if !number.is_f64() => Some(number.to_string().into()),
            _ => None,
        };
        if let Some(meant) = meant.filter(accepts) {
            *value = meant;
        }
    }
    let mut fitting = forms.iter().filter(|form| has_type(form, value));
    let (Some(form), None) = (fitting.next(), fitting.next()) else {
        return;
    };
    match value {
        Value::Object(members) => members.retain(|name, member| {
            let declared = form["properties"].get(name);
            if let Some(schema) = declared.or(form.get("additionalProperties")) {
                mend(root, schema, member, depth + 1);
            }
            let is_required = || {
                form["required"]
                    .as_array()
                    .is_some_and(|required| required.iter().any(|key| key == name))
            };
            !member.is_null() || declared.is_none() || is_required()
        }),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| mend(root, &form["items"], item, depth + 1)),
        _ => {}
    }
}

/// The typed schemas that a value may fit, or `None` if it may be anything.
fn forms<'a>(root: &'a Value, schema: &'a Value) -> Option<Vec<&'a Value>> {
    let (mut open, mut found) = (vec![schema], Vec::new());
    for _ in 0..MAX_FORMS {
        let Some(schema) = open.pop() else {
            return Some(found);
        };
        if schema.get("type").is_some() {
            found.push(schema);
        } else if let Some(reference) = schema["$ref"].as_str() {
            open.push(root.pointer(reference.strip_prefix('#')?)?);
        } else {
            let only_part = schema["allOf"].as_array().filter(|parts| parts.len() == 1);
            open.extend(
                schema["anyOf"]
                    .as_array()
                    .or(schema["oneOf"].as_array())
                    .or(only_part)?,
            );
        }
    }
    None
}

fn has_type(schema: &Value, value: &Value) -> bool {
    let is = |name: &Value| match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number"
                || name == "integer" && number.as_f64().is_some_and(|n| n.fract() == 0.0)
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    };
    schema["type"]
        .as_array()
        .map_or_else(|| is(&schema["type"]), |names| names.iter().any(is))
}
