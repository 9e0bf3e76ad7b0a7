//! JSON-RPC batches, which only the revision 2025-03-26 has.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::value::RawValue;

use super::client::Client;
use super::request::Request;
use super::service::Service;
use crate::support::jsonrpc::{self, Malformed, Message, PARSE_ERROR, RpcError};

const MAX_MESSAGES: usize = 100;

pub(super) fn is_batch(body: &[u8]) -> bool {
    body.trim_ascii_start().starts_with(b"[")
}

impl Service {
    /// The array of responses, unless the batch holds no request.
    pub(super) async fn respond_to_batch(
        self: &Arc<Self>,
        body: &[u8],
        client: &Client,
    ) -> Result<Option<String>, RpcError> {
        let depth = self.toolkit.settings().limits.json_depth;
        jsonrpc::check_depth(body, depth)?;
        let messages: Vec<&RawValue> = serde_json::from_slice(body)
            .map_err(|error| RpcError::new(PARSE_ERROR, format!("invalid JSON: {error}")))?;
        if !(1..=MAX_MESSAGES).contains(&messages.len()) {
            return Err(RpcError::invalid_request(format!(
                "a batch has 1 to {MAX_MESSAGES} messages"
            )));
        }
        let responses = join_all(messages.into_iter().map(async |message| {
            match Message::parse(message.get().as_bytes(), depth) {
                Ok(Message::Request(request)) => {
                    let id = request.id.clone();
                    Some(
                        self.respond_within_batch(request, client)
                            .await
                            .unwrap_or_else(|error| jsonrpc::failure(&id, &error)),
                    )
                }
                Ok(other) => {
                    client
                        .session
                        .iter()
                        .for_each(|session| session.hear(&other));
                    None
                }
                Err(Malformed { id, error }) => Some(jsonrpc::failure(&id, &error)),
            }
        }));
        let responses: Vec<_> = responses.await.into_iter().flatten().collect();
        Ok((!responses.is_empty()).then(|| format!("[{}]", responses.join(","))))
    }

    async fn respond_within_batch(
        self: &Arc<Self>,
        request: jsonrpc::Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        self.admission
            .rates
            .charge(&client.caller)
            .map_err(crate::tasks::runtime::Refusal::Busy)?;
        match Request::read(request, None)? {
            request if request.modern || request.opens_session() => Err(RpcError::invalid_request(
                "this request cannot be part of a batch",
            )),
            request => self.respond(request, client).await,
        }
    }
}
