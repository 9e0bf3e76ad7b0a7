//! Sends one request to an endpoint, and reads the reply.

use std::pin::pin;

use async_trait::async_trait;
use futures_util::StreamExt as _;
use tokio::time::timeout;

use super::codec::{self, Assembler, Body};
use super::{Endpoint, Style, anthropic, failure, openai, responses};
use crate::llm::{Completion, ModelError, ModelRequest, Part, Provider, TextSink};
use crate::support::memory;
use crate::support::net::client::{self, ReadError, Refusal};

/// The size limit of the body of an error response.
const MAX_ERROR_BYTES: usize = 1024 * 1024;

impl Endpoint {
    /// Awaits one step of an exchange, and fails if that takes longer than the idle timeout.
    async fn with_idle_timeout<T>(&self, step: impl Future<Output = T>) -> Result<T, ModelError> {
        timeout(self.idle_timeout, step).await.map_err(|_| {
            let message = format!("it sent nothing for {:?}", self.idle_timeout);
            ModelError::transient(message, None)
        })
    }

    /// Sends the request in the style of `A`, and assembles the reply.
    async fn exchange<A: Assembler>(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        self.with_idle_timeout(self.refresh_files()).await?;
        let declarations = request.declarations(A::DIALECT);
        let body = Body {
            members: A::request_body(request, &declarations, &self.options, text.is_wanted()),
            tools: codec::tools_json::<A>(&declarations, &self.options),
        };

        let sending = self.send(body)?;
        let response = self
            .with_idle_timeout(sending)
            .await?
            .map_err(|error| ModelError::transient(client::describe(error), None))?;
        if !response.status().is_success() {
            return Err(Box::pin(self.read_error(response)).await);
        }

        let mut reply = A::default();
        // A server may ignore the request for a stream, or may stream without being asked.
        if client::is_event_stream(&response) {
            Box::pin(self.read_stream(response, &mut reply, text)).await?;
        } else {
            let body = self
                .with_idle_timeout(pin!(client::read_json(response, self.message_bytes)))
                .await??;
            reply.add_whole(failure::parse_reply(&body, None, &self.vars)?)?;
        }

        let mut completion = reply.finish()?;
        for part in &mut completion.message.parts {
            if let Part::Call(call) = part {
                codec::restore(call, &declarations);
            }
        }
        Ok(completion)
    }

    /// Turns a response with an error status into an error.
    async fn read_error(&self, response: reqwest::Response) -> ModelError {
        let status = response.status();
        let retry_after = failure::retry_after(response.headers());
        let refusal = Refusal::of(&response);
        let body = match self
            .with_idle_timeout(pin!(client::read_body(response, MAX_ERROR_BYTES)))
            .await
        {
            Ok(body) => body.unwrap_or_default(),
            Err(timed_out) => return timed_out,
        };
        let message = refusal.with_body(&failure::error_message(body), &self.vars);
        failure::refused(status, retry_after, message)
    }

    /// Feeds the events of a stream to `reply`, and passes their text on to `text`.
    async fn read_stream(
        &self,
        response: reqwest::Response,
        reply: &mut impl Assembler,
        text: &mut TextSink,
    ) -> Result<(), ModelError> {
        let mut events = client::read_events(response, self.message_bytes);
        let mut bytes_left = self.message_bytes;
        while let Some(event) = self.with_idle_timeout(events.next()).await? {
            let event = match event {
                // Only the usage can follow a finish reason. Losing that is better than losing the
                // reply.
                Err(_) if reply.has_ended() => break,
                event => event?,
            };
            if event.data.trim() == "[DONE]" {
                if !reply.has_begun() {
                    return Err(failure::empty_reply());
                }
                return Ok(());
            }

            bytes_left = bytes_left
                .checked_sub(event.data.len())
                .ok_or(ReadError::TooLarge(self.message_bytes))?;
            // The reply keeps the text of all its events, and may keep the values of this one.
            let tree = memory::measure(event.data.as_bytes())
                .map_err(ReadError::from)?
                .tree;
            let text_bytes = memory::for_text(self.message_bytes - bytes_left);
            memory::hold_result(text_bytes + tree)
                .await
                .map_err(ReadError::from)?;
            let json =
                failure::parse_reply(event.data.as_bytes(), event.name.as_deref(), &self.vars)?;
            text.send(&reply.add_event(json)).await;
            if reply.is_closed() {
                break;
            }
        }

        if !reply.has_ended() {
            let message = "its stream stopped before the reply was complete";
            return Err(ModelError::transient(message, None));
        }
        Ok(())
    }
}

#[async_trait]
impl Provider for Endpoint {
    fn name(&self) -> &str {
        if self.style == Style::Anthropic {
            "anthropic"
        } else {
            "openai"
        }
    }

    fn model(&self) -> &str {
        &self.options.model
    }

    async fn complete(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let completed = match self.style {
            Style::OpenAi => self.exchange::<openai::ChatAssembler>(request, text).await,
            Style::Anthropic => {
                self.exchange::<anthropic::MessagesAssembler>(request, text)
                    .await
            }
            Style::Responses => {
                self.exchange::<responses::ResponsesAssembler>(request, text)
                    .await
            }
        };
        completed.map_err(|mut error| {
            let model = &self.options.model;
            let message = format!("the model `{model}` failed: {}", error.message);
            error.message = self.vars.redact(&message);
            error
        })
    }
}
