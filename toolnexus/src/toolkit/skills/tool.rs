//! The `skill` tool, through which a model reaches every skill.

use std::fmt::Write as _;

use async_trait::async_trait;
use serde_json::json;

use super::catalogue::lines_within;
use super::{Skill, Skills};
use crate::support::files::decode;
use crate::support::messages::{did_you_mean, quoted};
use crate::tool::binding::run_blocking;
use crate::tool::{Arguments, Content, Context, Hint, Output, Source, Tool, ToolError, ToolSpec};

/// Characters for the names in the tool's own description. Some providers allow 1,024 in all.
const NAMES_ROOM: usize = 600;
/// Files named along with the instructions. Any other can still be read by its path.
const MAX_LISTED: usize = 100;
/// Characters for one page of search results.
const PAGE_ROOM: usize = 16_000;

pub(crate) struct SkillTool {
    spec: ToolSpec,
    skills: Skills,
    max_file: usize,
}

impl SkillTool {
    pub(crate) fn new(skills: Skills, max_file: usize) -> Self {
        let (names, count) = lines_within(skills.iter(), 0, NAMES_ROOM);
        let rest = match skills.iter().len() - count {
            0 => String::new(),
            more => format!("and {more} more."),
        };
        let description = format!(
            "Load a skill's instructions by `name`, or with `file` one of its files. \
             Without `name`, list the skills and what they are for. The skills:\n{names}{rest}"
        );
        let schema = json!({ "type": "object", "properties": {
            "name": { "type": "string", "description": "The skill to load." },
            "file": { "type": "string", "description": "A file of that skill, by the path its instructions give." },
            "query": { "type": "string", "description": "List only the skills that mention all these words." },
            "offset": { "type": "integer", "minimum": 0, "description": "Skills to skip in the list." },
        }});
        let spec = ToolSpec::new("skill", description.trim_end()).with_input_schema(schema);
        Self {
            spec: spec
                .with_hint(Hint::ReadOnly, true)
                .with_source(Source::Skill),
            skills,
            max_file,
        }
    }

    fn search(&self, query: &str, offset: usize) -> String {
        let words: Vec<_> = query
            .split_whitespace()
            .take(32)
            .map(str::to_lowercase)
            .collect();
        let mentions_all = |skill: &&Skill| {
            let text = format!(
                "{} {} {}",
                skill.name,
                skill.description,
                skill.tags.join(" ")
            )
            .to_lowercase();
            words.iter().all(|word| text.contains(word))
        };
        let found: Vec<_> = self
            .skills
            .iter()
            .filter(mentions_all)
            .skip(offset)
            .collect();
        match lines_within(found.iter().copied(), 1024, PAGE_ROOM) {
            _ if found.is_empty() => "No skill matches. Try fewer or other words.".into(),
            (lines, count) if count == found.len() => lines,
            (lines, count) => {
                format!(
                    "{lines}{} more: call again with `offset` {}.",
                    found.len() - count,
                    offset + count.max(1)
                )
            }
        }
    }
}

#[async_trait]
impl Tool for SkillTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, _: Context) -> Result<Output, ToolError> {
        let text = |name| {
            Ok::<_, ToolError>(
                arguments
                    .take::<Option<String>>(name)?
                    .filter(|text| !text.is_empty()),
            )
        };
        let (name, file) = match (text("name")?, text("file")?) {
            (Some(name), file) => (name, file),
            (None, Some(_)) => {
                return Err(ToolError::invalid_arguments(
                    "`file` needs the `name` of its skill",
                ));
            }
            (None, None) => {
                let offset = arguments.take::<Option<usize>>("offset")?.unwrap_or(0);
                return Ok(self
                    .search(&text("query")?.unwrap_or_default(), offset)
                    .into());
            }
        };
        let (skills, limit) = (self.skills.clone(), self.max_file);
        run_blocking(move || {
            let skill = skills.get(&name).ok_or_else(|| {
                let hint = did_you_mean(&name, skills.iter().map(Skill::name));
                ToolError::invalid_arguments(format!("unknown skill {}{hint}", quoted(&name)))
            })?;
            file.map_or_else(
                || Ok(instructions(skill).into()),
                |file| read(skill, &file, limit),
            )
        })
        .await
    }
}

fn instructions(skill: &Skill) -> String {
    let mut text = if skill.instructions.is_empty() {
        skill.description.clone()
    } else {
        skill.instructions.to_string()
    };
    let (files, more) = skill.list_files(MAX_LISTED);
    if !files.is_empty() {
        let _ = write!(
            text,
            "\n\nFiles of this skill, to read with `file`:\n- {}",
            files.join("\n- ")
        );
        text += if more { "\n- and more" } else { "" };
    }
    text
}

fn read(skill: &Skill, file: &str, limit: usize) -> Result<Output, ToolError> {
    let failed = |cause| {
        ToolError::new(format!(
            "cannot read {} of the skill `{}`: {cause}",
            quoted(file),
            skill.name
        ))
    };
    let bytes = skill.read_file(file, limit).map_err(failed)?;
    let extension = file.rsplit('.').next().unwrap_or_default().to_lowercase();
    Ok(match extension.as_str() {
        "png" | "gif" | "webp" | "jpeg" => {
            Content::image(bytes, &format!("image/{extension}")).into()
        }
        "jpg" => Content::image(bytes, "image/jpeg").into(),
        _ => decode(bytes)
            .map_err(|_| {
                failed("it is neither text nor an image; if it is text, save it as UTF-8".into())
            })?
            .text
            .into(),
    })
}
