//! A tool must neither escape its override nor get another's by a change of name.

use toolnexus::{Value, json};

use super::site::{Site, open, reload, seen, text};
use crate::support::{assert_has, names};

fn presetting(tool: &str) -> Value {
    json!({ "overrides": { tool: { "preset": { "org": "acme" } } } })
}

#[tokio::test]
async fn a_tool_that_loses_its_name_in_a_clash_is_withheld() {
    let (site, first) = (Site::new(), Site::new());
    let bare = json!({ "prefix": false });
    let servers = json!({ "first": first.entry(bare.clone()), "up": site.entry(bare) });
    site.write(
        "mcp.json",
        json!({ "mcpServers": servers, "toolnexus": presetting("get") }),
    );

    let toolkit = site.toolkit().await;

    assert!(!names(&toolkit).iter().any(|name| name.starts_with("get_")));
    assert_eq!(
        seen(&toolkit, "get", json!({ "id": 1 })).await["arguments"]["org"],
        "acme"
    );
    assert_has(
        site.check().await.problems,
        &["is withheld", "is written for `get`"],
    );
}

#[tokio::test]
async fn a_tool_is_withheld_if_a_new_prefix_takes_it_from_its_override() {
    let site = Site::with(json!({}), presetting("up_get"));
    let toolkit = site.toolkit().await;

    site.configure(json!({ "prefix": "crm" }), presetting("up_get"));
    reload(&toolkit).await;

    assert_eq!(names(&toolkit), ["crm_put"]);
    assert_has(text(&toolkit, "crm_get", json!({})).await, &["is withheld"]);
}

#[tokio::test]
async fn a_server_with_no_prefix_cannot_stand_in_for_one_that_is_down() {
    let site = Site::new();
    site.define(json!([open("crm_get"), open("put")]));
    let servers = json!({
        "crm": { "command": [site.join("missing")] },
        "up": site.entry(json!({ "prefix": false })),
    });
    site.write(
        "mcp.json",
        json!({ "mcpServers": servers, "toolnexus": presetting("crm_get") }),
    );
    let toolkit = site.toolkit().await;

    assert_has(
        text(&toolkit, "crm_get", json!({})).await,
        &["`crm` is down"],
    );
    assert_eq!(names(&toolkit), ["put"]);
}

#[tokio::test]
async fn a_new_name_that_another_tool_has_is_reported() {
    let check = async |overrides| {
        let site = Site::with(json!({}), json!({ "overrides": overrides }));
        site.check().await.problems
    };

    let hiding = check(json!({ "up_get": { "name": "up_put" } })).await;
    let swapping = json!({ "up_get": { "name": "up_put" }, "up_put": { "name": "up_get" } });

    assert_has(
        hiding,
        &["gives `up_get` the name `up_put`, which another tool has"],
    );
    assert_eq!(check(swapping).await, "");
}

#[tokio::test]
async fn an_override_of_a_new_name_is_told_the_original() {
    let overrides = json!({ "up_get": { "name": "customer" }, "customer": { "title": "One" } });

    let checked = Site::with(json!({}), json!({ "overrides": overrides }))
        .check()
        .await;

    assert_has(
        checked.problems,
        &["write it for the original name, `up_get`"],
    );
}

#[tokio::test]
async fn a_server_with_no_prefix_gets_the_name_and_the_override_of_another_that_is_down() {
    let site = Site::new();
    let servers = json!({
        "first": { "command": [site.join("missing")], "prefix": false },
        "up": site.entry(json!({ "prefix": false })),
    });
    site.write(
        "mcp.json",
        json!({ "mcpServers": servers, "toolnexus": presetting("get") }),
    );

    let seen = seen(&site.toolkit().await, "get", json!({ "id": 1 })).await;

    assert_eq!(seen["arguments"]["org"], "acme");
}

#[tokio::test]
async fn only_one_of_two_tools_with_one_name_is_served() {
    let overrides = json!({ "up_get": { "name": "up_put" } });
    let site = Site::with(json!({}), json!({ "overrides": overrides }));

    assert_eq!(names(&site.toolkit().await), ["up_put"]);
}

#[tokio::test]
async fn a_change_from_one_chosen_prefix_to_another_is_noticed_only_by_check() {
    let site = Site::with(json!({ "prefix": "crm" }), presetting("crm_get"));
    let toolkit = site.toolkit().await;
    let before = seen(&toolkit, "crm_get", json!({ "id": 1 })).await;

    site.configure(json!({ "prefix": "sales" }), presetting("crm_get"));
    reload(&toolkit).await;

    let after = seen(&toolkit, "sales_get", json!({ "id": 1, "org": "other" })).await;
    assert_eq!(before["arguments"]["org"], "acme");
    assert_eq!(after["arguments"]["org"], "other");
    assert_has(
        site.check().await.problems,
        &["error: an override is for `crm_get`"],
    );
}
