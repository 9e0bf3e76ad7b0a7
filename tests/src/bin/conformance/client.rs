//! A host that calls whatever a scenario's server offers, and agrees to all that it is asked.

use std::error::Error;

use toolnexus::{
    Answer, Context, McpServer, OAuth, Outcome, Request, RequestKind, Toolkit, Value, json,
};

/// The rounds of questions that one call may put before the client gives up on it.
const MAX_ROUNDS: usize = 8;

/// The tool that the host offers in place of a server's own, until the user has logged in.
const LOGIN_TOOL: &str = "up_login";

pub(crate) async fn run(url: &str) -> Result<(), Box<dyn Error>> {
    // The suite passes a scenario's credentials, and the calls that it expects, as JSON.
    let scenario = match std::env::var("MCP_CONFORMANCE_CONTEXT") {
        Ok(json) => json.parse()?,
        Err(_) => Value::Null,
    };

    // Scenarios reuse ports, so each run keeps its own tokens.
    let folder = tempfile::tempdir()?;
    let oauth = oauth_for(&scenario).token_file(folder.path().join("tokens.json"));
    let server = McpServer::remote("up", url).oauth(oauth);
    let toolkit = Toolkit::builder().server(server).attended().build().await?;
    toolkit.ready().await;
    if toolkit.get(LOGIN_TOOL).is_some() {
        call(&toolkit, LOGIN_TOOL, json!({})).await?;
    }
    eprintln!("{:?}", toolkit.status());

    call_tools(&toolkit, &scenario).await?;
    read_prompts_and_resources(&toolkit).await;
    toolkit.close().await;
    Ok(())
}

fn oauth_for(scenario: &Value) -> OAuth {
    let mut oauth =
        OAuth::new().client_metadata_url("https://conformance-test.local/client-metadata.json");
    let text = |name: &str| scenario[name].as_str();
    if let Some(id) = text("client_id") {
        oauth = oauth.client_id(id);
    }
    if let Some(secret) = text("client_secret") {
        oauth = oauth.client_secret(secret);
    }
    if let Some(key) = text("private_key_pem") {
        oauth = oauth.private_key(key);
    }

    if text("name").is_some_and(|name| name.contains("client-credentials")) {
        return oauth.client_credentials();
    }
    match (
        text("idp_token_endpoint"),
        text("idp_client_id"),
        text("idp_id_token"),
    ) {
        (Some(url), Some(id), Some(token)) => {
            let provider = OAuth::new().token_url(url).client_id(id);
            oauth.identity_provider(provider).subject_token(token)
        }
        _ => oauth,
    }
}

/// Makes the calls that the scenario expects, or else calls every tool with example arguments.
async fn call_tools(toolkit: &Toolkit, scenario: &Value) -> Result<(), Box<dyn Error>> {
    if let Some(expected_calls) = scenario["toolCalls"].as_array() {
        for expected in expected_calls {
            let name = format!("up_{}", expected["name"].as_str().unwrap_or_default());
            call(toolkit, &name, expected["arguments"].clone()).await?;
        }
    } else if let Some(tool) = toolkit.get("up_json_schema_2020_12_tool") {
        // This scenario wants the schema back, to check that the client has kept all of it.
        let arguments = json!({ "schema": tool.spec().input_schema() });
        call(toolkit, "up_json_schema_echo", arguments).await?;
    } else {
        for tool in toolkit.tools().iter() {
            let spec = tool.spec();
            if spec.name() != LOGIN_TOOL {
                call(toolkit, spec.name(), example(spec.input_schema())).await?;
            }
        }
    }
    Ok(())
}

async fn read_prompts_and_resources(toolkit: &Toolkit) {
    for prompt in toolkit.prompts() {
        if let Some(name) = prompt["name"].as_str() {
            eprintln!("{name}: {:?}", toolkit.get_prompt(name, json!({})).await);
        }
    }
    for resource in toolkit.resources() {
        if let Some(uri) = resource["uri"].as_str() {
            eprintln!("{uri}: {:?}", toolkit.read_resource(uri).await);
        }
    }
}

/// Makes a value of a schema's type. An object gets only its required members.
fn example(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("number" | "integer") => 2.into(),
        Some("boolean") => true.into(),
        Some("string") => "text".into(),
        _ => {
            let mut object = json!({});
            if let Some(required) = schema["required"].as_array() {
                for name in required.iter().filter_map(Value::as_str) {
                    object[name] = example(&schema["properties"][name]);
                }
            }
            object
        }
    }
}

/// Calls a tool, and resumes it with an answer to each of its questions.
async fn call(toolkit: &Toolkit, name: &str, arguments: Value) -> Result<(), Box<dyn Error>> {
    let mut cx = Context::default();
    for _ in 0..MAX_ROUNDS {
        let outcome = toolkit.execute_with(name, arguments.clone(), cx).await;
        eprintln!("{name}: {}", outcome.text());
        let Outcome::Suspended(mut suspension) = outcome else {
            break;
        };
        let requests: Vec<_> = suspension.requests().cloned().collect();
        for request in requests {
            suspension.answer(agree(&request).await?)?;
        }
        cx = Context::default().resuming(suspension);
    }
    Ok(())
}

/// Logs in, fills in a form or approves, whichever `request` asks for.
async fn agree(request: &Request) -> Result<Answer, Box<dyn Error>> {
    if request.kind() == RequestKind::Authorization
        && let Some(page) = request.url()
    {
        // The suite's login page asks nothing, and sends the browser straight back.
        let browser = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::limited(3))
            .build()?;
        browser.get(page).send().await?;
    }
    match request.schema() {
        Some(schema) => Ok(request.reply(example(schema))),
        None => Ok(request.approve()),
    }
}
