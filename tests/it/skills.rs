//! SKILL.md files as people save them, and the `skill` tool.

use std::path::Path;

use tempfile::TempDir;
use toolnexus::{Skill, Toolkit, Value, json};

use crate::support::{assert_has, program, run, start_up_log, write};

const CLEAN: &str = "---\nname: trip\ndescription: Prépare un sac.\n---\nPack.\n";

/// What the command `check` finds in a folder of skills.
struct Report {
    /// Each skill beside the fixture's own, as `name: description`.
    skills: Vec<String>,
    problems: String,
}

async fn check(folder: &Path) -> Report {
    let mut command = program(folder, &["check", "--offline", "--json", "--skills", "."]);
    let report = run(&mut command, "").await.json();

    let mut skills = Vec::new();
    for skill in report["skills"].as_array().unwrap() {
        let name = skill["name"].as_str().unwrap();
        let description = skill["description"].as_str().unwrap();
        if name != "echo" && name != "packing" {
            skills.push(format!("{name}: {description}"));
        }
    }
    Report {
        skills,
        problems: report["problems"].to_string(),
    }
}

async fn call_skill_tool(toolkit: &Toolkit, arguments: Value) -> String {
    toolkit.execute("skill", arguments).await.text()
}

#[test]
fn each_ordinary_form_gives_the_same_skill() {
    let clean = Skill::parse(CLEAN).unwrap();
    let forms = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!("\n\n<!-- a licence -->\n{CLEAN}"),
        format!("```markdown\n{CLEAN}```\n"),
        CLEAN.lines().map(|line| format!("    {line}\n")).collect(),
        CLEAN.replace("---", "---  ").replace(": ", ":\u{a0}"),
        CLEAN.replace("Prépare un", ">-\n  Prépare  \n  un"),
        CLEAN.replace("Prépare un sac.", "\"Prépare un sac.\"\nhint: [a] [b]"),
        CLEAN
            .replace("trip", "“trip”")
            .replace("sac.", "sac. # a comment"),
        CLEAN.replace("name:", "metadata:\n\tkey: value\nName:"),
    ];

    for form in forms {
        assert_eq!(Skill::parse(form.clone()).unwrap(), clean, "{form}");
    }
}

#[test]
fn utf_16_and_windows_1252_give_the_same_skill() {
    let clean = Skill::parse(CLEAN).unwrap();
    let marked = format!("\u{feff}{CLEAN}");
    let utf_16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows_1252: Vec<u8> = CLEAN.chars().map(|letter| letter as u8).collect();

    assert_eq!(Skill::parse(utf_16).unwrap(), clean);
    assert_eq!(Skill::parse(windows_1252).unwrap(), clean);
}

#[test]
fn a_description_that_yaml_would_misread_is_taken_as_typed() {
    for typed in [
        "Use when: it rains",
        "Fixes bug #12 at once",
        "#1 choice",
        "!important tasks",
        "&more to do",
        r#""a" or "b""#,
    ] {
        let skill = Skill::parse(format!("---\nname: a\ndescription: {typed}\n---")).unwrap();
        assert_eq!(skill.description(), typed);
    }
}

#[test]
fn a_rule_in_the_instructions_does_not_close_front_matter_that_was_left_open() {
    let text = "---\nname: a\ndescription: B.\n\n# Steps\nPack it.\n---\nGo.";

    let skill = Skill::parse(text).unwrap();

    assert_eq!(skill.description(), "B.");
    assert_eq!(skill.instructions(), "# Steps\nPack it.\n---\nGo.");
}

#[tokio::test]
async fn folders_are_searched_at_any_depth_and_despite_links_in_a_circle() {
    let folder = tempfile::tempdir().unwrap();
    let nameless = "---\ndescription: Takes its folder's name.\n---";
    write(folder.path(), "a/SKILL.md", CLEAN);
    write(folder.path(), "deep/er/Odd Name/skill.md", nameless);
    #[cfg(unix)]
    for (link, target) in [("deep/er/up", "../.."), ("self", "self")] {
        std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
    }

    let report = check(folder.path()).await;

    let expected = [
        "Odd Name: Takes its folder's name.",
        "trip: Prépare un sac.",
    ];
    assert_eq!(report.skills, expected);
}

/// Front matter whose aliases expand to 9^9 values.
fn yaml_bomb() -> String {
    let mut text = String::from("---\nk0: &k0 [x]\n");
    for level in 1..10 {
        let aliases = format!("*k{}, ", level - 1).repeat(9);
        text += &format!("k{level}: &k{level} [{aliases}]\n");
    }
    text + "description: *k9\n---"
}

#[tokio::test]
async fn a_bad_skill_is_reported_and_costs_no_other() {
    let same_name = CLEAN.replace("Prépare", "Lose");
    let huge = format!("{CLEAN}{}", "x".repeat(2 << 20));
    for (bad, problem) in [
        (same_name, "SKILL.md: the skill `trip` is left out"),
        ("# No front matter".into(), "it has no front matter"),
        ("---\nname: open\n".into(), "never closed"),
        (huge, "skillBytes"),
        (yaml_bomb(), "YAML aliases"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "a/SKILL.md", CLEAN);
        write(folder.path(), "bad/SKILL.md", bad);

        let report = check(folder.path()).await;

        assert_eq!(report.skills, ["trip: Prépare un sac."], "{problem}");
        assert_has(report.problems, &[problem]);
    }
}

/// The skill `trip`, with one file to read, a hidden one, and links to that and out of its folder.
async fn toolkit_with_files() -> (Toolkit, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    write(root, "trip/SKILL.md", CLEAN);
    write(root, "trip/notes/list.txt", "socks");
    write(root, "trip/.env", "secret");
    write(root, "outside.txt", "secret");
    #[cfg(unix)]
    for (link, target) in [
        ("trip/link.txt", "outside.txt"),
        ("trip/env.txt", "trip/.env"),
    ] {
        std::os::unix::fs::symlink(root.join(target), root.join(link)).unwrap();
    }

    let toolkit = Toolkit::builder().skills(root).build().await.unwrap();
    (toolkit, folder)
}

#[tokio::test]
async fn the_tool_gives_the_instructions_and_lists_the_skills_own_files() {
    let (toolkit, _folder) = toolkit_with_files().await;

    let text = call_skill_tool(&toolkit, json!({ "name": "trip" })).await;

    let expected = "Pack.\n\nFiles of this skill, to read with `file`:\n- notes/list.txt";
    assert_eq!(text, expected);
}

#[tokio::test]
async fn the_tool_reads_a_listed_file() {
    let (toolkit, _folder) = toolkit_with_files().await;

    let arguments = json!({ "name": "trip", "file": "notes/list.txt" });

    assert_eq!(call_skill_tool(&toolkit, arguments).await, "socks");
}

#[tokio::test]
async fn the_tool_reads_no_hidden_file_and_none_outside_the_skill() {
    let (toolkit, folder) = toolkit_with_files().await;
    let absolute = folder.path().join("outside.txt");

    for file in [
        "../outside.txt",
        "notes/../../outside.txt",
        absolute.to_str().unwrap(),
        "link.txt",
        "env.txt",
        ".env",
    ] {
        let text = call_skill_tool(&toolkit, json!({ "name": "trip", "file": file })).await;
        assert_has(text, &["the skill has no such file"]);
    }
}

#[tokio::test]
async fn a_misspelt_skill_gets_a_suggestion() {
    let (toolkit, _folder) = toolkit_with_files().await;

    let text = call_skill_tool(&toolkit, json!({ "name": "trap" })).await;

    assert_eq!(text, "unknown skill `trap`; did you mean `trip`?");
}

async fn toolkit_with_5000_skills() -> Toolkit {
    let mut builder = Toolkit::builder();
    for number in 0..5000 {
        let description = format!("Does the job number {number}.");
        builder = builder.skill(Skill::new(format!("skill-{number}"), description, "Do it."));
    }
    builder.build().await.unwrap()
}

#[tokio::test]
async fn a_catalogue_that_is_cut_is_reported_with_the_setting_that_would_hold_it() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..120 {
        let skill = format!(
            "---\nname: s{number}\ndescription: {}\n---\n",
            "long ".repeat(100)
        );
        write(folder.path(), &format!("s{number}/SKILL.md"), skill);
    }

    let problems = check(folder.path()).await.problems;
    let (_child, log) = start_up_log(&mut program(folder.path(), &["--skills", "."])).await;
    for said in [&problems, &log] {
        assert_has(said, &["catalogueChars", "cut to 80 characters"]);
    }

    let (_, rest) = problems.split_once("the whole of it needs ").unwrap();
    let needed: String = rest.chars().take_while(char::is_ascii_digit).collect();
    let config = format!(r#"{{"toolnexus": {{"limits": {{"catalogueChars": {needed}}}}}}}"#);
    write(folder.path(), "mcp.json", config);
    assert!(
        !check(folder.path())
            .await
            .problems
            .contains("catalogueChars")
    );
}

#[tokio::test]
async fn the_prompt_for_a_large_catalogue_stays_within_its_budget() {
    let toolkit = toolkit_with_5000_skills().await;

    let prompt = toolkit.skills_prompt();

    assert!(prompt.len() <= 16_000);
    assert_has(prompt, &["5000 skills in all", "`query`"]);
}

#[tokio::test]
async fn a_query_finds_a_skill_that_the_prompt_has_no_room_for() {
    let toolkit = toolkit_with_5000_skills().await;

    let found = call_skill_tool(&toolkit, json!({ "query": "job 4999" })).await;

    assert_has(found, &["- skill-4999: Does"]);
}

#[tokio::test]
async fn the_pages_of_a_large_catalogue_reach_every_skill() {
    let toolkit = toolkit_with_5000_skills().await;

    let mut seen = 0;
    while seen < 5000 {
        let page = call_skill_tool(&toolkit, json!({ "offset": seen })).await;
        let on_page = page.matches("- skill-").count();
        assert!(on_page > 0, "the page at {seen} is empty");
        seen += on_page;
    }

    assert_eq!(seen, 5000);
}

#[tokio::test]
async fn the_variable_for_skills_separates_its_folders_as_path_does() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "a/trip/SKILL.md", CLEAN);
    write(
        folder.path(),
        "b/hike/SKILL.md",
        CLEAN.replace("trip", "hike"),
    );
    let folders = std::env::join_paths(["a", "b"]).unwrap();
    let mut command = program(folder.path(), &["check", "--offline", "--json"]);

    let report = run(command.env("TOOLNEXUS_SKILLS", folders), "")
        .await
        .json();

    assert_has(&report["skills"], &[r#""name":"trip""#, r#""name":"hike""#]);
}

#[tokio::test]
async fn descriptions_are_shortened_before_any_skill_is_left_out() {
    let description = "long ".repeat(100);
    let mut builder = Toolkit::builder();
    for number in 0..120 {
        builder = builder.skill(Skill::new(format!("s{number}"), description.clone(), ""));
    }

    let prompt = builder.build().await.unwrap().skills_prompt();

    assert_eq!(prompt.matches(": long long").count(), 120);
    assert!(!prompt.contains(description.trim_end()));
    assert_has(prompt, &["`query`"]);
}
