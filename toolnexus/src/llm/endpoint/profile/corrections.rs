//! Corrects a profile from a provider's refusal.
//!
//! A host says little about a model: the same provider takes a temperature for one model and
//! refuses it for the next, and a proxy may stand for any provider. A list of models would be out
//! of date with each release of one. But a provider's refusal names what it does not accept.

use serde_json::{Map, Value};

use super::{CallIds, Profile, Reasoning, StructuredOutput, Style, Temperature};

/// A change to a profile, and the refusal that calls for it.
struct Correction {
    /// The request must have had one of these members.
    members: &'static [&'static str],
    /// The refusal, in lower case, must contain one of these.
    phrases: &'static [&'static str],
    /// What the log says of the change.
    summary: &'static str,
    apply: fn(&mut Profile),
}

/// This change holds for one request, since the provider may well accept the next schema.
const WITHOUT_SCHEMA: &str = "it is not asked for structured output";

/// They are tried in this order, and each at most once for a request.
const CORRECTIONS: [Correction; 13] = [
    Correction {
        members: &["max_tokens"],
        phrases: &["max_completion_tokens"],
        summary: "its limit on output is sent as `max_completion_tokens`",
        apply: |profile| profile.max_completion_tokens = true,
    },
    Correction {
        members: &["max_completion_tokens"],
        phrases: &["max_completion_tokens"],
        summary: "its limit on output is sent as `max_tokens`",
        apply: |profile| profile.max_completion_tokens = false,
    },
    Correction {
        members: &["stream_options"],
        phrases: &["stream_options"],
        summary: "it is sent no `stream_options`",
        apply: |profile| profile.stream_options = false,
    },
    Correction {
        members: &["messages"],
        phrases: &["role 'user' after role 'tool'"],
        summary: "it is sent no user's message directly after a tool's",
        apply: |profile| profile.user_after_tool = false,
    },
    Correction {
        members: &["messages"],
        phrases: &["with a length of 9"],
        summary: "it is sent call ids of nine characters",
        apply: |profile| profile.call_ids = CallIds::Nine,
    },
    Correction {
        members: &["temperature"],
        phrases: &["temperature"],
        summary: "it is sent no temperature",
        apply: |profile| profile.temperature = Temperature::Never,
    },
    Correction {
        members: &["tool_choice"],
        phrases: &["tool_choice", "tool choice", "forced tool"],
        summary: "it is not forced to call a tool",
        apply: |profile| profile.forced_tool_choice = false,
    },
    Correction {
        members: &["include"],
        phrases: &["encrypted", "include"],
        summary: "it is not asked for encrypted reasoning",
        apply: |profile| profile.encrypted_reasoning = false,
    },
    Correction {
        members: &["reasoning"],
        phrases: &["reasoning.summary", "reasoning summaries"],
        summary: "it is not asked for summaries of its reasoning",
        apply: |profile| profile.reasoning_summaries = false,
    },
    Correction {
        members: &["thinking"],
        phrases: &["adaptive", "effort"],
        summary: "its reasoning effort is sent as a number of tokens",
        apply: |profile| profile.reasoning = Reasoning::Budget,
    },
    Correction {
        members: &["reasoning_effort", "reasoning", "thinking"],
        phrases: &["effort", "support thinking", "thinking.type"],
        summary: "it is sent no reasoning effort",
        apply: |profile| profile.reasoning = Reasoning::Never,
    },
    Correction {
        members: &["messages"],
        phrases: &["reasoning_content", "reasoning_details", "'reasoning'"],
        summary: "it is not sent earlier reasoning",
        apply: |profile| profile.reasoning_members.clear(),
    },
    // A schema can be refused in too many ways to list. The prompt asks for it too.
    Correction {
        members: &["response_format", "text", "output_config"],
        phrases: &[""],
        summary: WITHOUT_SCHEMA,
        apply: |profile| profile.structured_output = StructuredOutput::Never,
    },
];

/// Whether a refusal of chat completions says that the model needs the Responses API.
pub(in crate::llm::endpoint) fn wants_responses(refusal: &str) -> bool {
    let refusal = refusal.to_lowercase();
    refusal.contains("v1/responses") || refusal.contains("responses api")
}

/// The corrections that have been tried for one request.
#[derive(Default)]
pub(in crate::llm::endpoint) struct Corrections {
    tried: Vec<&'static str>,
}

impl Corrections {
    /// Returns `profile` with the first change that `refusal` calls for, if there is one.
    /// `changes_request` says whether a profile gives another request than the one that had these
    /// `members`.
    pub(in crate::llm::endpoint) fn next(
        &mut self,
        profile: &Profile,
        members: &Map<String, Value>,
        refusal: &str,
        changes_request: impl Fn(&Profile) -> bool,
    ) -> Option<Profile> {
        let refusal = refusal.to_lowercase();
        for correction in &CORRECTIONS {
            let applies = correction
                .members
                .iter()
                .any(|name| members.contains_key(*name))
                && correction.phrases.iter().any(|text| refusal.contains(text))
                && !self.tried.contains(&correction.summary);
            if !applies {
                continue;
            }
            let mut corrected = profile.clone();
            (correction.apply)(&mut corrected);
            if changes_request(&corrected) {
                self.tried.push(correction.summary);
                return Some(corrected);
            }
        }
        None
    }

    /// Returns `profile` with Responses as its style.
    pub(in crate::llm::endpoint) fn use_responses(&mut self, profile: &Profile) -> Profile {
        self.tried.push("it is asked in the style `responses`");
        Profile {
            style: Style::Responses,
            ..profile.clone()
        }
    }

    /// Describes the changes that hold for later requests too, or returns `None` if there are none.
    pub(in crate::llm::endpoint) fn lasting(mut self) -> Option<String> {
        self.tried.retain(|summary| *summary != WITHOUT_SCHEMA);
        (!self.tried.is_empty()).then(|| self.tried.join(", and "))
    }
}
