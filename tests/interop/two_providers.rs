//! A program that has rustls with its default provider, `aws-lc-rs`, beside toolnexus and `ring`.

use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use toolnexus::{ToolError, tool};

/// Get the status of a page with the program's own client.
#[tool]
async fn fetch(url: String) -> Result<u16, ToolError> {
    Ok(reqwest::get(url).await?.status().as_u16())
}

/// Begin a configuration of rustls, which panics if it cannot choose a provider.
#[tool]
#[allow(deprecated, reason = "it is the call that the manual warns about")]
fn configure(install: bool) -> &'static str {
    if install {
        let _ = aws_lc_rs::default_provider().install_default();
    }
    let _ = ClientConfig::builder();
    "configured"
}

fn main() {
    toolnexus::serve!()
}
