//! Reads the questions that a server asks, and writes the answers.

use serde_json::{Map, Value, json};

use super::{DISMISSED, ELICIT, ROOTS, SAMPLE};
use crate::tool::{Answer, Request, RequestKind};

/// What a server asks as our request, unless the method is none for asking.
pub(crate) fn to_request(method: &str, params: &Value) -> Option<Request> {
    let (prompt, schema) = (
        params["message"].as_str().unwrap_or_default(),
        &params["requestedSchema"],
    );
    Some(match (method, params["url"].as_str()) {
        (ROOTS, _) => Request::new(RequestKind::Roots, Request::ROOTS_PROMPT),
        (SAMPLE, _) => {
            let last = params["messages"]
                .as_array()
                .and_then(|messages| messages.last()?["content"]["text"].as_str());
            Request::new(
                RequestKind::Sampling,
                last.unwrap_or("A server asks for a reply from a model."),
            )
            .with_data(params.clone())
        }
        (ELICIT, Some(url)) => Request::new(RequestKind::Authorization, prompt).with_url(url),
        (ELICIT, None) if schema["properties"].as_object().is_none_or(Map::is_empty) => {
            Request::new(RequestKind::Approval, prompt)
        }
        (ELICIT, None) => {
            Request::new(RequestKind::Input, prompt).with_data(json!({ "schema": schema }))
        }
        _ => return None,
    })
}

/// What a server is told when the answer is no. Sampling and roots have no result for that.
pub(crate) fn refusal(
    request: &Request,
    answer: Option<&Answer>,
) -> Result<Value, crate::support::jsonrpc::RpcError> {
    match request.kind() {
        RequestKind::Sampling | RequestKind::Roots => Err(crate::support::jsonrpc::RpcError::new(
            -1,
            if answer.is_some() {
                "the request was declined"
            } else {
                "there is no caller to ask, which is no fault"
            },
        )),
        _ if answer.and_then(Answer::reason) == Some(DISMISSED) => {
            Ok(json!({ "action": "cancel" }))
        }
        _ => Ok(json!({ "action": "decline" })),
    }
}

/// An answer that is not a no as the result that a server wants, or `None` if it does not fit.
pub(crate) fn to_result(request: &Request, answer: &Answer) -> Option<Value> {
    let nothing = json!({});
    let data = answer.data().unwrap_or(&nothing);
    Some(match (request.kind(), request.schema(), data.as_str()) {
        (RequestKind::Sampling, _, Some(text)) => {
            json!({ "role": "assistant", "content": { "type": "text", "text": text }, "model": "unknown" })
        }
        (RequestKind::Roots, _, Some(text)) => {
            json!({ "roots": text.lines().map(|uri| json!({ "uri": uri.trim() })).collect::<Value>() })
        }
        (RequestKind::Sampling | RequestKind::Roots, ..) => data.as_object()?.clone().into(),
        (RequestKind::Authorization, ..) => json!({ "action": "accept" }),
        (_, None, _) => json!({ "action": "accept", "content": {} }),
        _ if answer.is_form => json!({ "action": "accept", "content": data }),
        (_, Some(schema), _) => json!({ "action": "accept", "content": fill(schema, data)? }),
    })
}

/// The fields of a form from an object, from its JSON, or from the value of its one needed field.
fn fill(schema: &Value, data: &Value) -> Option<Map<String, Value>> {
    let properties = schema["properties"].as_object()?;
    let required: Vec<_> = schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect();
    let object = data
        .as_object()
        .cloned()
        .or_else(|| serde_json::from_str(data.as_str()?).ok());
    let mut fields = object.or_else(|| {
        let only = match required.as_slice() {
            [only] => *only,
            _ => properties.keys().next().filter(|_| properties.len() == 1)?,
        };
        let value = match (properties.get(only)?["type"].as_str(), data.as_str()) {
            (Some("boolean"), Some(text)) => {
                crate::tool::typed_value(text).filter(Value::is_boolean)?
            }
            (Some("integer" | "number"), Some(text)) => {
                crate::tool::typed_value(text).filter(Value::is_number)?
            }
            _ => data.clone(),
        };
        Some(Map::from_iter([(only.to_owned(), value)]))
    })?;
    for (name, property) in properties {
        if let Some(default) = property.get("default") {
            fields.entry(name).or_insert_with(|| default.clone());
        }
    }
    required
        .iter()
        .all(|name| fields.contains_key(*name))
        .then_some(fields)
}
