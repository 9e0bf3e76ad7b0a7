//! Tools that ask the client for a form, a model's reply or its roots.

use toolnexus::{Context, Request, RequestKind, ToolError, Unanswered, Value, json, tool};

/// Asks for a form, and returns its content. `key` names the question among the input requests.
fn ask_form(cx: &Context, key: &str, prompt: &str, schema: Value) -> Result<Value, Unanswered> {
    let request = Request::new(RequestKind::Input, prompt)
        .with_key(key)
        .with_data(json!({ "schema": schema }));
    let answer = cx.request(request)?;
    Ok(answer.data().cloned().unwrap_or_default())
}

/// Asks for a form with the one field `name`, and returns that field's value.
pub(crate) fn ask_field(
    cx: &Context,
    key: &str,
    name: &str,
    json_type: &str,
) -> Result<Value, Unanswered> {
    let schema = json!({
        "type": "object",
        "properties": { name: { "type": json_type } },
        "required": [name],
    });
    let mut content = ask_form(cx, key, &format!("What is the {name}?"), schema)?;
    Ok(content[name].take())
}

#[toolnexus::data]
struct Account {
    username: String,
    email: String,
}

/// Ask the client's model.
#[tool]
async fn test_sampling(prompt: String, cx: Context) -> Result<String, ToolError> {
    Ok(cx.sample(&prompt, 100)?)
}

/// Ask for an account.
#[tool]
async fn test_elicitation(message: String, cx: Context) -> Result<String, ToolError> {
    let Account { username, email } = cx.ask(message)?;
    Ok(format!("{username} <{email}>"))
}

/// Ask for a form in which each field has a default.
#[tool]
async fn test_elicitation_sep1034_defaults(cx: Context) -> Result<String, ToolError> {
    let fields = json!({
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": {
            "type": "string",
            "enum": ["active", "inactive", "pending"],
            "default": "active",
        },
        "verified": { "type": "boolean", "default": true },
    });
    let schema = json!({ "type": "object", "properties": fields });
    let content = ask_form(&cx, "profile", "Is this right?", schema)?;
    Ok(content.to_string())
}

/// Ask for a form with each kind of choice.
#[tool]
async fn test_elicitation_sep1330_enums(cx: Context) -> Result<String, ToolError> {
    let untitled = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled = json!([
        { "title": "VALUE1", "const": "value1" },
        { "title": "VALUE2", "const": "value2" },
        { "title": "VALUE3", "const": "value3" },
    ]);
    let fields = json!({
        "untitledSingle": untitled,
        "titledSingle": { "type": "string", "oneOf": titled },
        "legacyEnum": {
            "type": "string",
            "enum": ["opt1", "opt2", "opt3"],
            "enumNames": ["Choice 1", "Choice 2", "Choice 3"],
        },
        "untitledMulti": { "type": "array", "items": untitled },
        "titledMulti": { "type": "array", "items": { "anyOf": titled } },
    });
    let schema = json!({ "type": "object", "properties": fields });
    let content = ask_form(&cx, "choices", "Choose.", schema)?;
    Ok(content.to_string())
}

/// Ask for a name.
#[tool]
pub(crate) async fn test_input_required_result_elicitation(
    cx: Context,
) -> Result<String, ToolError> {
    let name = ask_field(&cx, "user_name", "name", "string")?;
    Ok(format!("Hello, {}!", name.as_str().unwrap_or_default()))
}

/// Ask for a name, of a client that reads the reply as a stream.
#[tool]
async fn test_streaming_elicitation(cx: Context) -> Result<String, ToolError> {
    test_input_required_result_elicitation(cx).await
}

/// Ask the client's model a fixed question.
#[tool]
async fn test_input_required_result_sampling(cx: Context) -> Result<String, ToolError> {
    Ok(cx.sample("Name the capital of France.", 100)?)
}

/// Ask the same of a client that has no model.
#[tool]
async fn test_missing_capability(cx: Context) -> Result<String, ToolError> {
    test_input_required_result_sampling(cx).await
}

/// Ask for the client's roots.
#[tool]
async fn test_input_required_result_list_roots(cx: Context) -> Result<String, ToolError> {
    Ok(cx.roots()?.join("\n"))
}

/// Ask for a yes. The answer counts only with the state of the first round.
#[tool]
async fn test_input_required_result_request_state(cx: Context) -> Result<String, ToolError> {
    cx.approve("Go on?")?;
    Ok("state-ok".into())
}

/// Ask the same of a client that changes the state.
#[tool]
async fn test_input_required_result_tampered_state(cx: Context) -> Result<String, ToolError> {
    test_input_required_result_request_state(cx).await
}

/// Ask three things in one round.
#[tool]
async fn test_input_required_result_multiple_inputs(cx: Context) -> Result<String, ToolError> {
    // All three are asked before the first `?`, so that they reach the client together.
    let name = ask_field(&cx, "user_name", "name", "string");
    let greeting = cx.sample("Greet me.", 50);
    let roots = cx.roots();
    Ok(format!("{} {} in {:?}", greeting?, name?, roots?))
}

/// Ask two things, one after the other.
#[tool]
async fn test_input_required_result_multi_round(cx: Context) -> Result<String, ToolError> {
    let name = ask_field(&cx, "step1", "name", "string")?;
    let color = ask_field(&cx, "step2", "color", "string")?;
    Ok(format!("{name} likes {color}"))
}

/// Ask in whichever way the client can answer.
#[tool]
async fn test_input_required_result_capabilities(cx: Context) -> Result<String, ToolError> {
    if cx.can_ask(RequestKind::Input) {
        test_input_required_result_elicitation(cx).await
    } else {
        test_input_required_result_sampling(cx).await
    }
}
