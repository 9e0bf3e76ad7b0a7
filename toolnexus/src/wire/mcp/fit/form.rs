//! Fits the form of an elicitation, and reads a submitted form back.
//!
//! The revision 2025-06-18 has no multiple choice, so each option becomes a checkbox there. It also
//! has an older way to give options titles.

use serde_json::{Map, Value, json};

use crate::support::json::plain_text;
use crate::wire::mcp::Revision;

/// The only formats that the string of a form may have.
const FORMATS: [&str; 4] = ["date", "date-time", "email", "uri"];

/// One option of a choice.
struct Choice<'a> {
    value: &'a Value,
    title: String,
}

/// Fits the schema of a form, whose fields are all scalars or multiple choices.
pub(crate) fn form(mut schema: Value, revision: Revision) -> Value {
    let Value::Object(original) = schema["properties"].take() else {
        return schema;
    };
    let mut fields = Map::new();
    for (name, mut field) in original {
        fit_keywords(&mut field);
        if has_checkboxes(&field, revision) {
            fields.extend(checkboxes(&name, &field));
            if let Some(Value::Array(required)) = schema.get_mut("required") {
                required.retain(|required| *required != name);
            }
        } else {
            fit_choices(&mut field, revision);
            fields.insert(name, field);
        }
    }
    schema["properties"] = fields.into();
    schema["type"] = "object".into();
    if let Value::Object(root) = &mut schema {
        root.retain(|_, value| !value.is_null());
    }
    schema
}

/// Turns what a client has submitted for the fitted form into values for the original `schema`.
pub(crate) fn submitted_form(values: &mut Map<String, Value>, schema: &Value, revision: Revision) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if !has_checkboxes(field, revision) {
            continue;
        }
        let mut chosen = Vec::new();
        for choice in choices(&field["items"]) {
            let checked = values.shift_remove(&checkbox_name(name, &choice));
            let is_checked = checked.and_then(|checked| checked.as_bool());
            if is_checked.unwrap_or_else(|| is_default(field, &choice)) {
                chosen.push(choice.value.clone());
            }
        }
        let required = schema["required"].as_array();
        if !chosen.is_empty() || required.is_some_and(|names| names.iter().any(|key| key == name)) {
            values.entry(name).or_insert(chosen.into());
        }
    }
}

/// Removes the keywords of a field that no revision allows.
fn fit_keywords(field: &mut Value) {
    let is_string = field["type"] == "string";
    if let Value::Object(keywords) = field {
        keywords.retain(|keyword, value| match value.as_str() {
            Some(format) if keyword == "format" && is_string => FORMATS.contains(&format),
            _ => !value.is_null(),
        });
    }
}

fn fit_choices(field: &mut Value, revision: Revision) {
    if field["type"] == "array" {
        if field["items"]["enum"].is_array() {
            field["items"]["type"] = "string".into();
        } else {
            let titled =
                |choice: Choice<'_>| json!({ "const": choice.value, "title": choice.title });
            let options: Value = choices(&field["items"]).into_iter().map(titled).collect();
            field["items"]["anyOf"] = options;
        }
    } else if revision < Revision::V2025_11_25 && field["oneOf"][0]["const"].is_string() {
        let (values, titles): (Vec<_>, Vec<_>) = choices(field)
            .into_iter()
            .map(|choice| (choice.value.clone(), choice.title))
            .unzip();
        field["enum"] = values.into();
        field["enumNames"] = titles.into();
        if let Value::Object(keywords) = field {
            keywords.shift_remove("oneOf");
        }
    }
}

fn has_checkboxes(field: &Value, revision: Revision) -> bool {
    revision < Revision::V2025_11_25 && field["type"] == "array"
}

/// Returns a boolean field for each option of the multiple choice `name`.
fn checkboxes(name: &str, field: &Value) -> Vec<(String, Value)> {
    let label = field["title"].as_str().unwrap_or(name);
    let checkbox = |choice: Choice<'_>| {
        let mut checkbox = json!({
            "type": "boolean",
            "title": format!("{label}: {}", choice.title),
            "default": is_default(field, &choice),
        });
        if let Some(description) = field.get("description") {
            checkbox["description"] = description.clone();
        }
        (checkbox_name(name, &choice), checkbox)
    };
    choices(&field["items"]).into_iter().map(checkbox).collect()
}

fn checkbox_name(name: &str, choice: &Choice<'_>) -> String {
    format!("{name}.{}", plain_text(choice.value))
}

fn is_default(field: &Value, choice: &Choice<'_>) -> bool {
    let defaults = field["default"].as_array();
    defaults.is_some_and(|defaults| defaults.contains(choice.value))
}

/// Reads the options of a schema that has `enum`, or `const`s under `oneOf` or `anyOf`.
fn choices(schema: &Value) -> Vec<Choice<'_>> {
    let choice = |value, title: &Value| Choice {
        value,
        title: title
            .as_str()
            .map_or_else(|| plain_text(value), str::to_owned),
    };
    if let Some(values) = schema["enum"].as_array() {
        let titled = values.iter().enumerate();
        return titled
            .map(|(index, value)| choice(value, &schema["enumNames"][index]))
            .collect();
    }
    let options = schema["oneOf"].as_array().or(schema["anyOf"].as_array());
    let options = options.into_iter().flatten();
    options
        .map(|option| choice(&option["const"], &option["title"]))
        .collect()
}
