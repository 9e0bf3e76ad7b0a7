//! JSON-RPC batches, which only the revision 2025-03-26 has.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::value::RawValue;

use super::client::Client;
use super::request::Request;
use super::service::Service;
use crate::support::jsonrpc::{self, Malformed, Message, PARSE_ERROR, RpcError};
use crate::support::memory::{self, BASE_BYTES, Queued};
use crate::tasks::runtime::Refusal;

const MAX_MESSAGES: usize = 100;

pub(super) fn is_batch(body: &[u8]) -> bool {
    body.trim_ascii_start().starts_with(b"[")
}

impl Service {
    /// Handles the messages of a batch concurrently. Returns the JSON array of responses, or `None`
    /// if no message needs one.
    pub(super) async fn respond_to_batch(
        self: &Arc<Self>,
        body: &[u8],
        client: &Client,
    ) -> Result<Option<String>, RpcError> {
        let max_depth = self.toolkit.settings().limits.json_depth;
        jsonrpc::check_depth(body, max_depth)?;
        let messages: Vec<&RawValue> = serde_json::from_slice(body)
            .map_err(|error| RpcError::new(PARSE_ERROR, format!("invalid JSON: {error}")))?;
        if !(1..=MAX_MESSAGES).contains(&messages.len()) {
            return Err(RpcError::invalid_request(format!(
                "a batch has 1 to {MAX_MESSAGES} messages"
            )));
        }

        memory::hold_more(messages.len() * BASE_BYTES).map_err(Refusal::from)?;

        // Each message has a scope of its own, so that the responses add up.
        let handling = messages.into_iter().map(|message| {
            let handling = async {
                let response = self
                    .handle_batch_message(message, client, max_depth)
                    .await?;
                Some(Queued::new(response, memory::take()))
            };
            let caller = client.caller.account_name();
            self.toolkit.memory().scope(caller, handling)
        });
        let held: Vec<_> = join_all(handling).await.into_iter().flatten().collect();
        let responses: Vec<_> = held.iter().map(|response| &*response.item).collect();
        if responses.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!("[{}]", responses.join(","))))
    }

    /// Handles one message of a batch, and returns its response if it needs one.
    async fn handle_batch_message(
        self: &Arc<Self>,
        message: &RawValue,
        client: &Client,
        max_depth: usize,
    ) -> Option<String> {
        match Message::parse(message.get().as_bytes(), max_depth) {
            Ok(Message::Request(request)) => {
                let id = request.id.clone();
                let response = self.respond_within_batch(request, client).await;
                Some(response.unwrap_or_else(|error| jsonrpc::failure(&id, &error)))
            }
            Ok(message) => {
                if let Some(session) = &client.session {
                    session.receive(&message);
                }
                None
            }
            Err(Malformed { id, error }) => Some(jsonrpc::failure(&id, &error)),
        }
    }

    async fn respond_within_batch(
        self: &Arc<Self>,
        request: jsonrpc::Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        // Each request counts against the rate limit, so that a batch is no way around it.
        self.admission
            .charge(&client.caller)
            .map_err(Refusal::Busy)?;

        let request = Request::from_untyped(request)?;
        if request.is_modern || request.opens_session() {
            return Err(RpcError::invalid_request(
                "this request cannot be part of a batch",
            ));
        }
        self.respond(request, client).await
    }
}
