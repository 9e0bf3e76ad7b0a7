//! One HTTP request as a tool. The service that it calls is started here, on loopback.

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use toolnexus::{HttpTool, ToolSpec, Toolkit, json};

async fn order(Path(id): Path<String>) -> (StatusCode, String) {
    match id.as_str() {
        "7" => (StatusCode::OK, "a teapot, shipped".into()),
        _ => (StatusCode::NOT_FOUND, format!("there is no order {id:?}")),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let shop = format!("http://{}", listener.local_addr()?);
    let routes = Router::new().route("/orders/{id}", get(order));
    tokio::spawn(axum::serve(listener, routes).into_future());

    // The placeholder `{id}` in the URL becomes the tool's argument.
    let spec = ToolSpec::new("order", "Look up an order.");
    let tool = HttpTool::new(spec, "GET", format!("{shop}/orders/{{id}}"))
        .header("Authorization", "Bearer ${SHOP_TOKEN:-demo}");
    let toolkit = Toolkit::builder().http(tool).build().await?;

    for arguments in [
        json!({ "id": "7" }),
        // This id is percent-encoded, so it stays one segment of the path.
        json!({ "id": "7/items?admin=1" }),
        // These arguments do not fit the schema, so no request is sent.
        json!({}),
    ] {
        let outcome = toolkit.execute("order", arguments.clone()).await;
        println!("{arguments} gives: {}", outcome.text());
    }
    Ok(())
}
