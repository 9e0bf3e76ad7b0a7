//! Tools that ask the client for a form, a model's reply or its roots.

use toolnexus::{Context, Request, RequestKind, ToolError, Unanswered, Value, json, tool};

type Said = Result<String, ToolError>;

fn form(cx: &Context, key: &str, prompt: &str, schema: Value) -> Result<Value, Unanswered> {
    let request = Request::new(RequestKind::Input, prompt)
        .with_key(key)
        .with_data(json!({ "schema": schema }));
    Ok(cx.request(request)?.data().cloned().unwrap_or_default())
}

/// Asks for a form with one field.
pub(crate) fn field(cx: &Context, key: &str, name: &str, kind: &str) -> Result<Value, Unanswered> {
    let schema =
        json!({ "type": "object", "properties": { name: { "type": kind } }, "required": [name] });
    Ok(form(cx, key, &format!("What is the {name}?"), schema)?[name].take())
}

#[toolnexus::data]
struct Account {
    username: String,
    email: String,
}

/// Ask the client's model.
#[tool]
async fn test_sampling(prompt: String, cx: Context) -> Said {
    Ok(cx.sample(&prompt, 100)?)
}

/// Ask for an account.
#[tool]
async fn test_elicitation(message: String, cx: Context) -> Said {
    let Account { username, email } = cx.ask(message)?;
    Ok(format!("{username} <{email}>"))
}

/// Ask for a form in which each field has a default.
#[tool]
async fn test_elicitation_sep1034_defaults(cx: Context) -> Said {
    let fields = json!({
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
        "verified": { "type": "boolean", "default": true },
    });
    Ok(form(
        &cx,
        "profile",
        "Is this right?",
        json!({ "type": "object", "properties": fields }),
    )?
    .to_string())
}

/// Ask for a form with each kind of choice.
#[tool]
async fn test_elicitation_sep1330_enums(cx: Context) -> Said {
    let numbered = |stem: &str| [1, 2, 3].map(|n| format!("{stem}{n}"));
    let titled =
        numbered("value").map(|value| json!({ "title": value.to_uppercase(), "const": value }));
    let plain = json!({ "type": "string", "enum": numbered("option") });
    let fields = json!({
        "untitledSingle": plain,
        "titledSingle": { "type": "string", "oneOf": titled },
        "legacyEnum": { "type": "string", "enum": numbered("opt"), "enumNames": numbered("Choice ") },
        "untitledMulti": { "type": "array", "items": plain },
        "titledMulti": { "type": "array", "items": { "anyOf": titled } },
    });
    Ok(form(
        &cx,
        "choices",
        "Choose.",
        json!({ "type": "object", "properties": fields }),
    )?
    .to_string())
}

/// Ask for a name.
#[tool]
pub(crate) async fn test_input_required_result_elicitation(cx: Context) -> Said {
    Ok(format!(
        "Hello, {}!",
        field(&cx, "user_name", "name", "string")?
            .as_str()
            .unwrap_or_default()
    ))
}

/// Ask for a name, of a client that reads the reply as a stream.
#[tool]
async fn test_streaming_elicitation(cx: Context) -> Said {
    test_input_required_result_elicitation(cx).await
}

/// Ask the client's model a fixed question.
#[tool]
async fn test_input_required_result_sampling(cx: Context) -> Said {
    Ok(cx.sample("Name the capital of France.", 100)?)
}

/// Ask the same of a client that has no model.
#[tool]
async fn test_missing_capability(cx: Context) -> Said {
    test_input_required_result_sampling(cx).await
}

/// Ask for the client's roots.
#[tool]
async fn test_input_required_result_list_roots(cx: Context) -> Said {
    Ok(cx.roots()?.join("\n"))
}

/// Ask for a yes. The answer counts only with the state of the first round.
#[tool]
async fn test_input_required_result_request_state(cx: Context) -> Said {
    cx.approve("Go on?")?;
    Ok("state-ok".into())
}

/// Ask the same of a client that changes the state.
#[tool]
async fn test_input_required_result_tampered_state(cx: Context) -> Said {
    test_input_required_result_request_state(cx).await
}

/// Ask three things in one round.
#[tool]
async fn test_input_required_result_multiple_inputs(cx: Context) -> Said {
    let (name, greeting, roots) = (
        field(&cx, "user_name", "name", "string"),
        cx.sample("Greet me.", 50),
        cx.roots(),
    );
    Ok(format!("{} {} in {:?}", greeting?, name?, roots?))
}

/// Ask two things, one after the other.
#[tool]
async fn test_input_required_result_multi_round(cx: Context) -> Said {
    Ok(format!(
        "{} likes {}",
        field(&cx, "step1", "name", "string")?,
        field(&cx, "step2", "color", "string")?
    ))
}

/// Ask in whichever way the client can answer.
#[tool]
async fn test_input_required_result_capabilities(cx: Context) -> Said {
    match cx.can_ask(RequestKind::Input) {
        true => test_input_required_result_elicitation(cx).await,
        false => test_input_required_result_sampling(cx).await,
    }
}
