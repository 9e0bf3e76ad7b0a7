//! A service on Restate's Rust SDK, behind the Restate server that its argument names.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use restate_sdk::prelude::*;
use tokio::net::TcpListener;
use tokio::process::Command;

const REGISTRATION_ATTEMPTS: usize = 300;

struct Stepper;

#[service]
impl Stepper {
    #[handler]
    async fn run(&self, cx: Context<'_>, _message: String) -> Result<String, HandlerError> {
        let mut sum = 0;
        for number in 0..bench_common::STEPS {
            sum += cx.run(|| async move { Ok(number) }).await?;
        }
        Ok(format!("sum {sum}"))
    }
}

async fn free_address() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    Ok(listener.local_addr()?.to_string())
}

/// Tells the server where the service is, as soon as the server is up.
async fn register(admin: &str, service: &str) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    for _ in 0..REGISTRATION_ATTEMPTS {
        let request = client
            .post(format!("http://{admin}/deployments"))
            .header("content-type", "application/json")
            .body(format!(r#"{{"uri":"http://{service}"}}"#));
        let response = request.send().await;
        if response.is_ok_and(|response| response.status().is_success()) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("the server has not registered the service")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let service = listener.local_addr()?.to_string();
    let endpoint = Endpoint::builder().bind(Stepper).build();
    tokio::spawn(HttpServer::new(endpoint).serve(listener));

    let ingress = free_address().await?;
    let admin = free_address().await?;
    // The driver kills this process, and `setpriv` has the server end with it.
    let mut server = Command::new("setpriv")
        .args(["--pdeathsig", "KILL"])
        .arg(std::env::args().nth(1).context("no server is named")?)
        .args([
            "--no-logo",
            "--listen-mode",
            "tcp",
            "--use-random-ports",
            "true",
        ])
        .args(["--bind-ip", "127.0.0.1", "--advertised-host", "127.0.0.1"])
        .env("RESTATE_DISABLE_TELEMETRY", "true")
        .env("RESTATE_LOG_FILTER", "error")
        .env("RESTATE_INGRESS__BIND_ADDRESS", &ingress)
        .env("RESTATE_ADMIN__BIND_ADDRESS", &admin)
        .spawn()?;

    register(&admin, &service).await?;
    // Its partitions start after it has begun to answer.
    tokio::time::sleep(Duration::from_secs(5)).await;
    println!("listening on http://{ingress}");
    bail!("the server has ended with {}", server.wait().await?)
}
