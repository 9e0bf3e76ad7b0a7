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

    fn text(&self, name: &str) -> &str {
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

    /// Returns the whole card, as the agent sent it.
    pub fn as_json(&self) -> &Value {
        &self.json
    }
}
