//! Parses and validates the card of another agent.

use serde::Deserialize;
use serde_json::Value;

use crate::support::json::or_default;

/// The card of another agent: its name, skills and capabilities.
///
/// Use [`as_json`](Self::as_json) for the members that have no method here.
#[derive(Debug, Clone, PartialEq)]
pub struct Card {
    pub(super) json: Value,
    skills: Vec<CardSkill>,
}

/// A skill listed on an agent's card.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CardSkill {
    /// The id by which `metadata.skillId` selects the skill. If the card gives none, it is the
    /// skill's name.
    #[serde(deserialize_with = "or_default")]
    pub id: String,
    /// The skill's display name.
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    /// What the skill does.
    #[serde(deserialize_with = "or_default")]
    pub description: String,
    /// Keywords that describe the skill.
    #[serde(deserialize_with = "or_default")]
    pub tags: Vec<String>,
    /// Examples of requests that the skill handles.
    #[serde(deserialize_with = "or_default")]
    pub examples: Vec<String>,
    /// The media types that the skill takes, if they are not the card's default.
    #[serde(rename = "inputModes", deserialize_with = "strings")]
    pub input_modes: Vec<String>,
    /// The media types of the skill's results, if they are not the card's default.
    #[serde(rename = "outputModes", deserialize_with = "strings")]
    pub output_modes: Vec<String>,
}

/// Deserializes a list of strings. Anything else is an empty list, and does not spoil the card.
fn strings<'de, D: serde::Deserializer<'de>>(member: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::deserialize(Value::deserialize(member)?).unwrap_or_default())
}

impl Card {
    pub(super) fn from_json(json: Value) -> Result<Self, String> {
        let has_card_member = ["skills", "url", "supportedInterfaces"]
            .iter()
            .any(|name| !json[name].is_null());
        if json["name"].as_str().is_none_or(str::is_empty) || !has_card_member {
            return Err(
                "it is no agent card: it needs `name`, and `url` or `supportedInterfaces`".into(),
            );
        }

        let mut skills: Vec<CardSkill> = or_default(&json["skills"])
            .map_err(|error| format!("the card's `skills` are invalid: {error}"))?;
        for skill in skills.iter_mut().filter(|skill| skill.id.is_empty()) {
            if skill.name.is_empty() {
                return Err("a skill on the card has no `id`".into());
            }
            skill.id = skill.name.clone();
        }
        Ok(Self { json, skills })
    }

    /// The list of media types in the member `name`.
    pub(crate) fn modes(&self, name: &str) -> Vec<String> {
        strings(&self.json[name]).unwrap_or_default()
    }

    /// The extensions that the card declares.
    pub(crate) fn extensions(&self) -> impl Iterator<Item = &Value> {
        let extensions = self.json["capabilities"]["extensions"].as_array();
        extensions.into_iter().flatten()
    }

    /// The URIs of the extensions that the card requires, and that are not among `activated`.
    pub(super) fn missing_extensions(&self, activated: &[String]) -> Vec<&str> {
        self.extensions()
            .filter(|extension| extension["required"] == true)
            .filter_map(|extension| extension["uri"].as_str())
            .filter(|uri| !activated.iter().any(|known| known == uri))
            .collect()
    }

    /// Whether the two cards differ in nothing but their signatures, which may be new each time.
    pub(super) fn has_content_of(&self, other: &Self) -> bool {
        self.content().eq(other.content())
    }

    fn content(&self) -> impl Iterator<Item = (&String, &Value)> {
        let members = self.json.as_object().into_iter().flatten();
        members.filter(|(name, _)| *name != "signatures")
    }

    pub(crate) fn text(&self, name: &str) -> &str {
        self.json[name].as_str().unwrap_or_default()
    }

    /// Returns the agent's name.
    pub fn name(&self) -> &str {
        self.text("name")
    }

    /// Returns the agent's description, or an empty string if it has none.
    pub fn description(&self) -> &str {
        self.text("description")
    }

    /// Returns the agent's version, or an empty string if it has none.
    pub fn version(&self) -> &str {
        self.text("version")
    }

    /// Returns the agent's skills.
    pub fn skills(&self) -> &[CardSkill] {
        &self.skills
    }

    /// Returns whether the agent supports streaming.
    pub fn streams(&self) -> bool {
        self.json["capabilities"]["streaming"] == true
    }

    /// Returns the whole card, as the agent sent it. Of a card that has been
    /// [verified](crate::Peer::verify_card_with), it has only what the signature covers.
    pub fn as_json(&self) -> &Value {
        &self.json
    }
}
