//! A tool for each operation of an API. The API is started here, on loopback.

use axum::routing::{get, post};
use axum::{Json, Router};
use toolnexus::{OpenApi, Toolkit, Value, json};

const DOCUMENT: &str = "
openapi: 3.1.0
info: { title: Notes, version: '1' }
paths:
  /notes:
    post:
      operationId: add_note
      summary: Keep a note.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              properties:
                text: { type: string, maxLength: 20 }
";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let document_url = format!("http://{}/openapi.yaml", listener.local_addr()?);
    let add_note = async |Json(note): Json<Value>| Json(json!({ "kept": note["text"] }));
    let api = Router::new()
        .route("/openapi.yaml", get(DOCUMENT))
        .route("/notes", post(add_note));
    tokio::spawn(axum::serve(listener, api).into_future());

    let toolkit = Toolkit::builder()
        .openapi(OpenApi::new("notes", document_url))
        .build()
        .await?;
    for tool in toolkit.tools() {
        println!("{}: {}", tool.spec().name(), tool.spec().description());
    }
    for text in ["Buy tea.", "This one is longer than the document allows."] {
        let arguments = json!({ "text": text });
        let outcome = toolkit.execute("notes_add_note", arguments).await;
        println!("{}", outcome.text());
    }
    Ok(())
}
