//! Fits the entries of the lists of tools, prompts and resources.

use serde_json::{Map, Value, json};

use super::members::remove_invalid;
use crate::support::json::object_at;
use crate::support::schema::visit;
use crate::tool::{ToolSpec, header_arguments};
use crate::wire::mcp::Revision;

/// The member in which a legacy client finds a structured result that is not an object. The
/// official SDKs use the same.
pub(super) const WRAPPER: &str = "result";

/// Fits the definition of a prompt, a resource or a resource template.
pub(crate) fn definition(mut definition: Map<String, Value>) -> Map<String, Value> {
    remove_invalid(&mut definition);
    if !definition.get("name").is_some_and(Value::is_string)
        && let Some(uri) = definition.get("uri").or(definition.get("uriTemplate"))
    {
        definition.insert("name".into(), uri.clone());
    }
    definition
}

/// Returns a tool's entry in `tools/list`.
pub(crate) fn tool_definition(spec: &ToolSpec, revision: Revision) -> Map<String, Value> {
    let mut definition = spec.to_definition();
    remove_invalid(&mut definition);

    if !revision.has_legacy_tasks() {
        definition.shift_remove("execution");
    } else if spec.is_long_running() {
        // Even if its own server requires a task, we follow that for a client which asks for none.
        object_at(&mut definition, "execution").insert("taskSupport".into(), "optional".into());
    }

    if let Some(schema) = definition.get_mut("inputSchema") {
        // A client would have to drop the tool, which works well without the headers.
        if spec.header_arguments.is_err() {
            header_arguments::remove(schema);
        }
        fit_root(schema, revision);
    }
    if let Some(schema) = definition.get_mut("outputSchema") {
        if is_wrapped(schema, revision) {
            *schema = wrap(schema.take());
        }
        fit_root(schema, revision);
    }
    definition
}

/// Whether an output schema and its results are wrapped in an object, as legacy revisions require.
pub(super) fn is_wrapped(schema: &Value, revision: Revision) -> bool {
    !revision.is_modern() && schema["type"] != "object"
}

fn wrap(mut schema: Value) -> Value {
    visit(&mut schema, &mut |keywords| {
        // Below an `$id`, a reference starts from there and not from the root.
        let id = keywords.get("$id").and_then(Value::as_str);
        if id.is_some_and(|id| !id.starts_with('#')) {
            return false;
        }
        if let Some(Value::String(reference)) = keywords.get_mut("$ref")
            && let Some(pointer) = reference.strip_prefix('#')
            && (pointer.is_empty() || pointer.starts_with('/'))
        {
            *reference = format!("#/properties/{WRAPPER}{pointer}");
        }
        true
    });

    let dialect = schema
        .as_object_mut()
        .and_then(|root| root.shift_remove("$schema"));
    let mut wrapper =
        json!({ "type": "object", "properties": { WRAPPER: schema }, "required": [WRAPPER] });
    if let Some(dialect) = dialect {
        wrapper["$schema"] = dialect;
    }
    wrapper
}

/// Fits the keywords at the root of a schema, which are the only ones that MCP gives a type.
fn fit_root(schema: &mut Value, revision: Revision) {
    let Value::Object(root) = schema else {
        return;
    };
    root.retain(|keyword, value| match keyword.as_str() {
        "$schema" => value.is_string(),
        "properties" => value.is_object(),
        "required" => value
            .as_array()
            .is_some_and(|names| names.iter().all(Value::is_string)),
        _ => true,
    });

    if let Some(Value::Object(properties)) = root.get_mut("properties") {
        for property in properties.values_mut() {
            match property {
                Value::Object(_) => {}
                Value::Bool(_) if revision.is_modern() => {}
                Value::Bool(false) => *property = json!({ "not": {} }),
                _ => *property = json!({}),
            }
        }
    }
}
