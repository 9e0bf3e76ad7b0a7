//! Sends one request to an endpoint, and reads the reply.

use std::pin::pin;

use async_trait::async_trait;
use futures_util::StreamExt as _;
use tokio::time::timeout;

use super::codec::{self, Assembler, Body};
use super::{Endpoint, Style, anthropic, failure, openai, responses};
use crate::llm::{Completion, ModelError, ModelRequest, Part, Provider, TextSink};
use crate::support::net::client::{self, Refusal};

impl Endpoint {
    async fn patiently<T>(&self, step: impl Future<Output = T>) -> Result<T, ModelError> {
        let silent =
            |_| ModelError::transient(format!("it sent nothing for {:?}", self.idle_timeout), None);
        timeout(self.idle_timeout, step).await.map_err(silent)
    }

    async fn exchange<A: Assembler>(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let declarations = request.declarations(A::DIALECT);
        let body = Body {
            members: A::request(request, &declarations, &self.options, text.is_wanted()),
            tools: codec::declared::<A>(&declarations, &self.options),
        };
        let sending = self.send(body).map_err(ModelError::new)?;
        let response = self
            .patiently(sending)
            .await?
            .map_err(|error| ModelError::transient(client::describe(error), None))?;
        if !response.status().is_success() {
            let (status, wait, refusal) = (
                response.status(),
                failure::retry_after(response.headers()),
                Refusal::of(&response),
            );
            let body = self
                .patiently(Box::pin(client::read_body(response, 1024 * 1024)))
                .await?
                .unwrap_or_default();
            return Err(failure::refused(
                status,
                wait,
                refusal.with_body(&failure::gist(body), &self.vars),
            ));
        }
        let mut reply = A::default();
        // A server may ignore the wish for a stream, or stream unasked.
        if client::is_event_stream(&response) {
            Box::pin(self.read_stream(response, &mut reply, text)).await?;
        } else {
            let body = self
                .patiently(pin!(client::read_body(response, self.message_bytes)))
                .await??;
            reply.whole(failure::checked(&body, None, &self.vars)?)?;
        }
        let mut completion = reply.finish()?;
        for part in &mut completion.message.parts {
            if let Part::Call(call) = part {
                codec::restore(call, &declarations);
            }
        }
        Ok(completion)
    }

    async fn read_stream(
        &self,
        response: reqwest::Response,
        reply: &mut impl Assembler,
        text: &mut TextSink,
    ) -> Result<(), ModelError> {
        let (mut events, mut room) = (
            client::read_events(response, self.message_bytes),
            self.message_bytes,
        );
        while let Some(event) = self.patiently(events.next()).await? {
            let event = match event {
                // Only the usage can follow a finish reason, and the answer is worth more.
                Err(_) if reply.has_ended() => break,
                event => event?,
            };
            if event.data.trim() == "[DONE]" {
                return reply.has_begun().then_some(()).ok_or_else(failure::empty);
            }
            room = room
                .checked_sub(event.data.len())
                .ok_or(client::ReadError::TooLarge(self.message_bytes))?;
            text.send(&reply.event(failure::checked(
                event.data.as_bytes(),
                event.name.as_deref(),
                &self.vars,
            )?))
            .await;
            if reply.is_closed() {
                break;
            }
        }
        reply.has_ended().then_some(()).ok_or_else(|| {
            ModelError::transient("its stream stopped before the reply was complete", None)
        })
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
            error.message = self.vars.redact(&format!(
                "the model `{}` failed: {}",
                self.options.model, error.message
            ));
            error
        })
    }
}
