//! Sends one request to an endpoint, and reads the reply.

use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::StreamExt as _;
use reqwest::Response;
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::anthropic::MessagesAssembler;
use super::codec::{self, Assembler, Body};
use super::draft::Draft;
use super::openai::ChatAssembler;
use super::profile::{Corrections, wants_responses};
use super::responses::ResponsesAssembler;
use super::{Endpoint, Profile, Style, failure};
use crate::llm::attachments::other_files;
use crate::llm::{Completion, ModelError, ModelErrorKind, ModelRequest, Part, Provider, TextSink};
use crate::support::memory;
use crate::support::net::client::{self, ReadError};
use crate::toolkit::Declarations;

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

    /// Sends the request, and sends it again as long as a refusal shows how to correct the profile.
    async fn exchange_correcting(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        self.with_idle_timeout(self.refresh_files()).await?;
        let mut profile = self.current_profile();
        let structured_output = profile.structured_output;
        let mut corrections = Corrections::default();
        let completion = loop {
            let style = self.style_with(&profile);
            let exchanged = match style {
                Style::OpenAi => {
                    self.exchange::<ChatAssembler>(request, &profile, text)
                        .await
                }
                Style::Anthropic => {
                    self.exchange::<MessagesAssembler>(request, &profile, text)
                        .await
                }
                Style::Responses => {
                    self.exchange::<ResponsesAssembler>(request, &profile, text)
                        .await
                }
            };
            let mut error = match exchanged {
                Ok(completion) => break completion,
                Err(error) => error,
            };
            if error.kind != ModelErrorKind::InvalidRequest || text.sent_bytes() > 0 {
                return Err(error);
            }

            let corrected = if style != Style::OpenAi || !wants_responses(&error.message) {
                let write = |profile: &Profile| self.members(request, profile, text.is_wanted());
                let sent = write(&profile);
                let changes_request = |other: &Profile| write(other) != sent;
                corrections.next(&profile, &sent, &error.message, changes_request)
            } else if self.style.is_none() {
                Some(corrections.use_responses(&profile))
            } else {
                error.message += "; set the style to `responses`, or set none";
                None
            };
            profile = Arc::new(corrected.ok_or(error)?);
        };

        // Only a success proves a correction right. A refusal may merely have quoted the prompt.
        if let Some(summary) = corrections.lasting() {
            let model = &self.options.model;
            tracing::warn!("the model `{model}` has refused a request, so from now on {summary}");
            Arc::make_mut(&mut profile).structured_output = structured_output;
            *self.profile.lock() = Some(profile);
        }
        Ok(completion)
    }

    /// The members of the request under `profile`, but for its tools.
    fn members(
        &self,
        request: &ModelRequest,
        profile: &Profile,
        is_streamed: bool,
    ) -> Map<String, Value> {
        let write = match self.style_with(profile) {
            Style::OpenAi => Self::write_members::<ChatAssembler>,
            Style::Anthropic => Self::write_members::<MessagesAssembler>,
            Style::Responses => Self::write_members::<ResponsesAssembler>,
        };
        write(self, request, profile, is_streamed)
    }

    fn write_members<A: Assembler>(
        &self,
        request: &ModelRequest,
        profile: &Profile,
        is_streamed: bool,
    ) -> Map<String, Value> {
        let mut members = A::request_body(&Draft {
            request,
            tools: &request.declarations(A::DIALECT),
            options: &self.options,
            profile,
            is_streamed,
        });
        members.extend(self.fields.clone());
        members.retain(|_, value| !value.is_null());
        members
    }

    /// Sends the request once in the style of `A`, and assembles the reply.
    async fn exchange<A: Assembler>(
        &self,
        request: &ModelRequest,
        profile: &Profile,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        // The loop has checked this, but perhaps before the endpoint went on in another style.
        let style = self.style_with(profile);
        let mut files = other_files(&request.messages);
        if let Some(file) = files.find(|file| !profile.accepts(style, file.media_type())) {
            let message = format!("it cannot read {file}");
            return Err(ModelError::new(message).with_kind(ModelErrorKind::UnsupportedFile));
        }
        drop(files);

        let declarations = request.declarations(A::DIALECT);
        let tools = codec::tools_json::<A>(&declarations, &self.options);
        let body = Body {
            members: self.write_members::<A>(request, profile, text.is_wanted()),
            tools: tools.filter(|_| !self.fields.contains_key("tools")),
        };
        let response = self
            .with_idle_timeout(pin!(self.send(style, body)))
            .await??;

        let request_id = failure::request_id(response.headers());
        let reading = self.read_reply::<A>(response, &declarations, text);
        reading.await.map_err(|mut error| {
            if let Some(id) = request_id {
                failure::add_request_id(&mut error.message, &id);
            }
            error
        })
    }

    async fn read_reply<A: Assembler>(
        &self,
        response: Response,
        declarations: &Declarations,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        if !response.status().is_success() {
            return Err(Box::pin(self.read_error(response)).await);
        }

        let mut reply = A::default();
        // A server may ignore the request for a stream, or may stream without being asked.
        let read = if client::is_event_stream(&response) {
            Box::pin(self.read_stream(response, &mut reply, text)).await
        } else {
            self.read_whole(response, &mut reply, text).await
        };
        read.map_err(|error| match reply.usage() {
            usage if usage.total() > 0 => error.with_usage(usage),
            _ => error,
        })?;

        let mut completion = reply.finish()?;
        for part in &mut completion.message.parts {
            if let Part::Call(call) = part {
                codec::restore(call, declarations);
            }
        }
        Ok(completion)
    }

    /// Turns a response with an error status into an error.
    async fn read_error(&self, response: Response) -> ModelError {
        let head = failure::Head::of(&response);
        let reading = pin!(client::read_body(response, MAX_ERROR_BYTES));
        match self.with_idle_timeout(reading).await {
            Ok(body) => head.with_body(&body.unwrap_or_default(), &self.vars),
            Err(timed_out) => timed_out,
        }
    }

    /// Feeds a response that is no stream to `reply`, and passes its reasoning on to `text`.
    async fn read_whole(
        &self,
        response: Response,
        reply: &mut impl Assembler,
        text: &mut TextSink,
    ) -> Result<(), ModelError> {
        let body = self
            .with_idle_timeout(pin!(client::read_json(response, self.message_bytes)))
            .await??;
        let json = failure::parse_reply(&body, None, reply, &self.vars)?;
        text.send_reasoning(&reply.add_whole(json)?).await;
        Ok(())
    }

    /// Feeds the events of a stream to `reply`, and passes their text on to `text`.
    async fn read_stream(
        &self,
        response: Response,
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
            let name = event.name.as_deref();
            let json = failure::parse_reply(event.data.as_bytes(), name, reply, &self.vars)?;
            let delta = reply.add_event(json);
            text.send_reasoning(&delta.reasoning).await;
            text.send(&delta.text).await;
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
        if self.style_with(&self.current_profile()) == Style::Anthropic {
            "anthropic"
        } else {
            "openai"
        }
    }

    fn model(&self) -> &str {
        &self.options.model
    }

    fn accepts(&self, media_type: &str) -> bool {
        let profile = self.current_profile();
        profile.accepts(self.style_with(&profile), media_type)
    }

    fn binds_reasoning(&self) -> bool {
        let profile = self.current_profile();
        let by_style = self.style_with(&profile) == Style::Anthropic;
        profile.binds_reasoning.unwrap_or(by_style)
    }

    async fn complete(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let completed = self.exchange_correcting(request, text).await;
        completed.map_err(|error| failure::finished(error, &self.options.model, &self.vars))
    }
}
