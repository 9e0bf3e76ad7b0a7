//! Records the exchanges with a real provider, and replays them with no network.
//!
//! It works below the codecs, on the HTTP bodies. A replay therefore tests all that a live run
//! does but the provider, and notices any change in what would be sent.

mod difference;
mod format;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use format::{Exchange, Recording, Reply};
use reqwest::Response;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::llm::{Endpoint, Interceptor, ModelError, Outgoing};
use crate::support::files::decode;
use crate::support::json::{from_json, to_json};

/// A file of exchanges with model providers, which a test records once and replays from then on.
///
/// The file is JSON. It has the body of each request and of each response, with the secrets that
/// the endpoint knows replaced by `***`. It has no URL, and no header of a request. A replay needs
/// no key. Clones share the recording.
///
/// ```no_run
/// use toolnexus::llm::Endpoint;
/// use toolnexus::testing::Cassette;
/// use toolnexus::{Client, Toolkit};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let path = "tests/cassettes/greeting.json";
/// let cassette = match std::env::var_os("RECORD") {
///     Some(_) => Cassette::record(path),
///     None => Cassette::replay(path)?,
/// };
/// let endpoint = Endpoint::at("https://api.openai.com/v1", "gpt-5");
/// let client = Client::with_provider(cassette.wrap(endpoint));
///
/// let result = client.run("Say hello.", &Toolkit::default()).await?;
/// assert!(result.text.contains("ello"));
/// assert_eq!(cassette.unplayed().await, 0);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Cassette(Arc<Tape>);

struct Tape {
    path: PathBuf,
    mode: Mode,
}

enum Mode {
    Record {
        recording: Mutex<Recording>,
        has_earlier_file: bool,
    },
    /// The exchanges that no request has taken yet, each with its number in the file.
    Replay(Mutex<Vec<(usize, Exchange)>>),
}

impl Cassette {
    /// Creates a cassette that sends each request to its provider, and writes the exchanges to
    /// `path`. An earlier file is replaced once a request has succeeded, so a provider that is down
    /// or a wrong key does not cost you the recording. To record failures alone, delete the file.
    ///
    /// A streamed reply is passed on only once it is complete.
    pub fn record(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let mode = Mode::Record {
            recording: Mutex::default(),
            has_earlier_file: path.exists(),
        };
        Self(Arc::new(Tape { path, mode }))
    }

    /// Creates a cassette that answers each request from the file at `path`, and sends nothing.
    ///
    /// Each exchange answers one equal request, in any order. A request that has no such exchange
    /// fails with the difference between it and the closest one, which is also printed to stderr.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or is not a recording.
    pub fn replay(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = path.into();
        let failed = |kind, cause: &dyn std::fmt::Display| {
            io::Error::new(kind, format!("the cassette {}: {cause}", path.display()))
        };
        let json = std::fs::read(&path).map_err(|error| failed(error.kind(), &error))?;
        let recording: Recording = decode(json)
            .and_then(|json| from_json(json.text.as_bytes()))
            .map_err(|cause| failed(io::ErrorKind::InvalidData, &cause))?;

        let numbered = (1..).zip(recording.exchanges).collect();
        Ok(Self(Arc::new(Tape {
            path,
            mode: Mode::Replay(Mutex::new(numbered)),
        })))
    }

    /// Returns `endpoint` with its exchanges recorded or replayed. Several endpoints, such as a
    /// model and its fallback, can share one cassette.
    pub fn wrap(&self, mut endpoint: Endpoint) -> Endpoint {
        endpoint.interceptor = Some(self.0.clone());
        endpoint
    }

    /// The number of recorded exchanges that no request has taken. It is 0 while recording.
    pub async fn unplayed(&self) -> usize {
        match &self.0.mode {
            Mode::Record { .. } => 0,
            Mode::Replay(left) => left.lock().await.len(),
        }
    }
}

#[async_trait]
impl Interceptor for Tape {
    async fn send(&self, request: Outgoing<'_>) -> Result<Response, ModelError> {
        match &self.mode {
            Mode::Record {
                recording,
                has_earlier_file,
            } => self.record(recording, *has_earlier_file, request).await,
            Mode::Replay(left) => {
                let body = format::redacted(&request.json, &request.endpoint.vars);
                let mut left = left.lock().await;
                let is_equal =
                    |(_, it): &(_, Exchange)| it.style == request.style && it.request == body;
                match left.iter().position(is_equal) {
                    Some(position) => left.remove(position).1.response.into_response(),
                    None => {
                        let error = self.mismatch(&left, &request, &body);
                        // An agent keeps an endpoint's error from its caller, and a test has no
                        // log. What is printed here is shown if the test fails.
                        eprintln!("{error}");
                        Err(error)
                    }
                }
            }
        }
    }
}

impl Tape {
    async fn record(
        &self,
        recording: &Mutex<Recording>,
        has_earlier_file: bool,
        request: Outgoing<'_>,
    ) -> Result<Response, ModelError> {
        let Outgoing {
            endpoint, style, ..
        } = request;
        let json = request.json.clone();
        let response = match request.send().await {
            Ok(response) => Reply::read(response, endpoint).await?,
            Err(error) if error.is_transient() => Reply::Failed {
                error: endpoint.vars.redact(&error.to_string()),
            },
            // A mistake in the settings is no exchange.
            Err(error) => return Err(error),
        };

        // The key is known as a secret only once it has been sent.
        let mut recording = recording.lock().await;
        recording.exchanges.push(Exchange {
            style,
            request: format::redacted(&json, &endpoint.vars),
            response: response.clone(),
        });
        if has_earlier_file && !recording.has_a_success() {
            // An agent keeps the cause from its caller, and a test has no log.
            eprintln!(
                "the cassette {} stays as it is, since the model gave {}",
                self.path.display(),
                to_json(&response)
            );
            return response.into_response();
        }
        self.write(&recording).await.map_err(|error| {
            ModelError::new(format!("the cassette {}: {error}", self.path.display()))
        })?;
        response.into_response()
    }

    async fn write(&self, recording: &Recording) -> io::Result<()> {
        if let Some(folder) = self.path.parent() {
            tokio::fs::create_dir_all(folder).await?;
        }
        let json = serde_json::to_string_pretty(recording)? + "\n";
        tokio::fs::write(&self.path, json).await
    }

    /// The error for a request that is equal to none of the exchanges that are `left`.
    fn mismatch(
        &self,
        left: &[(usize, Exchange)],
        sent: &Outgoing<'_>,
        body: &Value,
    ) -> ModelError {
        let path = self.path.display();
        let with_differences = left.iter().map(|(number, exchange)| {
            let mut lines = difference::between(&exchange.request, body);
            if exchange.style != sent.style {
                let line = format!(
                    "the style: recorded {:?}, sent {:?}",
                    exchange.style, sent.style
                );
                lines.insert(0, line);
            }
            (number, lines)
        });
        let Some((number, lines)) = with_differences.min_by_key(|(_, lines)| lines.len()) else {
            return ModelError::new(format!("the cassette {path} has no exchange left"));
        };
        ModelError::new(format!(
            "the request differs from request {number} of the cassette {path}:\n{}",
            difference::summary(&lines)
        ))
    }
}

impl std::fmt::Debug for Cassette {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Cassette").field(&self.0.path).finish()
    }
}
