//! Who may see and do what through the console's routes.

mod admission;
mod sources;
mod tasks;

use reqwest::RequestBuilder;
use toolnexus::{Server, Value, json};

use crate::support::{http, reply};

/// Builds a request as the console's own page does, but without a token.
fn request(url: &str, operation: &str, body: &Value) -> RequestBuilder {
    http()
        .post(format!("{url}/console/api/{operation}"))
        .header("x-toolnexus-console", "1")
        .json(body)
}

/// The console of one server, as one caller uses it.
struct Console {
    url: String,
    token: String,
}

impl Console {
    /// Signs in as `caller`, who is `ann` or `bob`.
    fn of(server: &Server, caller: &str) -> Self {
        Self {
            url: server.url().to_owned(),
            token: format!("{caller}-token"),
        }
    }

    async fn send(&self, operation: &str, body: &Value) -> (u16, Value) {
        reply(request(&self.url, operation, body).bearer_auth(&self.token)).await
    }

    /// Runs an operation, and returns the HTTP status.
    async fn status(&self, operation: &str, body: &Value) -> u16 {
        let (status, _) = self.send(operation, body).await;
        status
    }

    /// Runs an operation that must succeed, and returns the response's body.
    async fn get_with(&self, operation: &str, body: &Value) -> Value {
        let (status, response) = self.send(operation, body).await;
        assert_eq!(status, 200, "{operation}: {response}");
        response
    }

    /// Runs an operation that takes no parameters and must succeed, and returns the body.
    async fn get(&self, operation: &str) -> Value {
        self.get_with(operation, &json!({})).await
    }
}
