//! An agent's card.

use serde::Deserialize;
use serde_json::Value;

use crate::wire::a2a::or_default;

/// What an agent says about itself.
#[derive(Debug, Clone, PartialEq)]
pub struct Card {
    pub(super) json: Value,
    skills: Vec<CardSkill>,
}

/// One thing that an agent can do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CardSkill {
    /// What `metadata.skillId` names.
    #[serde(deserialize_with = "or_default")]
    pub id: String,
    /// A name for people.
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    /// What it does.
    #[serde(deserialize_with = "or_default")]
    pub description: String,
    /// Keywords.
    #[serde(deserialize_with = "or_default")]
    pub tags: Vec<String>,
    /// Sample requests.
    #[serde(deserialize_with = "or_default")]
    pub examples: Vec<String>,
}

impl Card {
    pub(super) fn read(json: Value) -> Result<Self, String> {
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
            skill.id = Some(skill.name.clone())
                .filter(|name| !name.is_empty())
                .ok_or("a skill on the card has no `id`")?;
        }
        Ok(Self { json, skills })
    }

    fn text(&self, name: &str) -> &str {
        self.json[name].as_str().unwrap_or_default()
    }

    /// The agent's name.
    pub fn name(&self) -> &str {
        self.text("name")
    }

    /// What it does.
    pub fn description(&self) -> &str {
        self.text("description")
    }

    /// Its version.
    pub fn version(&self) -> &str {
        self.text("version")
    }

    /// Its skills.
    pub fn skills(&self) -> &[CardSkill] {
        &self.skills
    }

    /// Whether it offers streams.
    pub fn streams(&self) -> bool {
        self.json["capabilities"]["streaming"] == true
    }

    /// The whole card as it was sent.
    pub fn as_json(&self) -> &Value {
        &self.json
    }
}
