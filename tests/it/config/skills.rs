//! The folders of skills that a config and the command line name.

use std::path::Path;

use toolnexus::{Skill, Value};

use crate::support::{assert_has, program, run, write};

fn skill(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\nBoil.")
}

/// The report of `check` on `folder`, whose subfolder `skills` is searched.
async fn check_skills(folder: &Path) -> Value {
    let arguments = ["check", "--offline", "--json", "--skills", "skills"];
    run(&mut program(folder, &arguments), "").await.json()
}

#[tokio::test]
async fn the_flag_adds_to_the_folders_of_the_config() {
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "mcp.json",
        r#"{"toolnexus": {"skills": "more"}}"#,
    );
    write(
        folder.path(),
        "more/a/SKILL.md",
        skill("tea", "Of the config."),
    );
    write(
        folder.path(),
        "skills/a/SKILL.md",
        skill("coffee", "Of the flag."),
    );

    let report = check_skills(folder.path()).await;

    assert_has(&report["skills"], &["Of the config.", "Of the flag."]);
}

#[tokio::test]
async fn of_two_skills_with_one_name_the_shallower_wins_with_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "skills/a/a/SKILL.md", skill("tea", "Deep."));
    write(folder.path(), "skills/z/SKILL.md", skill("tea", "Shallow."));

    let report = check_skills(folder.path()).await;

    assert_has(&report["skills"], &["Shallow."]);
    assert_has(&report["problems"], &["the skill `tea` is left out"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_skill_is_found_through_a_symlink() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "elsewhere/SKILL.md", skill("tea", "Linked."));
    std::fs::create_dir(folder.path().join("skills")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", folder.path().join("skills/tea")).unwrap();

    assert_has(&check_skills(folder.path()).await["skills"], &["Linked."]);
}

#[tokio::test]
async fn without_a_description_the_first_line_stands_in_with_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let text = "---\nname: tea\n---\nBoil water.\nThen pour.";
    write(folder.path(), "skills/tea/SKILL.md", text);

    let report = check_skills(folder.path()).await;

    assert_has(&report["skills"], &[r#""description":"Boil water.""#]);
    assert_has(&report["problems"], &["has no `description`"]);
}

#[test]
fn a_name_outside_the_pattern_of_agent_skills_is_kept() {
    let skill = Skill::parse(skill("Green Tea", "Brews.")).unwrap();

    assert_eq!(skill.name(), "Green Tea");
}

#[test]
fn front_matter_may_have_16_aliases_and_no_more() {
    for (count, is_read) in [(16, true), (17, false)] {
        let aliases = vec!["*a"; count].join(", ");
        let text = skill("tea", &format!("Brews.\nfirst: &a x\nmore: [{aliases}]"));

        assert_eq!(Skill::parse(text).is_ok(), is_read, "{count}");
    }
}
