//! A host that calls whatever a scenario's server offers, and agrees to all that it is asked.

use std::error::Error;

use toolnexus::{Context, McpServer, OAuth, Outcome, Request, RequestKind, Toolkit, Value, json};

/// Questions that one call may put before the client gives up on it.
const MAX_QUESTIONS: usize = 8;

pub(crate) async fn run(url: &str) -> Result<(), Box<dyn Error>> {
    let given: Value =
        std::env::var("MCP_CONFORMANCE_CONTEXT").map_or(Ok(Value::Null), |json| json.parse())?;
    let mut oauth =
        OAuth::new().client_metadata_url("https://conformance-test.local/client-metadata.json");
    if let Some((id, secret)) = given["client_id"]
        .as_str()
        .zip(given["client_secret"].as_str())
    {
        oauth = oauth.client_id(id).client_secret(secret);
    }
    // Scenarios reuse ports, so each run keeps its own tokens.
    let folder = tempfile::tempdir()?;
    let server =
        McpServer::remote("up", url).oauth(oauth.token_file(folder.path().join("tokens.json")));
    let toolkit = &Toolkit::builder().server(server).attended().build().await?;
    toolkit.ready().await;
    if toolkit.get("up_login").is_some() {
        call(toolkit, "up_login", json!({})).await?;
    }
    eprintln!("{:?}", toolkit.status());

    if let Some(calls) = given["toolCalls"].as_array() {
        for wanted in calls {
            call(
                toolkit,
                &format!("up_{}", wanted["name"].as_str().unwrap_or_default()),
                wanted["arguments"].clone(),
            )
            .await?;
        }
    } else if let Some(tool) = toolkit.get("up_json_schema_2020_12_tool") {
        call(
            toolkit,
            "up_json_schema_echo",
            json!({ "schema": tool.spec().input_schema() }),
        )
        .await?;
    } else {
        for tool in toolkit
            .tools()
            .iter()
            .map(|tool| tool.spec())
            .filter(|spec| spec.name() != "up_login")
        {
            call(toolkit, tool.name(), example(tool.input_schema())).await?;
        }
    }
    for name in toolkit
        .prompts()
        .iter()
        .filter_map(|prompt| prompt["name"].as_str())
    {
        eprintln!("{name}: {:?}", toolkit.get_prompt(name, json!({})).await);
    }
    for uri in toolkit
        .resources()
        .iter()
        .filter_map(|resource| resource["uri"].as_str())
    {
        eprintln!("{uri}: {:?}", toolkit.read_resource(uri).await);
    }
    toolkit.close().await;
    Ok(())
}

/// A value for each required member of an object.
fn example(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("number" | "integer") => 2.into(),
        Some("boolean") => true.into(),
        Some("string") => "text".into(),
        _ => {
            let required = schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            Value::Object(
                required
                    .map(|name| (name.into(), example(&schema["properties"][name])))
                    .collect(),
            )
        }
    }
}

async fn call(toolkit: &Toolkit, name: &str, arguments: Value) -> Result<(), Box<dyn Error>> {
    let mut cx = Context::default();
    for _ in 0..MAX_QUESTIONS {
        let outcome = toolkit.execute_with(name, arguments.clone(), cx).await;
        eprintln!("{name}: {}", outcome.text());
        let Outcome::Suspended(mut suspension) = outcome else {
            break;
        };
        for request in suspension.requests().cloned().collect::<Vec<_>>() {
            suspension.answer(agree(&request).await?)?;
        }
        cx = Context::default().resuming(suspension);
    }
    Ok(())
}

async fn agree(request: &Request) -> Result<toolnexus::Answer, Box<dyn Error>> {
    if let Some(page) = request
        .url()
        .filter(|_| request.kind() == RequestKind::Authorization)
    {
        // The suite's login page asks nothing, and sends the browser straight back.
        let browser = toolnexus::llm::Endpoint::http_client_builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::limited(3));
        browser.build()?.get(page).send().await?;
    }
    Ok(request.schema().map_or_else(
        || request.approve(),
        |schema| request.reply(example(schema)),
    ))
}
