//! Reports the mistakes in a skill and in the files that it names.

use std::path::{Component, PathBuf};

use syn::{LitStr, Type};

use super::file::{self, SkillFile};
use super::parse::Skill;
use crate::errors::Errors;
use crate::generated::is_doc;

/// Checks a skill, and returns its SKILL.md if it names one that can be read.
pub(super) fn skill(skill: &Skill, errors: &mut Errors) -> Option<SkillFile> {
    // An argument with an error would also be reported as missing, and one mistake gives one
    // message.
    if !errors.is_empty() {
        return None;
    }
    if !is_str_reference(&skill.constant.written_type) {
        errors.add(
            &skill.constant.written_type,
            "a skill is its instructions; make the constant a `&str`",
        );
    }
    if let Some(name) = &skill.name
        && !is_one_word(&name.value())
    {
        errors.add(
            name,
            "a skill's name is one word, as in `name = \"pack-a-bag\"`",
        );
    }

    match &skill.path {
        Some(path) => check_skill_in_file(skill, path, errors),
        None => {
            check_inline_skill(skill, errors);
            None
        }
    }
}

fn is_str_reference(written: &Type) -> bool {
    let Type::Reference(reference) = written else {
        return false;
    };
    matches!(&*reference.elem, Type::Path(referent) if referent.path.is_ident("str"))
}

fn is_one_word(text: &str) -> bool {
    !text.is_empty() && !text.contains(char::is_whitespace)
}

/// Checks a skill whose instructions are the value of its constant.
fn check_inline_skill(skill: &Skill, errors: &mut Errors) {
    let constant = &skill.constant;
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
    if let Some(resource) = skill.resources.first() {
        errors.add(
            resource,
            "resources stand beside a SKILL.md; name it with `path = \"…\"`",
        );
    }
}

fn check_skill_in_file(skill: &Skill, path: &LitStr, errors: &mut Errors) -> Option<SkillFile> {
    if let Some(value) = &skill.constant.value {
        errors.add(
            value,
            "the file holds the instructions; remove this value, as in `const NAME: &str;`",
        );
    }
    if let Some(description) = &skill.description {
        errors.add(
            description,
            "the file holds the description; remove this one",
        );
    }

    let file = file::read(path).map_err(|message| syn::Error::new(path.span(), message));
    let file = errors.ok_or_report(file)?;
    for resource in &skill.resources {
        check_resource(resource, &file, errors);
    }
    Some(file)
}

fn check_resource(resource: &LitStr, file: &SkillFile, errors: &mut Errors) {
    let relative = PathBuf::from(resource.value());
    let stays_in_folder = relative
        .components()
        .all(|component| matches!(component, Component::Normal(_) | Component::CurDir));
    if !stays_in_folder {
        errors.add(
            resource,
            "a resource lies inside the skill's folder; \
             move it there, and give its path from there",
        );
    } else if !file.path.with_file_name(relative).is_file() {
        errors.add(
            resource,
            "there is no such file; give its path from the folder of the SKILL.md",
        );
    }
}
