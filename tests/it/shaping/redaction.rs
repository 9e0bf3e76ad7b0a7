//! Secrets in what tools return.

use std::sync::{Arc, Mutex};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use toolnexus::toolkit::Redaction;
use toolnexus::{
    Context, FnTool, McpServer, Outcome, Prompt, Resource, ToolError, ToolHooks, ToolSpec, Toolkit,
    ToolkitBuilder, Value, async_trait, json,
};

use super::overrides::through_every_consumer;
use super::site::{Site, reload, text};
use crate::mcp::Client;
use crate::support::{MOCK, assert_has, builder, mcp_and_a2a, run, serve, suspended};

const SECRET: &str = "s3cret/\"quoted\"+value";

/// A site whose server is given [`SECRET`] from a file.
fn site(settings: Value) -> Site {
    let site = Site::with(json!({ "env": { "TOKEN": "{file:token}" } }), settings);
    site.write("token", SECRET);
    site
}

fn saying(text: &str) -> Value {
    json!({ "result": { "content": [{ "type": "text", "text": text }] } })
}

async fn echo(toolkit: &Toolkit, words: &str) -> String {
    text(toolkit, "up_put", saying(words)).await
}

#[tokio::test]
async fn a_secret_reaches_no_consumer() {
    let site = site(json!({}));

    for result in through_every_consumer(|| site.builder(), "up_put", json!({})).await {
        assert_has(&result, &[r#""TOKEN":"***""#]);
        assert!(!result.contains("s3cret"), "{result}");
    }
}

#[tokio::test]
async fn a_server_cannot_print_the_secrets_of_others_and_can_print_ordinary_values() {
    let site = Site::new();
    let other =
        json!({ "url": "http://127.0.0.1:9", "headers": { "X-Key": "${CRM}" }, "enabled": false });
    let env = json!({ "ROOT": "${PROJECT}", "DB": "${DATABASE_URL}" });
    let entry = json!({ "inheritEnv": ["*", "CI"], "env": env });
    let config = json!({
        "mcpServers": { "up": site.entry(entry), "crm": other },
        "toolnexus": { "auth": { "tokens": { "ci": "${CI}" } } },
    });
    site.write("mcp.json", config);
    let variables = [
        ("CRM", "crm-value"),
        ("CI", "ci-value"),
        ("PROJECT", "/home/ann/project"),
        ("DATABASE_URL", "postgres://ann:hunter22@db/shop"),
    ];

    let seen = run(site.program(&["call", "up_put"]).envs(variables), "")
        .await
        .json();

    let values = ["CRM", "CI", "ROOT", "DB"].map(|name| seen["env"][name].clone());
    assert_eq!(
        values,
        [
            "***",
            "***",
            "/home/ann/project",
            "postgres://ann:***@db/shop"
        ]
    );
}

#[tokio::test]
async fn a_secret_is_found_in_every_part_of_a_result() {
    let site = site(json!({}));
    let toolkit = site.toolkit().await;
    let file = |bytes: &[u8]| {
        let resource = json!({ "uri": "x://f", "blob": BASE64_STANDARD.encode(bytes) });
        json!({ "type": "resource", "resource": resource })
    };
    let result = |secret: &str| {
        json!({
            "content": [
                { "type": "text", "text": secret, "annotations": { "priority": 1 } },
                { "type": "resource_link", "uri": format!("x://f?{secret}"), "name": "f" },
                file(format!("TOKEN={secret}").as_bytes()),
                file(&[b"\xff", secret.as_bytes()].concat()),
            ],
            "structuredContent": { "deep": [{ "value": secret }], secret: 1 },
            "_meta": { "note": secret },
        })
    };

    let Outcome::Done(output) = toolkit
        .execute("up_put", json!({ "result": result(SECRET) }))
        .await
    else {
        panic!("the call succeeds");
    };

    assert_eq!(json!(output), result("***"));
}

#[tokio::test]
async fn a_secret_is_found_in_the_forms_that_programs_print() {
    let site = site(json!({}));
    let toolkit = site.toolkit().await;

    assert_eq!(
        echo(&toolkit, &json!([SECRET]).to_string()).await,
        r#"["***"]"#
    );
    assert_eq!(
        echo(&toolkit, "?k=s3cret%2F%22quoted%22%2Bvalue").await,
        "?k=***"
    );
    for user in ["a", "ab", "abc"] {
        let header = BASE64_STANDARD.encode(format!("{user}:{SECRET}"));
        assert_has(echo(&toolkit, &header).await, &["***"]);
    }
}

#[tokio::test]
async fn errors_progress_and_log_messages_are_redacted() {
    let site = site(json!({ "redact": [r"card-\d+"] }));
    let server = serve(mcp_and_a2a(site.builder())).await;
    let words = format!("{SECRET} card-42");
    let mut failure = saying(&words);
    failure["result"]["isError"] = true.into();

    for client in Client::both(server.url()).await {
        for arguments in [
            failure.clone(),
            json!({ "error": { "code": 1, "message": words, "data": words } }),
            json!({ "report": words, "result": { "content": [] } }),
        ] {
            let meta = json!({ "progressToken": 1, "io.modelcontextprotocol/logLevel": "info" });
            let params = json!({ "name": "up_put", "arguments": arguments, "_meta": meta });

            let all = format!("{:?}", client.converse("tools/call", params, &[]).await);

            assert_has(&all, &["*** ***"]);
            assert!(
                !all.contains("s3cret") && !all.contains("card-"),
                "{client}: {all}"
            );
        }
    }
}

#[tokio::test]
async fn patterns_and_values_are_redacted_from_the_programs_own_tools_and_prompts() {
    let say = || {
        FnTool::new(ToolSpec::new("say", ""), async |_, _| {
            Ok(json!({ "card": 4111_1111_1111_1111_u64, "note": "id 123-45 of Zed" }))
        })
    };
    let redaction = Redaction::new()
        .patterns([r"\d{16}", r"\d{3}-\d{2}"])
        .values(["Zed"]);
    let builder = Toolkit::builder().tool(say()).prompt(Prompt::new(say()));
    let toolkit = builder.redact(redaction).build().await.unwrap();

    assert_eq!(
        text(&toolkit, "say", json!({})).await,
        r#"{"card":"***","note":"id *** of ***"}"#
    );
    let prompt = format!("{:?}", toolkit.get_prompt("say", json!({})).await);
    assert!(
        prompt.contains("***") && !prompt.contains("Zed"),
        "{prompt}"
    );
}

#[tokio::test]
async fn overlapping_matches_leave_nothing_of_either() {
    let site = site(json!({ "redact": { "values": ["abcd", "cdef"], "patterns": ["fg"] } }));

    assert_eq!(echo(&site.toolkit().await, "x abcdefg y").await, "x *** y");
}

#[tokio::test]
async fn a_rotated_secret_and_the_one_before_it_are_both_redacted() {
    let site = site(json!({}));
    let toolkit = site.toolkit().await;

    site.write("token", "the-next-one");
    reload(&toolkit).await;

    assert_eq!(
        echo(&toolkit, &format!("{SECRET} the-next-one")).await,
        "*** ***"
    );
}

#[tokio::test]
async fn a_value_can_be_declared_no_secret_and_the_settings_reload() {
    let site = site(json!({}));
    let toolkit = site.toolkit().await;

    let redact = json!({ "except": ["{file:token}"], "patterns": ["(?i)ann"] });
    site.configure(
        json!({ "env": { "TOKEN": "{file:token}" } }),
        json!({ "redact": redact }),
    );
    reload(&toolkit).await;

    assert_eq!(
        echo(&toolkit, &format!("{SECRET} ANN")).await,
        format!("{SECRET} ***")
    );
}

#[tokio::test]
async fn a_secret_that_is_preset_or_given_in_code_is_redacted() {
    let site = Site::new();
    let token = site.write("token", SECRET);
    let preset = site.write("preset", "preset-value");
    let server = McpServer::local(
        "up",
        [MOCK, "defined", site.join("tools.json").to_str().unwrap()],
    );
    let overrides =
        json!({ "up_put": { "preset": { "key": format!("{{file:{}}}", preset.display()) } } });
    let builder = Toolkit::builder()
        .server(server.env("TOKEN", format!("{{file:{}}}", token.display())))
        .config(json!({ "toolnexus": { "overrides": overrides } }));

    let result = text(&builder.build().await.unwrap(), "up_put", json!({})).await;

    assert_has(result, &[r#""key":"***""#, r#""TOKEN":"***""#]);
}

#[tokio::test]
async fn one_toolkits_secrets_are_nothing_to_another() {
    let (first, second) = (site(json!({})), Site::with(json!({}), json!({})));
    let _with_secret = first.toolkit().await;

    assert_eq!(echo(&second.toolkit().await, SECRET).await, SECRET);
}

#[tokio::test]
async fn a_bad_pattern_stops_start_up() {
    for (pattern, cause) in [
        ("(a", "unclosed group"),
        ("a*", "it matches the empty text"),
    ] {
        let site = site(json!({ "redact": [pattern] }));

        assert_has(site.builder().build().await.unwrap_err(), &[pattern, cause]);
    }
}

#[tokio::test]
async fn a_secret_is_found_as_each_language_escapes_it() {
    let site = site(json!({ "redact": { "values": ["pä/ss w+rd(<!~"] } }));
    let toolkit = site.toolkit().await;

    for form in [
        "p%C3%A4/ss%20w%2Brd%28%3C%21~",
        "p%C3%A4%2Fss+w%2Brd%28%3C%21~",
        "p%C3%A4%2Fss%20w%2Brd(%3C!~",
        "p%C3%A4%2Fss+w%2Brd%28%3C%21%7E",
        r"p\u00e4/ss w+rd(<!~",
        r"p\u00e4\/ss w+rd(<!~",
        r"pä/ss w+rd(\u003c!~",
    ] {
        assert_eq!(echo(&toolkit, form).await, "***", "{form}");
    }
}

#[tokio::test]
async fn a_secret_that_is_valid_base64_is_not_taken_for_a_file() {
    let site = site(json!({ "redact": { "values": ["abcd1234"] } }));
    let structured = json!({ "uri": "x://key", "data": "abcd1234" });
    let arguments = json!({ "result": { "content": [], "structuredContent": structured } });

    let outcome = site.toolkit().await.execute("up_put", arguments).await;

    let Outcome::Done(output) = outcome else {
        panic!("the call succeeds");
    };
    assert_eq!(json!(output)["structuredContent"]["data"], "***");
}

#[tokio::test]
async fn an_error_keeps_no_secret_in_its_cause_or_where_it_is_clipped() {
    let site = site(json!({}));
    let toolkit = site.toolkit().await;
    let cause = json!({ "code": -32000, "message": "refused", "data": { "token": SECRET } });
    // The message is clipped somewhere in one of these.
    let long = |padding| format!("{}{}", "x".repeat(padding), SECRET.repeat(200));
    let clipped = [0, 7, 14].map(|padding| json!({ "code": -32000, "message": long(padding) }));

    for error in clipped.into_iter().chain([cause]) {
        let outcome = toolkit.execute("up_put", json!({ "error": error })).await;

        let Outcome::Failed(error) = outcome else {
            panic!("the call fails");
        };
        assert!(!format!("{error:?}").contains("s3cret"), "{error:?}");
    }
}

#[tokio::test]
async fn a_short_value_prose_from_a_file_and_a_value_that_is_written_out_are_no_secrets() {
    let env = json!({
        "A_TOKEN": "${FIVE}",
        "B_TOKEN": "${SIX}",
        "C_TOKEN": "written-out",
        "WORD": "{file:word}",
        "PROSE": "{file:prose}",
    });
    let site = Site::with(json!({ "env": env }), json!({}));
    site.write("word", "from-a-file");
    site.write("prose", "Be gentle, please.");
    let variables = [("FIVE", "qwxyz"), ("SIX", "qzxwvy")];

    let seen = run(site.program(&["call", "up_put"]).envs(variables), "")
        .await
        .json();

    let names = ["A_TOKEN", "B_TOKEN", "C_TOKEN", "WORD", "PROSE"];
    assert_eq!(
        names.map(|name| seen["env"][name].clone()),
        ["qwxyz", "***", "written-out", "***", "Be gentle, please."]
    );
}

fn leaking(name: &str) -> FnTool {
    FnTool::new(ToolSpec::new(name, "Says Zed."), async |_, _| {
        Ok("I am Zed")
    })
}

fn without_zed() -> ToolkitBuilder {
    Toolkit::builder().redact(Redaction::new().values(["Zed"]))
}

#[tokio::test]
async fn a_resource_is_redacted_and_a_definition_is_not() {
    let resource = Resource::new("say://it", leaking("it"));
    let builder = without_zed().resource(resource).tool(leaking("say"));
    let server = serve(mcp_and_a2a(builder)).await;

    for client in Client::both(server.url()).await {
        let read = client
            .get("resources/read", json!({ "uri": "say://it" }))
            .await;
        let listed = client.get("tools/list", json!({})).await;

        assert_eq!(read["contents"][0]["text"], "I am ***");
        assert_eq!(listed["tools"][0]["description"], "Says Zed.");
    }
}

/// Records the text of each outcome.
struct Witness(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl ToolHooks for Witness {
    async fn after(&self, _: &ToolSpec, outcome: &mut Outcome, _: &Context) {
        self.0.lock().unwrap().push(outcome.text());
    }
}

#[tokio::test]
async fn a_hook_sees_the_original_and_the_code_that_has_made_the_call_does_not() {
    let outer = FnTool::new(ToolSpec::new("outer", ""), async |_, cx: Context| {
        Ok(cx.call("say", json!({})).await?.text().to_uppercase())
    });
    let seen = Arc::new(Mutex::new(Vec::new()));
    let builder = without_zed().tool(leaking("say")).tool(outer);
    let toolkit = builder.hooks(Witness(seen.clone())).build().await.unwrap();

    text(&toolkit, "outer", json!({})).await;

    assert_eq!(*seen.lock().unwrap(), ["I am Zed", "I AM ***"]);
}

#[tokio::test]
async fn a_servers_question_is_not_redacted_though_its_result_is() {
    let remote = serve(mcp_and_a2a(builder())).await;
    let server = McpServer::remote("up", format!("{}/mcp", remote.url()));
    let toolkit = without_zed()
        .server(server)
        .attended()
        .build()
        .await
        .unwrap();
    let arguments = json!({ "id": "Zed" });

    let mut suspension = suspended(toolkit.execute("up_delete", arguments.clone()).await);
    assert_has(suspension.request().prompt(), &["Zed"]);

    suspension.answer(suspension.request().approve()).unwrap();
    let cx = Context::default().resuming(suspension);
    let outcome = toolkit.execute_with("up_delete", arguments, cx).await;
    assert_eq!(outcome.text(), "deleted ***");
}

#[tokio::test]
async fn the_errors_of_a_resource_and_of_a_prompt_are_redacted() {
    let failing = || {
        FnTool::new(ToolSpec::new("it", ""), async |_, _| {
            Err::<String, _>(ToolError::new("Zed is away"))
        })
    };
    let builder = without_zed()
        .resource(Resource::new("say://it", failing()))
        .prompt(Prompt::new(failing()));
    let server = serve(mcp_and_a2a(builder)).await;

    for client in Client::both(server.url()).await {
        for (method, params) in [
            ("resources/read", json!({ "uri": "say://it" })),
            ("prompts/get", json!({ "name": "it" })),
        ] {
            let error = client.get(method, params).await;

            assert_has(&error["message"], &["*** is away"]);
            assert!(!error.to_string().contains("Zed"), "{error}");
        }
    }
}

#[tokio::test]
async fn a_word_of_a_command_is_a_secret_by_the_flag_before_it_or_by_a_run_of_20() {
    let cases = [
        ("--token", "FIRST", "hunter22", true),
        ("--stage", "SECOND", "production", false),
        ("--a", "THIRD", "a1b2c3d4e5f6g7h8i9j0", true),
        ("--b", "FOURTH", "k1l2m3n4o5p6q7r8s9t", false),
        ("--c", "FIFTH", "abcdefghijklmnopqrstuvwxyz", false),
        ("--d", "SIXTH", "repos/z1y2x3w4v5u6t7s8r9q0", false),
    ];
    let mut command = vec![MOCK.to_owned()];
    for (flag, name, _, _) in cases {
        command.extend([flag.to_owned(), format!("${{{name}}}")]);
    }
    let site = Site::with(json!({ "command": command }), json!({}));
    let variables = cases.map(|(_, name, value, _)| (name, value));

    let seen = run(site.program(&["call", "up_env"]).envs(variables), "")
        .await
        .json();

    for (index, (_, _, value, is_secret)) in cases.into_iter().enumerate() {
        let expected = if is_secret { "***" } else { value };
        assert_eq!(seen["arguments"][2 * index + 1], expected);
    }
}
