//! The providers that are known by their hosts, and the habits of each.

use serde_json::{Map, json};
use url::Url;

use super::{CallIds, PdfPart, Profile, StructuredOutput, Style, Temperature};
use crate::support::names::{to_strings, wildcard_match};

struct Known {
    name: &'static str,
    /// Patterns for its host, with the port unless that is the scheme's usual one.
    hosts: &'static [&'static str],
    /// The variables that usually hold its key.
    key_variables: &'static [&'static str],
    profile: fn() -> Profile,
}

const PROVIDERS: [Known; 12] = [
    Known {
        name: "openai",
        hosts: &["api.openai.com"],
        key_variables: &["OPENAI_API_KEY"],
        profile: openai,
    },
    Known {
        name: "azure",
        hosts: &[
            "*.openai.azure.com",
            "*.cognitiveservices.azure.com",
            "*.services.ai.azure.com",
        ],
        // Each of these hosts is some customer's, so no key goes to one unless it is configured.
        key_variables: &[],
        profile: || Profile {
            pdf_part: PdfPart::Unsupported,
            ..openai()
        },
    },
    Known {
        name: "anthropic",
        hosts: &["api.anthropic.com"],
        key_variables: &["ANTHROPIC_API_KEY"],
        profile: || Profile {
            style: Style::Anthropic,
            temperature: Temperature::Never,
            structured_output: StructuredOutput::Always,
            documents: true,
            pdf_part: PdfPart::Unsupported,
            ..text_and_images()
        },
    },
    Known {
        name: "gemini",
        hosts: &["generativelanguage.googleapis.com"],
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        profile: || Profile {
            temperature: Temperature::Always,
            pdf_part: PdfPart::ImageUrl,
            reasoning_members: to_strings(["extra_content"]),
            // This is the signature that Google documents for a call that Gemini has not made.
            call_defaults: Map::from_iter([(
                "extra_content".into(),
                json!({ "google": { "thought_signature": "skip_thought_signature_validator" } }),
            )]),
            ..Profile::default()
        },
    },
    Known {
        name: "mistral",
        hosts: &["api.mistral.ai"],
        key_variables: &["MISTRAL_API_KEY"],
        profile: || Profile {
            temperature: Temperature::Always,
            stream_options: false,
            user_after_tool: false,
            call_ids: CallIds::Nine,
            pdf_part: PdfPart::DocumentUrl,
            bare_audio: true,
            reasoning_members: to_strings(["thinking"]),
            ..Profile::default()
        },
    },
    Known {
        name: "openrouter",
        hosts: &["openrouter.ai"],
        key_variables: &["OPENROUTER_API_KEY"],
        profile: || Profile {
            temperature: Temperature::Always,
            // It serves Claude models in chat completions.
            binds_reasoning: Some(true),
            audio_formats: to_strings(["wav", "mp3", "aac", "aiff", "flac", "ogg", "m4a"]),
            reasoning_members: to_strings(["reasoning", "reasoning_details"]),
            ..Profile::default()
        },
    },
    Known {
        name: "deepseek",
        hosts: &["api.deepseek.com"],
        key_variables: &["DEEPSEEK_API_KEY"],
        profile: || Profile {
            structured_output: StructuredOutput::Never,
            reasoning_members: to_strings(["reasoning_content"]),
            reply_defaults: Map::from_iter([("reasoning_content".into(), "".into())]),
            ..text_and_images()
        },
    },
    Known {
        name: "groq",
        hosts: &["api.groq.com"],
        key_variables: &["GROQ_API_KEY"],
        profile: || Profile {
            reasoning_members: to_strings(["reasoning"]),
            encrypted_reasoning: false,
            ..text_and_images()
        },
    },
    Known {
        name: "xai",
        hosts: &["api.x.ai"],
        key_variables: &["XAI_API_KEY"],
        profile: text_and_images,
    },
    Known {
        name: "together",
        hosts: &["api.together.xyz"],
        key_variables: &["TOGETHER_API_KEY"],
        profile: text_and_images,
    },
    Known {
        name: "ollama",
        hosts: &["*:11434", "ollama.com"],
        key_variables: &[],
        profile: open_model,
    },
    // Its usual port is that of many other servers, so it is only chosen by name.
    Known {
        name: "llama.cpp",
        hosts: &[],
        key_variables: &[],
        profile: open_model,
    },
];

fn openai() -> Profile {
    Profile {
        structured_output: StructuredOutput::Always,
        max_completion_tokens: true,
        call_ids: CallIds::Short,
        reasoning_members: Vec::new(),
        ..Profile::default()
    }
}

/// A provider whose models read no files but images.
fn text_and_images() -> Profile {
    Profile {
        temperature: Temperature::Always,
        documents: false,
        audio_formats: Vec::new(),
        reasoning_members: to_strings(["reasoning_content", "reasoning"]),
        ..Profile::default()
    }
}

/// A server for open models, which may speak any style but signs no reasoning.
fn open_model() -> Profile {
    Profile {
        binds_reasoning: Some(false),
        ..text_and_images()
    }
}

fn provider_at(url: &Url) -> Option<&'static Known> {
    let host = url.host_str()?;
    let address = match url.port() {
        Some(port) => format!("{host}:{port}"),
        None => host.to_owned(),
    };
    let is_at = |pattern: &&str| wildcard_match(pattern, host) || wildcard_match(pattern, &address);
    PROVIDERS.iter().find(|known| known.hosts.iter().any(is_at))
}

/// The variables that usually hold the key for `url`. There are none for a host that is not known.
pub(in crate::llm::endpoint) fn key_variables(url: &Url) -> &'static [&'static str] {
    provider_at(url).map_or(&[], |known| known.key_variables)
}

impl Profile {
    /// Returns the profile of the provider with one of the [`names`](Self::names).
    pub fn named(name: &str) -> Option<Self> {
        let known = PROVIDERS.iter().find(|known| known.name == name)?;
        Some((known.profile)())
    }

    /// The names of the built-in profiles, such as `openai`, `mistral` and `ollama`.
    pub fn names() -> impl Iterator<Item = &'static str> {
        PROVIDERS.iter().map(|known| known.name)
    }

    /// Returns the profile of the host of `url`, or the default for a host that is not known.
    pub(crate) fn for_url(url: &Url) -> Self {
        provider_at(url).map_or_else(Self::default, |known| (known.profile)())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollama_is_known_by_its_port() {
        let profile_at = |url: &str| Profile::for_url(&url.parse().unwrap());

        assert_eq!(profile_at("http://localhost:11434/v1"), open_model());
        assert_eq!(profile_at("http://localhost:11435/v1"), Profile::default());
    }
}
