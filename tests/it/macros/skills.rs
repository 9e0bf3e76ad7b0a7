//! Skills that `#[skill]` makes of a text, or of a folder that it embeds.

use fixtures::tools::PACKING;
use toolnexus::{Toolkit, json, skill};

use crate::support::{assert_has, names};

/// Keeps the books.
#[skill]
const BOOK_KEEPING: &str = "Add it all up.";

/// Builds a toolkit with one skill from a text and one from an embedded folder.
async fn toolkit_with_skills() -> Toolkit {
    let builder = Toolkit::builder()
        .skill_of::<BOOK_KEEPING>()
        .skill_of::<PACKING>();
    builder.build().await.unwrap()
}

#[test]
fn a_constant_with_the_attribute_keeps_its_value() {
    assert_eq!(BOOK_KEEPING, "Add it all up.");
}

#[tokio::test]
async fn all_skills_share_one_tool() {
    let toolkit = toolkit_with_skills().await;

    assert_eq!(names(&toolkit), ["skill"]);
}

#[tokio::test]
async fn the_prompt_lists_each_skill_with_its_description() {
    let toolkit = toolkit_with_skills().await;

    let expected = [
        "- book-keeping: Keeps the books.",
        "- packing: Packs a bag for a trip.",
    ];
    assert_has(toolkit.skills_prompt(), &expected);
}

#[tokio::test]
async fn loading_an_embedded_skill_gives_its_instructions_and_lists_its_files() {
    let toolkit = toolkit_with_skills().await;

    let outcome = toolkit.execute("skill", json!({ "name": "packing" })).await;

    assert_has(outcome.text(), &["Go through list.md.", "- list.md"]);
}

#[tokio::test]
async fn an_embedded_file_can_be_read() {
    let toolkit = toolkit_with_skills().await;
    let arguments = json!({ "name": "packing", "file": "list.md" });

    let outcome = toolkit.execute("skill", arguments).await;

    assert_eq!(outcome.text().trim(), "socks");
}

#[skill(path = "skills/packing")]
const AT_BOTH_PLACES: &str;

#[tokio::test]
async fn a_path_is_looked_up_from_the_crates_root_before_the_source_files_folder() {
    let builder = Toolkit::builder().skill_of::<AT_BOTH_PLACES>();

    let toolkit = builder.build().await.unwrap();

    assert_has(toolkit.skills_prompt(), &["Packs a bag for a trip."]);
}

#[skill(path = "skills/hiking/SKILL.md")]
const NAMED_IN_ITS_FILE: &str;

#[skill(path = "skills/hiking", name = "rambling")]
const NAMED_IN_ITS_ATTRIBUTE: &str;

async fn toolkit_with_hiking() -> Toolkit {
    let builder = Toolkit::builder()
        .skill_of::<NAMED_IN_ITS_FILE>()
        .skill_of::<NAMED_IN_ITS_ATTRIBUTE>();
    builder.build().await.unwrap()
}

#[tokio::test]
async fn an_embedded_skill_has_the_name_in_its_file_unless_the_attribute_gives_one() {
    let toolkit = toolkit_with_hiking().await;

    let expected = ["- walking: Plans a walk.", "- rambling: Plans a walk."];
    assert_has(toolkit.skills_prompt(), &expected);
}

#[tokio::test]
async fn a_file_that_is_not_listed_is_not_embedded() {
    let arguments = json!({ "name": "walking", "file": "map.md" });

    let outcome = toolkit_with_hiking()
        .await
        .execute("skill", arguments)
        .await;

    assert_has(outcome.text(), &["the skill has no such file"]);
}
