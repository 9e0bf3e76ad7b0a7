//! What a local server inherits.

use toolnexus::{Value, json};

use super::site::{Checked, Site, reload, seen, text, with};
use crate::support::{assert_has, builder, closed_port, mcp_and_a2a, run, serve, write};

const VARIABLES: [(&str, &str); 4] = [
    ("HOME", "/home/ann"),
    ("CRM_TOKEN", "crm"),
    ("AWS_REGION", "north"),
    ("OWN_TOKEN", "own"),
];

/// Returns those of [`VARIABLES`] that a server with `more` in its entry gets.
async fn inherited(more: Value, settings: Value) -> Vec<&'static str> {
    let site = Site::with(more, settings);
    let seen = run(site.program(&["call", "up_put"]).envs(VARIABLES), "")
        .await
        .json();
    assert!(seen["env"]["PATH"].is_string());
    let names = VARIABLES.into_iter().map(|(name, _)| name);
    names.filter(|name| seen["env"][name].is_string()).collect()
}

#[tokio::test]
async fn a_server_inherits_what_its_entry_says() {
    for (entry, expected) in [
        (
            json!({}),
            vec!["HOME", "CRM_TOKEN", "AWS_REGION", "OWN_TOKEN"],
        ),
        (json!({ "inheritEnv": false }), vec!["HOME"]),
        (
            json!({ "inheritEnv": ["AWS_*"] }),
            vec!["HOME", "AWS_REGION"],
        ),
        (
            json!({ "inheritEnv": false, "env": { "OWN_TOKEN": "${OWN_TOKEN}" } }),
            vec!["HOME", "OWN_TOKEN"],
        ),
        (
            json!({ "env": { "CRM_TOKEN": null } }),
            vec!["HOME", "AWS_REGION", "OWN_TOKEN"],
        ),
        (
            json!({ "env_vars": ["OWN_TOKEN"] }),
            vec!["HOME", "OWN_TOKEN"],
        ),
    ] {
        assert_eq!(
            inherited(entry.clone(), json!({})).await,
            expected,
            "{entry}"
        );
    }
}

#[tokio::test]
async fn the_programs_own_secret_is_inherited_only_by_its_exact_name() {
    let auth = json!({ "auth": { "tokens": { "ci": "${input:own-token}" } } });

    let by_pattern = inherited(json!({ "inheritEnv": ["OWN_*"] }), auth.clone()).await;
    let by_name = inherited(json!({ "inheritEnv": ["OWN_TOKEN"] }), auth).await;

    assert_eq!(by_pattern, ["HOME"]);
    assert_eq!(by_name, ["HOME", "OWN_TOKEN"]);
}

#[tokio::test]
async fn check_says_when_a_server_inherits_what_another_is_given() {
    let site = Site::new();
    let headers = json!({ "Authorization": "Bearer ${CRM_TOKEN}", "X-Home": "${HOME}" });
    let url = "http://127.0.0.1:9";
    let check = async |entry: Value, mut config: Value| {
        config["mcpServers"]["up"] = site.entry(entry);
        site.write("mcp.json", config);
        Checked::of(
            site.program(&["check", "--offline", "--json"])
                .envs(VARIABLES),
        )
        .await
    };

    for config in [
        json!({ "mcpServers": { "crm": { "url": url, "headers": headers } } }),
        json!({ "agents": { "crm": { "card": url, "headers": headers } } }),
        json!({ "toolnexus": { "http": { "crm": { "url": url, "headers": headers } } } }),
    ] {
        let checked = check(json!({}), config.clone()).await;
        assert_eq!(checked.status, 0);
        assert_has(
            checked.problems,
            &["`up` inherits `CRM_TOKEN`, which the config gives to `crm`; set"],
        );

        for entry in [
            json!({ "inheritEnv": false }),
            json!({ "inheritEnv": ["CRM_TOKEN"] }),
            json!({ "env": { "TOKEN": "${CRM_TOKEN}" } }),
        ] {
            assert_eq!(check(entry, config.clone()).await.problems, "");
        }
    }
}

#[tokio::test]
async fn a_mistake_in_what_confines_a_server_fails_its_entry() {
    for (entry, cause) in [
        (
            json!({ "inheritEnv": "none" }),
            "`true`, `false` or a list of names",
        ),
        (json!({ "inheritEnvs": false }), "did you mean `inheritEnv`"),
        (
            json!({ "sandboxEnable": true }),
            "did you mean `sandboxEnabled`",
        ),
        (json!({ "sandboxEnabled": "maybe" }), "`true` or `false`"),
        (
            json!({ "sandbox": "strict" }),
            "an object with `filesystem` or `network`",
        ),
        (
            json!({ "sandbox": { "filesystem": { "denyReed": ["/"] } } }),
            "did you mean `filesystem.denyRead`",
        ),
        (
            json!({ "sandbox": { "denyRead": ["/"] } }),
            "cannot be enforced",
        ),
        (
            json!({ "sandbox": { "filesystem": { "denyRead": ["${NOT_SET_ANYWHERE}"] } } }),
            "is not set",
        ),
        (
            json!({ "sandbox": { "network": { "deniedDomains": ["https://a.example/"] } } }),
            "is no domain",
        ),
        (
            json!({ "experimental_environment": "remote" }),
            "on another machine",
        ),
    ] {
        let site = Site::with(entry, json!({}));

        let checked = site.check().await;

        assert_eq!(checked.status, 1);
        assert_has(checked.problems, &[cause]);
        assert!(site.events().is_empty(), "{cause}");
    }
}

#[tokio::test]
async fn a_server_does_not_start_without_bubblewrap() {
    let site = Site::with(json!({ "sandboxEnabled": true }), json!({}));

    let ended = run(
        site.program(&["call", "up_put"]).env("PATH", &site.path),
        "",
    )
    .await;

    assert_eq!(ended.status, 1);
    assert_has(
        ended.stdout,
        &["its sandbox cannot be enforced", "bubblewrap"],
    );
    assert!(site.events().is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_server_does_not_start_where_bubblewrap_is_not_allowed_to_work() {
    use std::os::unix::fs::PermissionsExt as _;

    let site = Site::with(json!({ "sandboxEnabled": true }), json!({}));
    let script = site.write(
        "bwrap",
        "#!/bin/sh\necho 'bwrap: no namespaces here' >&2\nexit 1\n",
    );
    std::fs::set_permissions(script, std::fs::Permissions::from_mode(0o755)).unwrap();

    let ended = run(
        site.program(&["call", "up_put"]).env("PATH", &site.path),
        "",
    )
    .await;

    assert_has(
        ended.stdout,
        &["its sandbox cannot be enforced: bubblewrap: no namespaces here"],
    );
    assert!(site.events().is_empty());
}

#[tokio::test]
async fn rules_for_a_sandbox_that_no_server_has_are_reported() {
    let site = Site::new();
    let sandbox = json!({ "filesystem": { "denyRead": ["/"] } });
    site.write(
        "mcp.json",
        json!({ "servers": { "up": site.entry(json!({})) }, "sandbox": sandbox }),
    );

    assert_has(
        site.check_offline().await.problems,
        &["`sandbox` confines nothing"],
    );
}

#[tokio::test]
async fn a_broken_attempt_to_confine_a_running_server_stops_it() {
    let site = Site::with(json!({}), json!({}));
    let toolkit = site.toolkit().await;

    site.configure(
        json!({ "sandbox": { "filesystem": { "denyReed": [] } } }),
        json!({}),
    );
    reload(&toolkit).await;
    assert!(toolkit.tools().is_empty());

    site.configure(json!({}), json!({}));
    reload(&toolkit).await;
    seen(&toolkit, "up_put", json!({})).await;
}

#[tokio::test]
async fn a_sandbox_has_no_effect_on_a_remote_server() {
    let remote = serve(mcp_and_a2a(builder())).await;
    let entry = json!({ "url": format!("{}/mcp", remote.url()), "sandboxEnabled": true });
    let site = Site::new();
    site.write("mcp.json", json!({ "mcpServers": { "up": entry } }));

    let caller = text(&site.toolkit().await, "up_whoami", json!({})).await;

    assert_eq!(caller, "anonymous");
}

#[tokio::test]
async fn a_server_does_not_inherit_the_url_of_a_postgresql_store() {
    let site = Site::with(json!({}), json!({ "store": "${OWN_TOKEN}" }));
    let url = closed_port().replace("http:", "postgres:") + "/tasks";

    let ended = run(site.program(&["call", "up_put"]).env("OWN_TOKEN", url), "").await;

    assert!(ended.json()["env"]["PATH"].is_string());
    assert_eq!(ended.json()["env"].get("OWN_TOKEN"), None);
}

#[tokio::test]
async fn a_server_inherits_no_secret_of_any_model_webhook_or_grant() {
    let url = closed_port();
    let plain = json!({ "baseUrl": url, "model": "m" });
    let model = with(plain.clone(), json!({ "apiKey": "${OWN_TOKEN}" }));
    let with_fallback = with(plain.clone(), json!({ "fallback": [model] }));
    let webhook = json!({ "url": url, "headers": { "X-Key": "${OWN_TOKEN}" } });
    let granting = |more| {
        let oauth = json!({ "grant": "token_exchange", "clientId": "a", "tokenUrl": url });
        json!({ "mcpServers": { "crm": { "url": url, "oauth": with(oauth, more) } } })
    };
    let provider = json!({ "tokenUrl": url, "clientId": "b", "clientSecret": "${OWN_TOKEN}" });

    for mut config in [
        json!({ "toolnexus": { "llm": plain, "models": { "fast": model } } }),
        json!({ "toolnexus": { "llm": with_fallback } }),
        json!({ "toolnexus": { "approval": { "webhook": webhook } } }),
        granting(json!({ "privateKey": "${OWN_TOKEN}" })),
        granting(json!({ "subjectToken": "${OWN_TOKEN}" })),
        granting(json!({ "identityProvider": provider })),
    ] {
        let site = Site::new();
        config["mcpServers"]["up"] = site.entry(json!({}));
        site.write("mcp.json", &config);

        let seen = run(site.program(&["call", "up_put"]).envs(VARIABLES), "")
            .await
            .json();

        assert_eq!(seen["env"]["AWS_REGION"], "north", "{config}");
        assert_eq!(seen["env"].get("OWN_TOKEN"), None, "{config}");
    }
}

#[tokio::test]
async fn a_server_that_inherits_nothing_still_gets_its_env_file() {
    let site = Site::with(
        json!({ "inheritEnv": false, "envFile": "up.env" }),
        json!({}),
    );
    site.write("up.env", "STAGE=test");

    let seen = site.run(&["call", "up_put"]).await.json();

    assert_eq!(seen["env"]["STAGE"], "test");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_server_with_an_allowed_domain_does_not_start_without_socat() {
    use std::os::unix::fs::PermissionsExt as _;

    let sandbox = json!({ "network": { "allowedDomains": ["a.invalid"] } });
    let site = Site::with(json!({ "sandbox": sandbox }), json!({}));
    let script = site.write("bwrap", "#!/bin/sh\nexit 1\n");
    std::fs::set_permissions(script, std::fs::Permissions::from_mode(0o755)).unwrap();

    let ended = run(
        site.program(&["call", "up_put"]).env("PATH", &site.path),
        "",
    )
    .await;

    assert_has(
        ended.stdout,
        &["its sandbox cannot be enforced", "`socat` was not found"],
    );
    assert!(site.events().is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_path_of_a_rule_starts_at_the_cwd_the_workspace_or_the_home_folder() {
    for (entry, path, expected) in [
        (json!({}), "*.pem", "*.pem"),
        (json!({ "cwd": "work" }), "*.pem", "work/*.pem"),
        (json!({ "cwd": "work" }), "~/*.pem", "home/*.pem"),
    ] {
        let sandbox = json!({ "sandbox": { "filesystem": { "denyRead": [path] } } });
        let site = Site::with(with(entry, sandbox), json!({}));
        site.write("work/note", "a note");
        let mut check = site.program(&["check", "--json"]);

        let checked = Checked::of(check.env("HOME", site.join("home"))).await;

        // A wildcard is refused, with the whole path.
        assert_has(
            checked.problems,
            &[&format!("has {},", site.join(expected).display())],
        );
    }
}

#[tokio::test]
async fn a_server_does_not_inherit_the_client_secret_of_an_api() {
    let url = closed_port();
    let schemes = json!({ "securitySchemes": { "oauth": { "type": "oauth2" } } });
    let document = json!({ "openapi": "3.1.0", "paths": {}, "components": schemes });
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "api.json", document.to_string());
    let client = json!({ "clientId": "a", "clientSecret": "${OWN_TOKEN}", "tokenUrl": url });
    let api = json!({ "document": file, "baseUrl": url, "clientCredentials": { "oauth": client } });

    let names = inherited(json!({}), json!({ "openapi": { "shop": api } })).await;

    assert_eq!(names, ["HOME", "CRM_TOKEN", "AWS_REGION"]);
}
