//! Which tools a view in code mode lists, and where it shows their declarations.

use toolnexus::testing::McpClient;
use toolnexus::{
    App, Filter, FnTool, Limits, McpProfile, Skill, ToolSearch, ToolSpec, Toolkit, json,
};

use super::script;
use super::shop::{Shop, toolkit};
use crate::support::{assert_has, names};

const ADD: &str = "add(args: {";

fn description_of_run_code(toolkit: &Toolkit) -> String {
    let tool = toolkit.get("run_code").unwrap();
    tool.spec().description().to_owned()
}

#[tokio::test]
async fn code_mode_is_off_until_it_is_asked_for() {
    let toolkit = Shop::default().builder().build().await.unwrap();
    let app = App::new(Shop::default().builder()).mcp(McpProfile::new());
    let client = McpClient::new(&app.build().await.unwrap());

    assert!(toolkit.with_code_mode().get("run_code").is_some());

    assert!(toolkit.get("run_code").is_none());
    assert!(client.toolkit().await.unwrap().get("run_code").is_none());
}

#[tokio::test]
async fn a_few_tools_stay_listed_and_are_declared_in_the_description() {
    let toolkit = toolkit().await.filtered(Filter::only(["add"]));

    let description = description_of_run_code(&toolkit);

    assert_eq!(
        names(&toolkit),
        ["search_tools", "describe_tool", "run_code", "add"]
    );
    assert_has(&description, &[ADD]);
    assert!(!description.contains("Search") && !description.contains("flip"));
}

#[tokio::test]
async fn under_tool_search_only_pinned_tools_are_declared_and_the_search_declares_the_rest() {
    let search = ToolSearch::above(0).pin(["flip"]);
    let profile = McpProfile::new().code_mode().tool_search(search);
    let app = App::new(Shop::default().builder()).mcp(profile);
    let service = app.build().await.unwrap();
    let client = McpClient::new(&service);

    let listed = client.toolkit().await.unwrap();
    let found = client.call("search_tools", json!({ "query": "add integers" }));

    let expected = [
        "search_tools",
        "describe_tool",
        "call_tool",
        "run_code",
        "flip",
    ];
    assert_eq!(names(listed), expected);
    let description = description_of_run_code(listed);
    assert_has(&description, &["flip(args", "Search for the tools"]);
    assert!(!description.contains(ADD));
    assert_has(found.await.text(), &["declare const tools", ADD]);
    let code = "
        const sum = await tools.add({ a: 1, b: 2 });
        return [sum, await tools.call_tool({ name: 'whoami' })].join()";
    assert_eq!(
        client.call("run_code", script(code)).await.text(),
        "3,anonymous"
    );
}

#[tokio::test]
async fn declarations_that_are_too_long_are_left_to_describe_tool() {
    let toolkit = Shop::default().limited(|it| it.catalogue_chars = 50).await;

    let found = toolkit
        .execute("search_tools", json!({ "query": "add" }))
        .await;
    let described = toolkit
        .execute("describe_tool", json!({ "name": "add" }))
        .await;

    assert!(!description_of_run_code(&toolkit).contains("declare"));
    assert_eq!(found.text(), "add: Add two integers.");
    assert_has(described.text(), &[ADD]);
}

#[tokio::test]
async fn a_filter_can_deny_run_code() {
    let toolkit = toolkit()
        .await
        .filtered(Filter::only(["add"]).except(["run_*"]));

    assert_eq!(names(&toolkit), ["add"]);
    assert!(toolkit.execute("run_code", script("")).await.is_error());
}

#[tokio::test]
async fn a_tool_that_is_called_run_code_keeps_its_name() {
    let toolkit = toolkit().await;
    let own = FnTool::new(ToolSpec::new("run_code", ""), async |_, _| Ok("own"));
    toolkit.register(own).unwrap();

    let outcome = toolkit
        .execute("run_code_", script("return tools.run_code()"))
        .await;

    assert_eq!(outcome.text(), "own");
    let without_ours = toolkit.filtered(Filter::all().except(["run_code_"]));
    assert!(without_ours.get("run_code_").is_none());
}

#[tokio::test]
async fn the_tool_skill_is_listed_but_not_declared() {
    let builder = Shop::default()
        .builder()
        .skill(Skill::new("trip", "Packs.", "Pack."));
    let toolkit = builder.build().await.unwrap().with_code_mode();

    let description = description_of_run_code(&toolkit);

    assert!(names(&toolkit).contains(&"skill".to_owned()));
    assert_has(&description, &[ADD]);
    assert!(!description.contains("skill("), "{description}");
}

#[tokio::test]
async fn the_limit_on_declarations_also_holds_for_the_catalogue_of_skills() {
    let mut limits = Limits::default();
    limits.catalogue_chars = 2000;
    let mut builder = Toolkit::builder().limits(limits);
    for number in 0..100 {
        builder = builder.skill(Skill::new(
            format!("s{number}"),
            "Packs. ".repeat(10),
            "Pack.",
        ));
    }

    let prompt = builder.build().await.unwrap().skills_prompt();

    assert!((1..=2000).contains(&prompt.len()), "{prompt}");
}
