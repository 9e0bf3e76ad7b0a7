//! Rewrites the parts of a Swagger 2.0 document as OpenAPI 3 has them.
//!
//! One operation is rewritten at a time, and its schemas keep their references into the document.
//! So the rest of the importer knows only one version.

use serde_json::{Map, Value, json};
use url::Url;

use super::importer::Importer;
use super::references::{is_true, items, members};
use crate::sources::http::field::one_or_many;
use crate::sources::http::media_type::FORM;
use crate::support::media_type::essence;

const MULTIPART: &str = "multipart/form-data";

impl Importer<'_> {
    /// Rewrites an operation, given the definitions of all its parameters.
    pub(super) fn upgrade_operation(&self, operation: &Value, definitions: &[Value]) -> Value {
        let root = self.document.root();
        // An operation's own list replaces the document's, even if it is empty.
        let inherited = |key: &str| -> Vec<&str> {
            let list = operation.get(key).unwrap_or(&root[key]);
            one_or_many(list).iter().filter_map(Value::as_str).collect()
        };

        let mut parameters = Vec::new();
        let mut fields = Vec::new();
        let mut body = None;
        for definition in definitions {
            match definition["in"].as_str() {
                Some("body") => body = Some(upgrade_body(definition, &inherited("consumes"))),
                Some("formData") => fields.push(definition),
                _ => parameters.push(upgrade_parameter(definition)),
            }
        }
        if body.is_none() && !fields.is_empty() {
            body = Some(upgrade_form(&fields, &inherited("consumes")));
        }

        let server = server_url(root, &inherited("schemes"), self.document_url);
        let mut upgraded = json!({
            "parameters": parameters,
            "responses": self.upgrade_responses(&operation["responses"], &inherited("produces")),
            "servers": [{ "url": server }],
        });
        if let Some(body) = body {
            upgraded["requestBody"] = body;
        }
        upgraded
    }

    /// Keeps the headers of each response, and gives it the media types that the operation
    /// produces.
    fn upgrade_responses(&self, responses: &Value, produces: &[&str]) -> Value {
        let content: Map<_, _> = produces
            .iter()
            .map(|media_type| ((*media_type).to_owned(), json!({})))
            .collect();

        let Ok(responses) = self.document.resolve(responses) else {
            return responses.clone();
        };
        let mut upgraded = Map::new();
        for (status, response) in members(responses) {
            let response = match self.document.resolve(response) {
                Ok(response) => json!({ "headers": response["headers"], "content": content }),
                Err(_) => response.clone(),
            };
            upgraded.insert(status.clone(), response);
        }
        upgraded.into()
    }
}

/// Rewrites one of the `securityDefinitions`.
pub(super) fn upgrade_security_scheme(scheme: &Value) -> Value {
    match (scheme["type"].as_str(), scheme["flow"].as_str()) {
        (Some("basic"), _) => json!({ "type": "http", "scheme": "basic" }),
        (Some("oauth2"), Some("application")) => json!({
            "type": "oauth2",
            "flows": { "clientCredentials": scheme },
        }),
        _ => scheme.clone(),
    }
}

/// Joins `schemes`, `host` and `basePath`. What is missing is that of the document's own URL.
fn server_url(root: &Value, schemes: &[&str], document_url: Option<&Url>) -> String {
    let base_path = root["basePath"].as_str().unwrap_or_default();
    let base_path = format!("/{}", base_path.trim_start_matches('/'));
    let host = root["host"].as_str().unwrap_or_default();
    let host = host.trim_end_matches('/');
    if host.is_empty() {
        return base_path;
    }
    if host.contains("://") {
        return format!("{host}{base_path}");
    }

    // Plain HTTP is used only if nothing else is offered, or if it has brought the document from
    // this very host.
    let is_document_host = |url: &Url| {
        url.join(&format!("//{host}"))
            .is_ok_and(|joined| joined.origin() == url.origin())
    };
    let came_by_http =
        document_url.is_some_and(|url| url.scheme() == "http" && is_document_host(url));
    let offers_http = schemes.contains(&"http");
    let is_plain = if came_by_http {
        offers_http || schemes.is_empty()
    } else {
        offers_http && !schemes.contains(&"https")
    };
    let scheme = if is_plain { "http" } else { "https" };
    format!("{scheme}://{host}{base_path}")
}

/// The schema of a parameter, whose keywords stand in its definition. The others there are ignored.
fn schema_of(definition: &Value) -> &Value {
    definition.get("schema").unwrap_or(definition)
}

fn upgrade_parameter(definition: &Value) -> Value {
    let mut upgraded = serialization_of(definition);
    for key in ["name", "in", "description", "required"] {
        upgraded[key] = definition[key].clone();
    }
    upgraded["schema"] = schema_of(definition).clone();
    upgraded
}

/// The `style` and `explode` for a `collectionFormat`, and the styles of the arrays within.
fn serialization_of(definition: &Value) -> Value {
    if definition["type"] != "array" {
        return json!({});
    }

    let mut item_styles = Vec::new();
    let mut inner = &definition["items"];
    while inner["type"] == "array" {
        item_styles.push(style_of(inner));
        inner = &inner["items"];
    }
    json!({
        "style": style_of(definition),
        "explode": definition["collectionFormat"] == "multi",
        "x-item-styles": item_styles,
    })
}

fn style_of(array: &Value) -> &'static str {
    match array["collectionFormat"].as_str() {
        Some("ssv") => "spaceDelimited",
        Some("tsv") => "tabDelimited",
        Some("pipes") => "pipeDelimited",
        _ => "form",
    }
}

fn upgrade_body(definition: &Value, consumes: &[&str]) -> Value {
    let media_types = if consumes.is_empty() {
        &["*/*"]
    } else {
        consumes
    };
    let mut content = Map::new();
    for media_type in media_types {
        let entry = json!({ "schema": definition["schema"] });
        content.insert((*media_type).to_owned(), entry);
    }
    json!({
        "description": definition["description"],
        "required": definition["required"],
        "content": content,
    })
}

/// Makes one body of the `formData` parameters.
fn upgrade_form(fields: &[&Value], consumes: &[&str]) -> Value {
    let mut properties = Map::new();
    let mut encoding = Map::new();
    let mut required = Vec::new();
    for field in fields {
        let name = field["name"].as_str().unwrap_or_default();
        properties.insert(name.to_owned(), schema_of(field).clone());
        encoding.insert(name.to_owned(), serialization_of(field));
        if is_true(&field["required"]) {
            required.push(name);
        }
    }

    let is_file = |schema: &Value| schema["type"] == "file";
    let has_file = fields
        .iter()
        .any(|field| is_file(field) || is_file(&field["items"]));
    let offers = |wanted| consumes.iter().any(|offered| essence(offered) == wanted);
    let is_multipart = has_file || (offers(MULTIPART) && !offers(FORM));
    let media_type = if is_multipart { MULTIPART } else { FORM };

    let schema = json!({ "type": "object", "properties": properties, "required": required });
    json!({
        "required": !items(&schema["required"]).is_empty(),
        "content": { media_type: { "schema": schema, "encoding": encoding } },
    })
}
