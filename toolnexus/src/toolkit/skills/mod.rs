//! Skills: instructions that a model loads when it needs them.
//!
//! The full instructions of every skill would fill a model's context. So the system prompt lists
//! only names and descriptions, and the model loads the rest through the `skill` tool.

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
    /// The files that are held in memory, each with its path.
    embedded: Vec<(String, Cow<'static, [u8]>)>,
    /// The canonical path of the folder that the skill was loaded from, if it was loaded from disk.
    folder: Option<PathBuf>,
}

impl Skill {
    /// Makes a skill with no tags, examples or files. Whitespace around `instructions` is trimmed.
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

    /// Reads a skill from the content of a SKILL.md.
    ///
    /// Common mistakes in the front matter are tolerated, and some are logged as warnings.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] if the content is not text, if its front matter is missing, never
    /// closed or too large, if it has no `name`, or if it has neither a `description` nor any
    /// instructions.
    pub fn parse(markdown: impl Into<Vec<u8>>) -> Result<Self, Error> {
        let parsed = front_matter::parse(markdown.into(), None)
            .map_err(|cause| Error::setup(format!("SKILL.md: {cause}")))?;
        for warning in parsed.warnings {
            tracing::warn!("skill `{}`: {warning}", parsed.skill.name);
        }
        Ok(parsed.skill)
    }

    /// Reads the SKILL.md that `#[skill(path = …)]` has embedded.
    ///
    /// The skill's name is `name` if that is given, or else the one in the front matter, or else
    /// `folder`.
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

    /// Returns the name by which a model loads the skill, which is also its id on an agent's card.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the description, which tells a model when to use the skill.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Returns the instructions that a model gets when it loads the skill.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    /// Returns the keywords for an agent's card.
    pub fn tags(&self) -> &[String] {
        &self.tags
    }

    /// Returns the sample requests for an agent's card.
    pub fn examples(&self) -> &[String] {
        &self.examples
    }
}
