//! SKILL.md files as people save them, and the `skill` tool.

use std::path::Path;

use toolnexus::{Skill, Toolkit, json};

use crate::support::{assert_has, program, run, write};

const CLEAN: &str = "---\nname: trip\ndescription: Prépare un sac.\n---\nPack.\n";

/// The skills beside the fixture's own, and all problems as one text.
async fn check(folder: &Path) -> (Vec<(String, String)>, String) {
    let report = run(
        &mut program(folder, &["check", "--offline", "--json", "--skills", "."]),
        "",
    )
    .await
    .json();
    let skills = report["skills"].as_array().unwrap().iter().map(|skill| {
        ["name", "description"]
            .map(|key| skill[key].as_str().unwrap().to_owned())
            .into()
    });
    (
        skills
            .filter(|(name, _)| name != "echo" && name != "packing")
            .collect(),
        report["problems"].to_string(),
    )
}

#[test]
fn each_ordinary_form_gives_the_same_skill() {
    let clean = Skill::parse(CLEAN).unwrap();
    let utf16 = |text: &str| {
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    let texts = [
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
    let latin1 = CLEAN.chars().map(|c| c as u8).collect();
    for bytes in texts
        .map(String::into_bytes)
        .into_iter()
        .chain([utf16(&format!("\u{feff}{CLEAN}")), latin1])
    {
        assert_eq!(
            Skill::parse(bytes.clone()).unwrap(),
            clean,
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
    for typed in [
        "Use when: it rains",
        "Fixes bug #12 at once",
        "#1 choice",
        "!important tasks",
        "&more to do",
        r#""a" or "b""#,
    ] {
        assert_eq!(
            Skill::parse(format!("---\nname: a\ndescription: {typed}\n---"))
                .unwrap()
                .description(),
            typed
        );
    }
    let unclosed =
        Skill::parse("---\nname: a\ndescription: B.\n\n# Steps\nPack it.\n---\nGo.").unwrap();
    assert_eq!(
        (unclosed.description(), unclosed.instructions()),
        ("B.", "# Steps\nPack it.\n---\nGo.")
    );
}

#[tokio::test]
async fn folders_are_searched_at_any_depth_and_a_bad_skill_costs_no_other() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "a/SKILL.md", CLEAN);
    write(
        folder.path(),
        "deep/er/Odd Name/skill.md",
        "---\ndescription: Takes its folder's name.\n---",
    );
    write(
        folder.path(),
        "later/SKILL.md",
        CLEAN.replace("Prépare", "Lose"),
    );
    write(folder.path(), "bare/SKILL.md", "# No front matter");
    write(folder.path(), "open/SKILL.md", "---\nname: open\n");
    write(
        folder.path(),
        "huge/SKILL.md",
        format!("{CLEAN}{}", "x".repeat(2 << 20)),
    );
    let bomb: String = (1..10)
        .map(|level| {
            format!(
                "k{level}: &k{level} [{}]\n",
                format!("*k{}, ", level - 1).repeat(9)
            )
        })
        .collect();
    write(
        folder.path(),
        "bomb/SKILL.md",
        format!("---\nk0: &k0 [x]\n{bomb}description: *k9\n---"),
    );
    #[cfg(unix)]
    for (link, target) in [("deep/er/up", "../.."), ("self", "self")] {
        std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
    }
    let (skills, problems) = check(folder.path()).await;
    assert_eq!(
        skills,
        [
            ("Odd Name".into(), "Takes its folder's name.".into()),
            ("trip".into(), "Prépare un sac.".into())
        ]
    );
    assert_has(
        problems,
        &[
            "SKILL.md: the skill `trip` is left out",
            "it has no front matter",
            "never closed",
            "skillBytes",
            "YAML aliases",
        ],
    );
}

#[tokio::test]
async fn the_tool_reads_a_skills_own_files_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "trip/SKILL.md", CLEAN);
    write(folder.path(), "trip/notes/list.txt", "socks");
    write(folder.path(), "trip/.env", "secret");
    let outside = write(folder.path(), "outside.txt", "secret");
    #[cfg(unix)]
    std::os::unix::fs::symlink(&outside, folder.path().join("trip/link.txt")).unwrap();
    let toolkit = Toolkit::builder()
        .skills(folder.path())
        .build()
        .await
        .unwrap();
    assert_eq!(
        toolkit
            .execute("skill", json!({ "name": "trip" }))
            .await
            .text(),
        "Pack.\n\nFiles of this skill, to read with `file`:\n- notes/list.txt"
    );
    assert_eq!(
        toolkit
            .execute("skill", json!({ "name": "trip", "file": "notes/list.txt" }))
            .await
            .text(),
        "socks"
    );
    for file in [
        "../outside.txt",
        "notes/../../outside.txt",
        outside.to_str().unwrap(),
        "link.txt",
        ".env",
    ] {
        assert_has(
            toolkit
                .execute("skill", json!({ "name": "trip", "file": file }))
                .await
                .text(),
            &["the skill has no such file"],
        );
    }
    assert_eq!(
        toolkit
            .execute("skill", json!({ "name": "trap" }))
            .await
            .text(),
        "unknown skill `trap`; did you mean `trip`?"
    );
}

#[tokio::test]
async fn a_large_catalogue_stays_within_its_budget_and_hides_no_skill() {
    let skills = (0..5000).map(|n| {
        Skill::new(
            format!("skill-{n}"),
            format!("Does the job number {n}."),
            "Do it.",
        )
    });
    let toolkit = skills
        .fold(Toolkit::builder(), toolnexus::ToolkitBuilder::skill)
        .build()
        .await
        .unwrap();
    assert!(toolkit.skills_prompt().len() <= 16_000);
    assert_has(toolkit.skills_prompt(), &["5000 skills in all", "`query`"]);
    assert_has(
        toolkit
            .execute("skill", json!({ "query": "job 4999" }))
            .await
            .text(),
        &["- skill-4999: Does"],
    );
    let mut seen = 0;
    while seen < 5000 {
        let page = toolkit
            .execute("skill", json!({ "offset": seen }))
            .await
            .text();
        seen += Some(page.matches("- skill-").count())
            .filter(|count| *count > 0)
            .expect("each page has skills");
    }
}
