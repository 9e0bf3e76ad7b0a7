//! One HTTP request as a tool. The service that it calls is started here, on loopback.

use axum::extract::Path;
use axum::http::StatusCode;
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
    tokio::spawn(
        axum::serve(
            listener,
            axum::Router::new().route("/orders/{id}", axum::routing::get(order)),
        )
        .into_future(),
    );

    let tool = HttpTool::new(
        ToolSpec::new("order", "Look up an order."),
        "GET",
        format!("{shop}/orders/{{id}}"),
    )
    .header("Authorization", "Bearer ${SHOP_TOKEN:-demo}");
    let toolkit = Toolkit::builder().http(tool).build().await?;

    // The second stays one segment of the path, and the third does not fit the schema.
    for arguments in [
        json!({ "id": "7" }),
        json!({ "id": "7/items?admin=1" }),
        json!({}),
    ] {
        println!(
            "{arguments} gives: {}",
            toolkit.execute("order", arguments.clone()).await.text()
        );
    }
    Ok(())
}
