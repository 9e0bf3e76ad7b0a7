//! Helpers that several files of this folder share.

use std::path::PathBuf;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse as _, Response};
use tempfile::TempDir;
use toolnexus::llm::ModelRequest;
use toolnexus::{Builtins, Outcome, Output, Toolkit, Value, json};

use crate::support::{spawn, with_timeout, write};

/// Starts a server that answers with the request it got, as `{ line, headers, body }`, and returns
/// its URL. The path `/status/N` answers with the status N, and `/slow` never answers.
pub(super) async fn spawn_echo_server() -> String {
    spawn(axum::Router::new().fallback(echo)).await
}

async fn echo(method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    if uri.path() == "/slow" {
        return std::future::pending().await;
    }
    let status = match uri.path().strip_prefix("/status/") {
        Some(status) => status.parse().unwrap(),
        None => StatusCode::OK,
    };
    let headers: Value = headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
        .collect();
    // Latin-1 has one character for each byte, so a test can see a body that is not text.
    let body = String::from_utf8(body.to_vec())
        .unwrap_or_else(|_| body.iter().copied().map(char::from).collect());
    let request = json!({ "line": format!("{method} {uri}"), "headers": headers, "body": body });
    (status, axum::Json(request)).into_response()
}

/// Returns the output of a call that must have succeeded.
pub(super) fn done(outcome: Outcome) -> Output {
    match outcome {
        Outcome::Done(output) => output,
        other => panic!("{other:?}"),
    }
}

/// Makes a call that must succeed, and returns the text of its output.
pub(super) async fn output_of(toolkit: &Toolkit, name: &str, arguments: Value) -> String {
    match with_timeout(toolkit.execute(name, arguments.clone())).await {
        Outcome::Done(output) => output.text(),
        other => panic!("{name} {arguments}: {other:?}"),
    }
}

/// Makes a call that must fail, and returns its error as `Kind: message`.
pub(super) async fn error_of(toolkit: &Toolkit, name: &str, arguments: Value) -> String {
    match with_timeout(toolkit.execute(name, arguments.clone())).await {
        Outcome::Failed(error) => format!("{:?}: {error}", error.kind()),
        other => panic!("{name} {arguments}: {other:?}"),
    }
}

/// Calls a tool that sends a request to the echo server, and returns that request.
pub(super) async fn request_of(toolkit: &Toolkit, name: &str, arguments: Value) -> Value {
    output_of(toolkit, name, arguments).await.parse().unwrap()
}

/// Returns the names of the tools that a request offers to the model.
pub(super) fn offered_tools(request: &ModelRequest) -> Vec<&str> {
    let tools = request.tools().iter();
    tools.map(|tool| tool.spec().name()).collect()
}

/// Returns the arguments of `apply_patch` for a patch with the given lines.
pub(super) fn patch(lines: &[&str]) -> Value {
    let body = lines.join("\n");
    json!({ "patchText": format!("*** Begin Patch\n{body}\n*** End Patch\n") })
}

/// The built-in tools, with a temporary folder as their root.
pub(super) struct Workspace {
    /// The parent of the root, which the tools must not reach.
    pub(super) parent: TempDir,
    pub(super) toolkit: Toolkit,
}

impl Workspace {
    /// Creates a workspace with `files`, each of which is a path and its text.
    pub(super) async fn new(files: &[(&str, &str)]) -> Self {
        let parent = tempfile::tempdir().unwrap();
        let root = parent.path().join("root");
        std::fs::create_dir(&root).unwrap();
        for (path, text) in files {
            write(&root, path, text);
        }
        let builder = Toolkit::builder().builtins(Builtins::new(root));
        let toolkit = builder.build().await.unwrap();
        Self { parent, toolkit }
    }

    /// Returns the full path of a file in the root.
    pub(super) fn path(&self, file: &str) -> PathBuf {
        self.parent.path().join("root").join(file)
    }

    /// Reads a file in the root straight from the disk.
    pub(super) fn text_on_disk(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    pub(super) async fn output_of(&self, tool: &str, arguments: Value) -> String {
        output_of(&self.toolkit, tool, arguments).await
    }

    pub(super) async fn error_of(&self, tool: &str, arguments: Value) -> String {
        error_of(&self.toolkit, tool, arguments).await
    }
}
