//! A program whose reqwest has rustls with no provider, and which gives a model its own client.

use toolnexus::llm::{Endpoint, Style};
use toolnexus::{ModelClient, ToolError, Toolkit, tool};

/// Greet the model at `url`, and return its answer.
#[tool]
async fn greet(url: String) -> Result<String, ToolError> {
    let http = Endpoint::http_client_builder().no_proxy().build()?;
    let endpoint = Endpoint::new(url, Style::OpenAi, "any").http_client(http);
    let client = ModelClient::with_provider(endpoint);
    Ok(client.run("Hi.", &Toolkit::default()).await?.text)
}

fn main() {
    toolnexus::serve!()
}
