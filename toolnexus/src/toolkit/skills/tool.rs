//! The `skill` tool, through which a model reaches every skill.

use std::fmt::Write as _;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::catalogue::{Descriptions, list_within};
use super::{Skill, Skills};
use crate::support::files::decode;
use crate::support::messages::{did_you_mean, quoted};
use crate::tool::binding::run_blocking;
use crate::tool::{Arguments, Content, Context, Hint, Output, Source, Tool, ToolError, ToolSpec};

/// The budget for skill names in the tool's description. Some providers allow 1,024 characters for
/// the whole description.
const MAX_NAMES_CHARS: usize = 600;
/// How many files are listed after a skill's instructions. Others can still be read by their paths.
const MAX_LISTED_FILES: usize = 100;
/// The budget for one page of search results.
const MAX_PAGE_CHARS: usize = 16_000;
/// How much of a skill's description a search result shows.
const MAX_DESCRIPTION_CHARS: usize = 1024;
/// Words of a query past this many are ignored.
const MAX_QUERY_WORDS: usize = 32;

/// The tool that searches the skills, loads their instructions and reads their files.
pub(crate) struct SkillTool {
    spec: ToolSpec,
    skills: Skills,
    max_file_bytes: usize,
}

impl SkillTool {
    pub(crate) fn new(skills: Skills, max_file_bytes: usize) -> Self {
        let spec = ToolSpec::new("skill", tool_description(&skills).trim_end())
            .with_input_schema(input_schema())
            .with_hint(Hint::ReadOnly, true)
            .with_source(Source::Skill);
        Self {
            spec,
            skills,
            max_file_bytes,
        }
    }

    /// Returns one page of the skills that mention every word of `query`.
    fn search(&self, query: &str, offset: usize) -> String {
        let words: Vec<_> = query
            .split_whitespace()
            .take(MAX_QUERY_WORDS)
            .map(str::to_lowercase)
            .collect();
        let matches: Vec<_> = self
            .skills
            .iter()
            .filter(|skill| mentions_all(skill, &words))
            .skip(offset)
            .collect();
        if matches.is_empty() {
            return "No skill matches. Try fewer or other words.".into();
        }

        let descriptions = Descriptions::CutAt(MAX_DESCRIPTION_CHARS);
        let page = list_within(matches.iter().copied(), descriptions, MAX_PAGE_CHARS);
        let remaining = matches.len() - page.count;
        if remaining == 0 {
            return page.text;
        }

        // The offset always advances, even past a skill that is too long for a page of its own.
        let next_offset = offset + page.count.max(1);
        format!(
            "{}{remaining} more: call again with `offset` {next_offset}.",
            page.text
        )
    }
}

#[async_trait]
impl Tool for SkillTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, _: Context) -> Result<Output, ToolError> {
        let name = optional_text(&arguments, "name")?;
        let file = optional_text(&arguments, "file")?;

        let Some(name) = name else {
            if file.is_some() {
                return Err(ToolError::invalid_arguments(
                    "`file` needs the `name` of its skill",
                ));
            }
            let offset = arguments.take::<Option<usize>>("offset")?.unwrap_or(0);
            let query = optional_text(&arguments, "query")?.unwrap_or_default();
            return Ok(self.search(&query, offset).into());
        };

        let skills = self.skills.clone();
        let max_file_bytes = self.max_file_bytes;
        run_blocking(move || {
            let Some(skill) = skills.get(&name) else {
                let hint = did_you_mean(&name, skills.iter().map(Skill::name));
                let message = format!("unknown skill {}{hint}", quoted(&name));
                return Err(ToolError::invalid_arguments(message));
            };
            match file {
                Some(file) => file_output(skill, &file, max_file_bytes),
                None => Ok(instructions_with_files(skill).into()),
            }
        })
        .await
    }
}

fn tool_description(skills: &Skills) -> String {
    let names = list_within(skills.iter(), Descriptions::Omitted, MAX_NAMES_CHARS);
    let rest = match skills.iter().len() - names.count {
        0 => String::new(),
        unlisted => format!("and {unlisted} more."),
    };
    format!(
        "Load a skill's instructions by `name`, or with `file` one of its files. \
         Without `name`, list the skills and what they are for. The skills:\n{}{rest}",
        names.text
    )
}

fn input_schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "name": { "type": "string", "description": "The skill to load." },
            "file": {
                "type": "string",
                "description": "A file of that skill, by the path its instructions give.",
            },
            "query": {
                "type": "string",
                "description": "List only the skills that mention all these words.",
            },
            "offset": {
                "type": "integer",
                "minimum": 0,
                "description": "Skills to skip in the list.",
            },
        },
    })
}

/// Reads an optional string argument. An empty string counts as absent.
fn optional_text(arguments: &Arguments, name: &str) -> Result<Option<String>, ToolError> {
    let text = arguments.take::<Option<String>>(name)?;
    Ok(text.filter(|text| !text.is_empty()))
}

/// Whether each of the lower-case `words` occurs in the skill's name, description or tags.
fn mentions_all(skill: &Skill, words: &[String]) -> bool {
    let tags = skill.tags.join(" ");
    let text = format!("{} {} {tags}", skill.name, skill.description).to_lowercase();
    words.iter().all(|word| text.contains(word))
}

/// Returns a skill's instructions, or its description if it has none, and a list of its files.
fn instructions_with_files(skill: &Skill) -> String {
    let mut text = if skill.instructions.is_empty() {
        skill.description.clone()
    } else {
        skill.instructions.to_string()
    };

    let files = skill.list_files(MAX_LISTED_FILES);
    if !files.paths.is_empty() {
        let _ = write!(
            text,
            "\n\nFiles of this skill, to read with `file`:\n- {}",
            files.paths.join("\n- ")
        );
        if files.is_truncated {
            text.push_str("\n- and more");
        }
    }
    text
}

/// Reads one of a skill's files, as an image if its extension says so and otherwise as text.
fn file_output(skill: &Skill, file: &str, max_bytes: usize) -> Result<Output, ToolError> {
    let read_error = |cause: &str| {
        ToolError::new(format!(
            "cannot read {} of the skill `{}`: {cause}",
            quoted(file),
            skill.name
        ))
    };
    let bytes = skill
        .read_file(file, max_bytes)
        .map_err(|cause| read_error(&cause))?;

    let extension = file.rsplit('.').next().unwrap_or_default().to_lowercase();
    if let Some(mime_type) = image_type(&extension) {
        return Ok(Content::image(bytes, mime_type).into());
    }

    let decoded = decode(bytes).map_err(|_| {
        read_error("it is neither text nor an image; if it is text, save it as UTF-8")
    })?;
    Ok(decoded.text.into())
}

fn image_type(extension: &str) -> Option<&'static str> {
    match extension {
        "png" => Some("image/png"),
        "gif" => Some("image/gif"),
        "webp" => Some("image/webp"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        _ => None,
    }
}
