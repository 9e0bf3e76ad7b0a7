//! The console's search of the audit, in an app that has no database.

use toolnexus::{App, Audit, Value, json};

use super::Console;
use crate::support::{builder, mcp_and_a2a, serve, tokens, wait_until};

fn app() -> App {
    let app = mcp_and_a2a(builder()).console(true);
    app.authenticate(tokens()).operator("ann")
}

/// The subject of each record of a page.
fn tools(page: &Value) -> Vec<&str> {
    let records = page["records"].as_array().unwrap().iter();
    records.map(|it| it["tool"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn only_an_operator_may_search_the_audit() {
    let server = serve(app()).await;

    assert_eq!(
        Console::of(&server, "bob")
            .status("audit", &json!({}))
            .await,
        403
    );
    assert_eq!(
        Console::of(&server, "ann")
            .status("audit", &json!({}))
            .await,
        200
    );
}

#[tokio::test]
async fn the_audit_is_searched_newest_first_and_by_each_filter() {
    let server = serve(app()).await;
    let ann = Console::of(&server, "ann");
    let bob = Console::of(&server, "bob");
    bob.call("refuse", json!({})).await;
    for _ in 0..60 {
        bob.call("whoami", json!({})).await;
    }
    ann.call("picture", json!({})).await;
    wait_until(async || tools(&ann.get("audit").await).first() == Some(&"picture")).await;

    let first = ann.get("audit").await;
    let second = ann
        .get_with("audit", &json!({ "before": first["next"] }))
        .await;
    assert_eq!((tools(&first).len(), tools(&second).len()), (50, 12));
    assert_eq!(second["next"], Value::Null);

    for (filters, expected) in [
        (json!({ "caller": "ann" }), &["picture"][..]),
        (json!({ "tool": "re*" }), &["refuse"]),
        (json!({ "tool": "refuse", "caller": "ann" }), &[]),
        (json!({ "outcome": "failed", "kind": "call" }), &["refuse"]),
        (json!({ "kind": "approval" }), &[]),
        (
            json!({ "since": first["records"][0]["time"] }),
            &["picture"],
        ),
    ] {
        let page = ann.get_with("audit", &filters).await;
        assert_eq!(tools(&page), expected, "{filters}");
    }
}

#[tokio::test]
async fn the_latest_8_mib_of_events_are_kept() {
    let audit = Audit::to(|_| ()).with_arguments();
    let server = serve(app().audit(audit)).await;
    let ann = Console::of(&server, "ann");
    // With the rest of its event, each call takes a little less than 1 MiB.
    let name = "x".repeat(1000 * 1024);
    for _ in 0..10 {
        ann.call("add", json!({ "a": name })).await;
    }
    ann.call("picture", json!({})).await;
    wait_until(async || tools(&ann.get("audit").await).first() == Some(&"picture")).await;

    let mut kept = 0;
    let mut filters = json!({ "tool": "add" });
    loop {
        let mut page = ann.get_with("audit", &filters).await;
        kept += tools(&page).len();
        if page["next"].is_null() {
            break;
        }
        filters["before"] = page["next"].take();
    }

    assert_eq!(kept, 8);
}

#[tokio::test]
async fn an_audit_that_is_off_is_not_kept_for_the_console() {
    let server = serve(app().audit(Audit::off())).await;

    assert_eq!(Console::of(&server, "ann").get("audit").await, Value::Null);
}
