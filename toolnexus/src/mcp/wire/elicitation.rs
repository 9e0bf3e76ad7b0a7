//! Translates between our requests and answers and MCP's elicitation, both ways.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::tool::{Answer, Request};

pub(crate) const METHOD: &str = "elicitation/create";

/// The kinds of elicitation that a client can show.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct Abilities {
    form: bool,
    url: bool,
}

impl From<Value> for Abilities {
    /// From a client's capabilities. An empty `elicitation` means forms.
    fn from(capabilities: Value) -> Self {
        let Some(modes) = capabilities["elicitation"].as_object() else { return Self::default() };
        let url = modes.contains_key("url");
        Self { form: modes.contains_key("form") || !url, url }
    }
}

impl Abilities {
    pub(crate) fn any(self) -> bool {
        self.form || self.url
    }

    /// The parameters of the elicitation for `request`, if the client can show it.
    pub(crate) fn elicit(self, request: &Request) -> Option<Value> {
        let form = |message: String| json!({ "message": message, "requestedSchema": request.form() });
        match request.url() {
            Some(url) if self.url => {
                Some(json!({ "mode": "url", "message": request.prompt(), "url": url, "elicitationId": request.id() }))
            }
            Some(url) => self.form.then(|| form(format!("{}\n{url}", request.prompt()))),
            None => self.form.then(|| form(request.prompt().to_owned())),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Elicited {
    action: Action,
    content: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Accept,
    Decline,
    Cancel,
}

impl Elicited {
    pub(crate) fn answer(self, request: &Request) -> Answer {
        match self.action {
            Action::Accept => request.reply_with_form(self.content.unwrap_or_default()),
            Action::Decline => request.decline("the user declined"),
            Action::Cancel => request.decline("the user dismissed the question"),
        }
    }
}

/// A server's elicitation as our request.
#[cfg(feature = "client")]
pub(crate) fn to_request(params: &Value) -> Request {
    use crate::tool::RequestKind;
    let (prompt, schema) = (params["message"].as_str().unwrap_or_default(), &params["requestedSchema"]);
    match params["url"].as_str() {
        Some(url) => Request::new(RequestKind::Authorization, prompt).with_url(url),
        None if schema["properties"].as_object().is_none_or(Map::is_empty) => {
            Request::new(RequestKind::Approval, prompt)
        }
        None => Request::new(RequestKind::Input, prompt).with_data(json!({ "schema": schema })),
    }
}

/// Our answer as the result of a server's elicitation, or `None` if it does not fill in the form.
#[cfg(feature = "client")]
pub(crate) fn to_result(request: &Request, answer: &Answer) -> Option<Value> {
    Some(match request.schema() {
        _ if !answer.is_ok() => json!({ "action": "decline" }),
        _ if request.url().is_some() => json!({ "action": "accept" }),
        None => json!({ "action": "accept", "content": {} }),
        Some(schema) => json!({ "action": "accept", "content": fill(schema, answer.data().unwrap_or(&json!({})))? }),
    })
}

/// The fields of a form from an object, from its JSON, or from the value of its one needed field.
#[cfg(feature = "client")]
fn fill(schema: &Value, data: &Value) -> Option<Map<String, Value>> {
    let properties = schema["properties"].as_object()?;
    let required: Vec<_> = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let object = data.as_object().cloned().or_else(|| serde_json::from_str(data.as_str()?).ok());
    let mut fields = object.or_else(|| {
        let only = match required.as_slice() {
            [only] => *only,
            _ => properties.keys().next().filter(|_| properties.len() == 1)?,
        };
        let value = match (properties.get(only)?["type"].as_str(), data.as_str()) {
            (Some("boolean"), Some(text)) => crate::tool::typed_value(text).filter(Value::is_boolean)?,
            (Some("integer" | "number"), Some(text)) => crate::tool::typed_value(text).filter(Value::is_number)?,
            _ => data.clone(),
        };
        Some(Map::from_iter([(only.to_owned(), value)]))
    })?;
    for (name, property) in properties {
        if let Some(default) = property.get("default") {
            fields.entry(name).or_insert_with(|| default.clone());
        }
    }
    required.iter().all(|name| fields.contains_key(*name)).then_some(fields)
}
