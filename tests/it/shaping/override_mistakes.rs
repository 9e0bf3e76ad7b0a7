//! Overrides that would not do what their author thinks.

use toolnexus::toolkit::Override;
use toolnexus::{Value, json};

use super::site::{Site, text, with};
use crate::support::{assert_has, builder, names};

fn overriding(overrides: Value) -> Site {
    Site::with(json!({}), json!({ "overrides": overrides }))
}

#[tokio::test]
async fn a_correct_override_is_no_problem() {
    let overrides = json!({ "up_get": { "name": "customer", "preset": { "org": "acme" } } });
    let settings = json!({
        "overrides": overrides,
        "approval": { "tools": ["up_get", "customer"] },
        "endpoints": { "sales": { "tools": ["customer"] }, "short": ["customer"] },
    });
    let site = Site::with(json!({}), settings);

    for checked in [site.check().await, site.check_offline().await] {
        assert_eq!((checked.status, &*checked.problems), (0, ""));
    }
}

#[tokio::test]
async fn an_override_of_a_missing_tool_is_reported() {
    let renamed = overriding(json!({ "up_gte": { "name": "customer" } }))
        .check()
        .await;
    let preset = overriding(json!({ "up_gte": { "preset": { "org": "a" } } }))
        .check()
        .await;

    let message = "an override is for `up_gte`, and there is no such tool; did you mean `up_get`";
    assert_has(renamed.problems, &["warning: ", message]);
    assert_has(preset.problems, &["error: ", message]);
    assert_eq!((renamed.status, preset.status), (0, 1));
}

#[tokio::test]
async fn a_tool_is_withheld_if_its_override_names_a_missing_argument() {
    for (change, mistake) in [
        (
            json!({ "preset": { "orgg": "a" } }),
            "presets `orgg`, which is no argument of it; did you mean `org`",
        ),
        (
            json!({ "constrain": { "properties": { "max": { "maximum": 1 } } } }),
            "constrains `max`",
        ),
        (
            json!({ "constrain": { "required": ["org"] }, "preset": { "org": "a" } }),
            "both presets and constrains",
        ),
    ] {
        let site = overriding(json!({ "up_get": change }));

        let checked = site.check().await;
        let toolkit = site.toolkit().await;

        assert_eq!(checked.status, 1);
        assert_has(checked.problems, &["`up_get` is withheld", mistake]);
        assert_eq!(names(&toolkit), ["up_put"]);
        let error = text(&toolkit, "up_get", json!({})).await;
        assert_has(&error, &["is withheld"]);
        assert!(!error.contains("org"), "{error}");
    }
}

#[tokio::test]
async fn a_malformed_override_stops_start_up() {
    let constrain = |schema| json!({ "up_get": { "constrain": schema } });
    for (overrides, cause) in [
        (
            json!({ "up_get": { "presets": {} } }),
            "did you mean `preset`",
        ),
        (
            json!({ "up_get": { "hints": { "readonly": true } } }),
            "did you mean `readOnly`",
        ),
        (
            json!({ "up_get": { "name": "a b" } }),
            "`a b` is no tool name",
        ),
        (
            json!({ "up_get": { "name": "x" }, "up_put": { "name": "x" } }),
            "both give the name `x`",
        ),
        (
            json!({ "up_get": { "preset": { "org": "${NOT_SET_ANYWHERE}" } } }),
            "is not set",
        ),
        (
            constrain(json!({ "properties": { "id": { "maximun": 1 } } })),
            "did you mean `maximum`",
        ),
        (
            constrain(json!({ "org": { "enum": ["a"] } })),
            "go under `properties`",
        ),
        (
            constrain(json!({ "properties": { "id": { "maximum": "1" } } })),
            "`constrain`",
        ),
        (
            constrain(json!({ "$ref": "http://127.0.0.1:9/schema" })),
            "`constrain`",
        ),
    ] {
        let error = overriding(overrides).builder().build().await.unwrap_err();

        assert_has(error, &[cause]);
    }
}

#[tokio::test]
async fn a_malformed_override_in_code_stops_start_up() {
    let change = Override::new().constrain(json!({ "maxLenght": 1 }));

    let error = builder()
        .override_tool("add", change)
        .build()
        .await
        .unwrap_err();

    assert_has(
        error,
        &["the override of `add`", "did you mean `maxLength`"],
    );
}

#[tokio::test]
async fn an_override_where_it_would_be_ignored_is_reported() {
    let site = Site::new();
    let entry = |more| json!({ "mcpServers": { "up": site.entry(more) } });
    for (change, status) in [
        (json!({ "name": "greet" }), 0),
        (json!({ "preset": { "a": 1 } }), 1),
    ] {
        let tools = json!({ "hello": change });
        for config in [
            entry(json!({ "tools": tools })),
            entry(json!({ "overrides": tools })),
            with(entry(json!({})), json!({ "tools": tools })),
            with(entry(json!({})), json!({ "mcpServer": { "tools": tools } })),
            json!({ "agents": { "lib": { "card": "http://127.0.0.1:9", "tools": tools } } }),
        ] {
            site.write("mcp.json", &config);

            let checked = site.check_offline().await;

            assert_has(
                checked.problems,
                &[".hello`; write it under `toolnexus.overrides`"],
            );
            assert_eq!(checked.status, status, "{config}");
        }
    }
}

#[tokio::test]
async fn a_setting_that_has_slipped_out_of_its_block_stops_start_up() {
    let site = Site::new();
    for setting in [
        json!({ "overrides": { "up_get": { "name": "customer" } } }),
        json!({ "endpoints": { "sales": { "tools": ["up_*"] } } }),
        json!({ "lock": "toolnexus.lock" }),
        json!({ "redact": { "patterns": ["x"] } }),
    ] {
        site.write("mcp.json", with(json!({ "mcpServers": {} }), setting));

        let error = site.builder().build().await.unwrap_err();

        assert_has(error, &["has no effect at the top level"]);
    }
}

#[tokio::test]
async fn a_rule_that_a_new_name_has_escaped_is_reported() {
    let settings = json!({
        "overrides": { "up_get": { "name": "customer" } },
        "access": [{ "callers": ["*"], "tools": ["up_*"] }],
    });

    let checked = Site::with(json!({}), settings).check().await;

    assert_has(
        checked.problems,
        &["an access rule allows `up_get`, but not `customer`"],
    );
}

#[tokio::test]
async fn a_reload_with_a_mistake_keeps_the_old_override() {
    let site = overriding(json!({ "up_get": { "name": "customer" } }));
    let toolkit = site.toolkit().await;

    let twice = json!({ "up_get": { "name": "x" }, "up_put": { "name": "x" } });
    site.configure(json!({}), json!({ "overrides": twice }));

    assert!(toolkit.reload().is_err());
    assert_eq!(names(&toolkit), ["customer", "up_put"]);
}
