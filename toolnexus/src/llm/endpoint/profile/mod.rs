//! A provider's habits: what it accepts in a request, beyond what its API style defines.

mod corrections;
mod table;

pub(super) use corrections::{Corrections, wants_responses};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
pub(super) use table::key_variables;

use super::Style;
use crate::llm::{File, Image};
use crate::support::names::to_strings;

/// What one provider accepts in a request.
///
/// An [`Endpoint`](super::Endpoint) takes the profile of its URL's host, or the default for a host
/// that it does not know. Choose another for a provider behind a proxy, or change a field for a
/// server with habits of its own:
///
/// ```
/// use toolnexus::llm::{Endpoint, Profile};
///
/// let mut profile = Profile::named("mistral").unwrap();
/// profile.documents = false;
/// let endpoint = Endpoint::at("https://llm.example/v1", "mistral-small").profile(profile);
/// ```
///
/// Models of one provider differ too. If a provider refuses a request because of something that a
/// field here decides, the endpoint changes that field and sends the request again. If that
/// succeeds, it logs a warning and keeps the change until the process ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Profile {
    /// The style of an endpoint that has not been given one.
    pub style: Style,
    /// When a temperature is sent.
    pub temperature: Temperature,
    /// How the reasoning effort is sent.
    pub reasoning: Reasoning,
    /// Whether a request may force the model to call a tool.
    pub forced_tool_choice: bool,
    /// When the provider is asked to enforce the schema of a typed answer.
    pub structured_output: StructuredOutput,
    /// Whether the model is sent PDFs.
    pub documents: bool,
    /// Whether reasoning is valid only after exactly the tools and the messages that preceded it.
    /// By default that is so in the style `anthropic` alone.
    pub binds_reasoning: Option<bool>,

    /// In chat completions, whether the limit on output is called `max_completion_tokens`, and not
    /// `max_tokens`.
    pub max_completion_tokens: bool,
    /// In chat completions, whether a stream is asked for its usage with `stream_options`.
    pub stream_options: bool,
    /// In chat completions, whether a user's message may directly follow a tool's.
    pub user_after_tool: bool,
    /// In chat completions, which ids a call may have.
    pub call_ids: CallIds,
    /// In chat completions, the part that carries a PDF.
    pub pdf_part: PdfPart,
    /// In chat completions, the formats of sound that the model is sent, such as `wav` and `mp3`.
    pub audio_formats: Vec<String>,
    /// In chat completions, whether `input_audio` is the base64 itself, and not an object.
    pub bare_audio: bool,
    /// In chat completions, the members in which reasoning is sent back. `thinking` stands for the
    /// parts of that type in a message's content.
    pub reasoning_members: Vec<String>,
    /// In chat completions, the members that a reply with calls must have. They are added to the
    /// replies of other providers.
    pub reply_defaults: Map<String, Value>,
    /// In chat completions, the members that the first call of a reply must have.
    pub call_defaults: Map<String, Value>,

    /// In Responses, whether the reasoning is asked for in encrypted form, to be sent back.
    pub encrypted_reasoning: bool,
    /// In Responses, whether a stream with a reasoning effort asks for summaries of the reasoning.
    pub reasoning_summaries: bool,
}

/// When a provider takes a temperature.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Temperature {
    /// In every request.
    Always,
    /// Unless the request asks for reasoning.
    WithoutReasoning,
    /// In no request.
    Never,
}

/// How a provider is told how much to reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Reasoning {
    /// By the name of the effort.
    Effort,
    /// By a number of tokens in the style `anthropic`, as older Claude models need it.
    Budget,
    /// Not at all.
    Never,
}

/// When a provider can enforce the schema of an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StructuredOutput {
    /// In every request.
    Always,
    /// Only in a request that has no tools. With a schema, the model would never call one.
    WithoutTools,
    /// In no request.
    Never,
}

/// The ids that a provider takes for a call. Any other id is replaced with a hash of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum CallIds {
    /// Any id.
    Any,
    /// Up to 40 characters.
    Short,
    /// Exactly nine letters and digits.
    Nine,
}

/// The part of a chat message that carries a PDF.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum PdfPart {
    /// A part of the type `file`.
    File,
    /// A part of the type `document_url`.
    DocumentUrl,
    /// A part of the type `image_url`.
    ImageUrl,
    /// None, although the provider may take PDFs in another style.
    Unsupported,
}

/// The members of a chat message in which servers send their reasoning, and expect it back.
pub(super) const REASONING_MEMBERS: [&str; 5] = [
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "extra_content",
    "thinking",
];

/// The profile of a host that is not known. It sends what most servers accept.
impl Default for Profile {
    fn default() -> Self {
        Self {
            style: Style::OpenAi,
            temperature: Temperature::WithoutReasoning,
            reasoning: Reasoning::Effort,
            forced_tool_choice: true,
            structured_output: StructuredOutput::WithoutTools,
            documents: true,
            binds_reasoning: None,
            max_completion_tokens: false,
            stream_options: true,
            user_after_tool: true,
            call_ids: CallIds::Any,
            pdf_part: PdfPart::File,
            audio_formats: to_strings(["wav", "mp3"]),
            bare_audio: false,
            reasoning_members: to_strings(REASONING_MEMBERS),
            reply_defaults: Map::new(),
            call_defaults: Map::new(),
            encrypted_reasoning: true,
            reasoning_summaries: true,
        }
    }
}

impl Profile {
    /// Whether a request in `style` can carry a file of this media type.
    pub(super) fn accepts(&self, style: Style, media_type: &str) -> bool {
        let is_chat = style == Style::OpenAi;
        if media_type == File::PDF {
            return self.documents && !(is_chat && self.pdf_part == PdfPart::Unsupported);
        }
        Image::is_supported_media_type(media_type)
            || (is_chat && self.audio_format(media_type).is_some())
    }

    /// The name of the format of a sound, if the provider takes it.
    pub(super) fn audio_format(&self, media_type: &str) -> Option<&'static str> {
        let (_, format) = File::AUDIO_FORMATS
            .into_iter()
            .find(|(known, _)| *known == media_type)?;
        let is_taken = self.audio_formats.iter().any(|taken| taken == format);
        is_taken.then_some(format)
    }

    pub(super) fn takes_reasoning_in(&self, member: &str) -> bool {
        self.reasoning_members.iter().any(|taken| taken == member)
    }
}
