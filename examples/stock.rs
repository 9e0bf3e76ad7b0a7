//! A `serve!()` program with its own flags, state that is loaded from them, a route and middleware.
//!
//! ```sh
//! cargo run --example stock -- --stock examples/stock.json
//! curl -i 127.0.0.1:8080/stock/bolts
//!
//! cargo run --example stock -- --stock examples/stock.json call in_stock --args '{"item":"nuts"}'
//! cargo run --example stock -- install cursor --print --stock examples/stock.json
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::http::header::CACHE_CONTROL;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::map_response;
use axum::response::Response;
use axum::{Json, Router, extract, routing::get};
use clap::Parser as _;
use toolnexus::{State, tool};

/// Tells models and other programs what is in stock.
#[derive(clap::Parser)]
struct Flags {
    /// A JSON file with the count of each item
    #[arg(long, global = true, value_name = "FILE", default_value = "stock.json")]
    stock: PathBuf,
    #[command(flatten)]
    toolnexus: toolnexus::Args<Self>,
}

struct Stock {
    counts: BTreeMap<String, u32>,
}

impl Stock {
    async fn load(file: &Path) -> std::io::Result<Self> {
        let json = tokio::fs::read(file).await?;
        let counts = serde_json::from_slice(&json)?;
        Ok(Self { counts })
    }
}

/// Count an item. There is no count for an item that we do not sell.
#[tool(read_only)]
async fn in_stock(item: &str, stock: State<Stock>) -> Option<u32> {
    stock.counts.get(item).copied()
}

/// Handles `/stock/{item}`, with the same state as the tool.
async fn count(
    extract::Path(item): extract::Path<String>,
    extract::State(stock): extract::State<Arc<Stock>>,
) -> Result<Json<u32>, StatusCode> {
    let count = in_stock(&item, State(stock)).await;
    count.map(Json).ok_or(StatusCode::NOT_FOUND)
}

async fn forbid_caching(mut response: Response) -> Response {
    let no_store = HeaderValue::from_static("no-store");
    response.headers_mut().insert(CACHE_CONTROL, no_store);
    response
}

fn main() {
    let flags = Flags::parse();
    toolnexus::serve!(
        args = flags.toolnexus,
        layer = map_response(forbid_caching),
        setup = async |app| {
            let stock = Stock::load(&flags.stock).await;
            let file = flags.stock.display();
            let stock = Arc::new(stock.map_err(|error| format!("cannot load {file}: {error}"))?);

            let routes = Router::new().route("/stock/{item}", get(count));
            Ok(app.state(stock.clone()).routes(routes.with_state(stock)))
        }
    )
}
