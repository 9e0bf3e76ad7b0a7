//! Checks a skill, and finds and checks its files.

use std::path::{Component, Path, PathBuf};

use syn::{LitStr, Type};

use super::parse::Skill;
use crate::errors::Errors;
use crate::generated::is_doc;

/// A SKILL.md that can be embedded.
pub(super) struct File {
    pub(super) path: PathBuf,
    pub(super) folder_name: String,
    /// The name in its front matter, or else its folder's.
    pub(super) name: String,
}

pub(super) fn skill(skill: &Skill, errors: &mut Errors) -> Option<File> {
    let constant = &skill.constant;
    // A mistaken argument may be the very one that would seem to be missing.
    if !errors.is_empty() {
        return None;
    }
    if !matches!(&constant.written_type, Type::Reference(text) if matches!(&*text.elem, Type::Path(text) if text.path.is_ident("str")))
    {
        errors.add(
            &constant.written_type,
            "a skill is its instructions; make the constant a `&str`",
        );
    }
    if let Some(name) = skill
        .name
        .as_ref()
        .filter(|name| name.value().is_empty() || name.value().contains(char::is_whitespace))
    {
        errors.add(
            name,
            "a skill's name is one word, as in `name = \"pack-a-bag\"`",
        );
    }
    let Some(path) = &skill.path else {
        if constant.value.is_none() {
            errors.add(
                &constant.ident,
                "this skill has no instructions; add `= \"…\"`, or name a SKILL.md with `path = \"…\"`",
            );
        } else if skill.description.is_none() && !constant.attributes.iter().any(is_doc) {
            errors.add(
                &constant.ident,
                "a skill needs a description, from which a model chooses it; add a doc comment",
            );
        }
        skill.resources.first().inspect(|first| {
            errors.add(
                first,
                "resources stand beside a SKILL.md; name it with `path = \"…\"`",
            )
        });
        return None;
    };
    constant.value.iter().for_each(|value| {
        errors.add(
            value,
            "the file holds the instructions; remove this value, as in `const NAME: &str;`",
        )
    });
    skill
        .description
        .iter()
        .for_each(|text| errors.add(text, "the file holds the description; remove this one"));
    let file = errors.keep(read(path).map_err(|cause| syn::Error::new(path.span(), cause)))?;
    for resource in &skill.resources {
        let relative = PathBuf::from(resource.value());
        if !relative
            .components()
            .all(|step| matches!(step, Component::Normal(_) | Component::CurDir))
        {
            errors.add(
                resource,
                "a resource lies inside the skill's folder; move it there, and give its path from there",
            );
        } else if !file.path.with_file_name(relative).is_file() {
            errors.add(
                resource,
                "there is no such file; give its path from the folder of the SKILL.md",
            );
        }
    }
    Some(file)
}

fn read(written: &LitStr) -> Result<File, String> {
    let beside_source = written
        .span()
        .unwrap()
        .local_file()
        .and_then(|source| Some(source.parent()?.to_owned()));
    let roots = std::env::var_os("CARGO_MANIFEST_DIR")
        .map(PathBuf::from)
        .into_iter()
        .chain(beside_source);
    let mut candidates = roots
        .map(|root| root.join(written.value()))
        .flat_map(|path| [path.join("SKILL.md"), path]);
    let path = candidates
        .find(|path| path.is_file())
        .and_then(|path| std::path::absolute(path).ok());
    let path = path.ok_or(
        "there is no SKILL.md here; give its path from the crate's root, or from this source file",
    )?;
    let text = std::fs::read_to_string(&path)
        .map_err(|error| format!("cannot read the file: {error}; save it as UTF-8"))?;

    let mut lines = text
        .trim_start_matches('\u{feff}')
        .trim_start()
        .lines()
        .map(str::trim_end);
    if lines.next() != Some("---") {
        return Err("the file has no front matter; start it with `---`, `name: …`, `description: …` and `---`".into());
    }
    let end = lines
        .clone()
        .position(|line| line == "---")
        .ok_or("the file's front matter is never closed; add a line `---` after it")?;
    let header: Vec<_> = lines.take(end).collect();
    let field = |key: &str| {
        let (at, value) = header.iter().enumerate().find_map(|(at, line)| {
            Some((at, line.strip_prefix(key)?.trim_start().strip_prefix(':')?))
        })?;
        let below = header
            .get(at + 1)
            .filter(|line| line.starts_with([' ', '\t']));
        [Some(&value), below]
            .into_iter()
            .flatten()
            .map(|text| text.trim().trim_matches(['"', '\'', '>', '|', '-']))
            .find(|text| !text.is_empty())
    };
    field("description").ok_or("the file's front matter has no `description`; add one")?;
    let folder_name = path
        .parent()
        .and_then(Path::file_name)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    Ok(File {
        name: field("name").unwrap_or(&folder_name).to_owned(),
        folder_name,
        path,
    })
}
