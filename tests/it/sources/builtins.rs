//! The other built-in tools, and who is given any.

use axum::response::{Html, Redirect};
use axum::routing::get;
use toolnexus::{Builtins, Context, RequestKind, Toolkit, json};

use super::files::workspace;
use super::{done, failed};
use crate::support::{assert_has, both, listening, names, program, run, spawn, suspended, write};

#[cfg(target_os = "linux")]
#[tokio::test]
async fn bash_bounds_its_output_and_leaves_no_process() {
    let (folder, toolkit) = workspace(&[("d/a", "")]).await;
    assert_eq!(
        done(
            &toolkit,
            "bash",
            json!({ "command": "ls; cat", "workdir": "d", "description": "Look" })
        )
        .await,
        "a\n"
    );
    assert_has(
        failed(
            &toolkit,
            "bash",
            json!({ "command": "echo no >&2; exit 3" }),
        )
        .await,
        &["no\n", "exit status: 3"],
    );
    assert_has(
        failed(
            &toolkit,
            "bash",
            json!({ "command": "ls", "workdir": ".." }),
        )
        .await,
        &["not inside the root"],
    );
    let flood = done(&toolkit, "bash", json!({ "command": "seq 1000000" })).await;
    assert!(
        flood.len() < 70_000
            && flood.starts_with("1\n")
            && flood.contains("bytes are left out")
            && flood.ends_with("\n1000000\n")
    );

    let pid = || std::fs::read_to_string(folder.path().join("root/pid")).unwrap();
    for (rest, timeout, expected) in [
        ("echo started", 60_000, "started"),
        ("wait", 1000, "timed out after 1s"),
    ] {
        let arguments =
            json!({ "command": format!("sleep 60 & printf $! > pid; {rest}"), "timeout": timeout });
        assert_has(
            crate::support::soon(toolkit.execute("bash", arguments))
                .await
                .text(),
            &[expected],
        );
        crate::support::until(async || !crate::support::is_running(&pid())).await;
    }
}

#[tokio::test]
async fn webfetch_gives_a_page_in_each_format_and_ends_in_any_case() {
    let pages = axum::Router::new()
        .route(
            "/",
            get(Html(
                "<script>no()</script><h1>Tea</h1><p>Is <b>hot</b>.</p>",
            )),
        )
        .route("/moved", get(Redirect::to("/")))
        .route("/circle", get(Redirect::to("/circle")))
        .route("/deep", get(Html("<div>".repeat(3000) + "bottom")))
        .route("/large", get("x".repeat(6 << 20)))
        .route("/slow", get(std::future::pending::<()>));
    let (url, toolkit) = (
        spawn(pages).await,
        Toolkit::builder()
            .builtins(Builtins::new(".").allow_private_urls(true))
            .build()
            .await
            .unwrap(),
    );
    for (path, format, expected) in [
        ("moved", "markdown", "# Tea\n\nIs **hot**.\n"),
        ("", "text", "Tea\n\nIs hot.\n"),
        ("deep", "text", "bottom\n"),
    ] {
        assert_eq!(
            done(
                &toolkit,
                "webfetch",
                json!({ "url": format!("{url}/{path}"), "format": format })
            )
            .await,
            expected
        );
    }
    assert_has(
        done(
            &toolkit,
            "webfetch",
            json!({ "url": url, "format": "html" }),
        )
        .await,
        &["<h1>"],
    );
    for (path, timeout, cause) in [
        ("none", 30.0, "HTTP 404"),
        ("circle", 30.0, "more than 10"),
        ("large", 30.0, "5 MiB"),
        ("slow", 0.05, "timed out"),
    ] {
        assert_has(
            failed(
                &toolkit,
                "webfetch",
                json!({ "url": format!("{url}/{path}"), "timeout": timeout }),
            )
            .await,
            &[cause],
        );
    }
    let (_folder, guarded) = workspace(&[]).await;
    for (url, cause) in [
        (url.as_str(), "non-public address"),
        ("file:///etc/hostname", "`http://` or `https://`"),
    ] {
        assert_has(
            failed(&guarded, "webfetch", json!({ "url": url })).await,
            &[cause],
        );
    }
}

#[tokio::test]
async fn a_question_is_a_suspension_and_a_list_is_given_back() {
    let (_folder, toolkit) = workspace(&[]).await;
    let arguments =
        json!({ "questions": [{ "question": "Which?", "options": ["tea", "coffee"] }] });
    let mut asked = suspended(toolkit.execute("question", arguments.clone()).await);
    assert_eq!(
        (asked.request().kind(), asked.request().prompt()),
        (RequestKind::Question, "Which? (one of: tea, coffee)")
    );
    asked.answer(asked.request().reply("tea")).unwrap();
    assert_eq!(
        toolkit
            .execute_with("question", arguments, Context::default().resuming(asked))
            .await
            .text(),
        "tea"
    );
    assert_has(
        failed(&toolkit, "question", json!({ "questions": [] })).await,
        &["argument `questions`"],
    );
    let todos = json!([{ "id": "1", "text": "boil", "completed": true }, { "id": "2", "text": "pour", "completed": false }]);
    assert_eq!(
        done(&toolkit, "todowrite", json!({ "todos": todos })).await,
        "[x] boil\n[ ] pour"
    );
}

#[tokio::test]
async fn a_config_turns_them_on_and_any_doubt_in_it_stops_start_up() {
    let build = async |builtins| {
        Toolkit::builder()
            .config(json!({ "builtins": builtins }))
            .build()
            .await
    };
    assert_eq!(
        names(&build(json!(true)).await.unwrap()).join(" "),
        "bash read write edit grep glob webfetch question apply_patch todowrite"
    );
    assert_eq!(
        names(
            &build(json!({ "tools": { "bash": false, "read": true } }))
                .await
                .unwrap()
        )[..2],
        ["read", "write"]
    );
    for off in [json!(false), json!({ "enabled": false })] {
        assert!(build(off).await.unwrap().tools().is_empty());
    }
    for (odd, cause) in [
        (json!({ "tools": { "bsah": false } }), "did you mean `bash`"),
        (json!({ "bash": false }), "must be `true`"),
        (json!(["read"]), "must be `true`"),
    ] {
        assert_has(build(odd).await.unwrap_err(), &[cause]);
    }
}

#[tokio::test]
async fn a_config_alone_publishes_none() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", r#"{"builtins": true}"#);
    assert_has(
        run(&mut program(folder.path(), &["tools"]), "")
            .await
            .stdout,
        &["bash"],
    );
    for flags in [&[][..], &["--serve-builtins"]] {
        let (_child, url, _log) = listening(&mut program(folder.path(), flags)).await;
        let listed = crate::mcp::result(crate::mcp::legacy(&url, "tools/list", json!({})))
            .await
            .to_string();
        let card = toolnexus::a2a::Client::connect(format!("{url}/a2a/tools"))
            .await
            .unwrap()
            .card()
            .as_json()
            .to_string();
        assert_eq!(
            [listed, card].map(|shown| shown.contains("apply_patch")),
            [!flags.is_empty(); 2]
        );
    }

    let model = toolnexus::testing::ScriptedModel::new()
        .call("helper", json!({ "task": "t" }))
        .text("helped")
        .text("done");
    let config = json!({ "builtins": true, "a2a": { "name": "all" }, "toolnexus": { "subagents": { "helper": { "tools": ["bash"] } } } });
    let service = both(Toolkit::builder().config(config))
        .client(toolnexus::Client::with_provider(model.clone()))
        .build()
        .await
        .unwrap();
    toolnexus::testing::a2a_client(&service, "/a2a/all")
        .await
        .unwrap()
        .send("go")
        .await
        .unwrap();
    assert_eq!(
        model
            .requests()
            .iter()
            .map(|request| request.tools().len())
            .collect::<Vec<_>>(),
        [1, 0, 1]
    );

    let in_code = both(Toolkit::builder().builtins(Builtins::new(".")))
        .build()
        .await
        .unwrap();
    assert_eq!(
        toolnexus::testing::McpClient::new(&in_code)
            .tools()
            .await
            .unwrap()
            .len(),
        10
    );
}
