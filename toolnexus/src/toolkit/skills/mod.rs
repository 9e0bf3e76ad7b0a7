//! Skills: instructions that a model loads when it needs them.

mod catalogue;
mod files;
mod folders;
mod front_matter;
mod published;
mod tool;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use catalogue::Skills;
pub(crate) use folders::load;
pub(crate) use tool::SkillTool;

use crate::support::error::Error;

/// Instructions for one kind of job, with a description that tells a model when to load them.
///
/// Skills come from [`#[skill]`](macro@crate::skill), from folders with a SKILL.md, or from data.
/// They are also what an agent's card advertises.
///
/// ```
/// use toolnexus::Skill;
///
/// let skill = Skill::new("refund", "Handles a refund.", "Follow policy.md.")
///     .with_tags(["billing"])
///     .with_file("policy.md", "Refund within 30 days.".as_bytes());
/// assert_eq!(skill.name(), "refund");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skill {
    name: String,
    description: String,
    instructions: Arc<str>,
    tags: Vec<String>,
    examples: Vec<String>,
    embedded: Vec<(String, Cow<'static, [u8]>)>,
    /// The real path of the folder it was loaded from.
    folder: Option<PathBuf>,
}

impl Skill {
    /// A skill from its three essentials.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        instructions: impl AsRef<str>,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            instructions: instructions.as_ref().trim().into(),
            tags: Vec::new(),
            examples: Vec::new(),
            embedded: Vec::new(),
            folder: None,
        }
    }

    /// A skill from the content of a SKILL.md, whose front matter must give its name.
    pub fn parse(markdown: impl Into<Vec<u8>>) -> Result<Self, Error> {
        let parsed = front_matter::parse(markdown.into(), None)
            .map_err(|cause| Error::setup(format!("SKILL.md: {cause}")))?;
        for warning in parsed.warnings {
            tracing::warn!("skill `{}`: {warning}", parsed.skill.name);
        }
        Ok(parsed.skill)
    }

    /// What `#[skill(path = …)]` embedded. Its front matter may leave the name to its folder.
    #[doc(hidden)]
    pub fn embedded(markdown: &str, folder: &str, name: Option<&str>) -> Result<Self, String> {
        let skill = front_matter::parse(markdown.into(), Some(folder))?.skill;
        Ok(Self {
            name: name.map_or(skill.name, Into::into),
            ..skill
        })
    }

    /// Adds keywords for an agent's card.
    #[must_use]
    pub fn with_tags<T: Into<String>>(mut self, tags: impl IntoIterator<Item = T>) -> Self {
        self.tags.extend(tags.into_iter().map(Into::into));
        self
    }

    /// Adds sample requests for an agent's card.
    #[must_use]
    pub fn with_examples<T: Into<String>>(mut self, examples: impl IntoIterator<Item = T>) -> Self {
        self.examples.extend(examples.into_iter().map(Into::into));
        self
    }

    /// Adds a file that a model can read through the `skill` tool.
    #[must_use]
    pub fn with_file(
        mut self,
        path: impl Into<String>,
        content: impl Into<Cow<'static, [u8]>>,
    ) -> Self {
        self.embedded.push((path.into(), content.into()));
        self
    }

    /// The name a model loads it by, and its id on a card.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When to use it.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// What to do.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    /// Its keywords.
    pub fn tags(&self) -> &[String] {
        &self.tags
    }

    /// Its sample requests.
    pub fn examples(&self) -> &[String] {
        &self.examples
    }
}
