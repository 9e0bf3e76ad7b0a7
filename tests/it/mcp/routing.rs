//! Which server a URI goes to, when a gateway has several.

use toolnexus::{
    App, FnTool, McpProfile, Resource, Server, ToolSpec, Toolkit, ToolkitBuilder, Value, json,
};

use super::apps::remote_app;
use super::client::Client;
use super::requests::{LEGACY, modern, next_message};
use super::scripted::{Script, ending_stream, notification, text};
use super::setup::gateway_to;
use crate::support::{
    MINUTE, assert_has, mcp_and_a2a, program, reply, run, serve, skip_time, tokens, with_timeout,
    write,
};

/// A server that lists `templates`, and gives its `name` for any URI that it is asked for.
fn serving(name: &'static str, templates: &[&str]) -> Script {
    let define = |template| json!({ "name": "t", "uriTemplate": template });
    let templates: Value = templates.iter().map(define).collect();
    Script::new(LEGACY)
        .capability("resources", json!({ "subscribe": true }))
        .always("resources/list", json!({ "resources": [] }))
        .always(
            "resources/templates/list",
            json!({ "resourceTemplates": templates }),
        )
        .on("resources/read", move |read| {
            let contents = json!({ "uri": read.params()["uri"], "text": name });
            read.result(json!({ "contents": [contents] }))
        })
}

async fn both(one: Script, two: Script) -> ToolkitBuilder {
    Toolkit::builder()
        .server(one.start().await.named("one"))
        .server(two.start().await.named("two"))
}

/// Returns the name of the server that has answered, or else the error.
async fn reader_of(gateway: &Server, uri: &str) -> String {
    let client = Client::modern(gateway.url());
    let end = client.get("resources/read", json!({ "uri": uri })).await;
    let text = end["contents"][0]["text"].as_str();
    text.or(end["message"].as_str()).unwrap().to_owned()
}

fn linking_to(uri: &str, script: Script) -> Script {
    let link = json!({ "type": "resource_link", "uri": uri, "name": "it" });
    script.tool(json!({ "name": "link" }), json!({ "content": [link] }))
}

#[tokio::test]
async fn a_link_that_no_list_has_is_read_from_the_server_that_gave_it() {
    let one = serving("one", &["a://{id}"]);
    let two = linking_to("report://7", serving("two", &["b://{id}"]));
    let gateway = serve(mcp_and_a2a(both(one, two).await)).await;
    assert_ne!(reader_of(&gateway, "report://7").await, "two");

    Client::modern(gateway.url()).call("two_link").await;

    assert_eq!(reader_of(&gateway, "report://7").await, "two");
}

#[tokio::test]
async fn a_link_goes_to_its_server_though_the_template_of_another_matches_it() {
    let one = serving("one", &["file:///{+path}"]);
    let two = linking_to("file:///out.pdf", serving("two", &[]));
    let gateway = serve(mcp_and_a2a(both(one, two).await)).await;

    Client::modern(gateway.url()).call("two_link").await;

    assert_eq!(reader_of(&gateway, "file:///out.pdf").await, "two");
    assert_eq!(reader_of(&gateway, "file:///other.pdf").await, "one");
}

#[tokio::test]
async fn a_link_that_one_caller_was_given_routes_nobody_elses_read() {
    let one = serving("one", &["file:///{+path}"]);
    let two = linking_to("file:///out.pdf", serving("two", &[]));
    let app = App::new(both(one, two).await).mcp(McpProfile::new());
    let gateway = serve(app.authenticate(tokens())).await;
    let call = modern(gateway.url(), "tools/call", json!({ "name": "two_link" }));
    reply(call.bearer_auth("ann-token")).await;

    for (token, expected) in [("ann-token", "two"), ("bob-token", "one")] {
        let params = json!({ "uri": "file:///out.pdf" });
        let read = modern(gateway.url(), "resources/read", params);
        let (_, response) = reply(read.bearer_auth(token)).await;

        assert_eq!(response["result"]["contents"][0]["text"], expected);
    }
}

#[tokio::test]
async fn a_template_with_any_operator_routes_to_its_server() {
    // Both have the same scheme, so nothing but the templates can tell them apart.
    let one = serving(
        "one",
        &["d://{id}{/sub}!", "d://{id}{;v}1", "d://{+all}.zip"],
    );
    let two = serving(
        "two",
        &["d://{name}{.ext}$", "d://{a,b}2{#f}", "d://{q}3{?x}{&y}"],
    );
    let gateway = serve(mcp_and_a2a(both(one, two).await)).await;

    for (uri, expected) in [
        ("d://7/a!", "one"),
        ("d://7!", "one"),
        ("d://7;v=41", "one"),
        ("d://a/b/c.zip", "one"),
        ("d://logo.png$", "two"),
        ("d://x,y2#top", "two"),
        ("d://q3?y=5&x=6", "two"),
    ] {
        assert_eq!(reader_of(&gateway, uri).await, expected, "{uri}");
    }
}

#[tokio::test]
async fn a_uri_that_matches_nothing_goes_to_the_one_server_with_its_scheme() {
    let one = serving("one", &["a://{id}"]);
    let two = serving("two", &["b://{id}"]);
    let gateway = serve(mcp_and_a2a(both(one, two).await)).await;

    assert_eq!(reader_of(&gateway, "b://deep/er").await, "two");
    assert_ne!(reader_of(&gateway, "c://1").await, "two");
    assert_ne!(reader_of(&gateway, "c://1").await, "one");
}

#[tokio::test]
async fn an_update_within_a_subscribed_folder_is_delivered_and_one_beside_it_is_not() {
    let script = serving("up", &["file:///{+path}"])
        .always("resources/subscribe", json!({}))
        .work(|call| {
            let [beside, within] = ["file:///directory", "file:///dir/a.txt"]
                .map(|uri| notification("notifications/resources/updated", json!({ "uri": uri })));
            let done = call.success(text("done"));
            ending_stream(format!(
                "data: {beside}\n\ndata: {within}\n\ndata: {done}\n\n"
            ))
        });
    let gateway = gateway_to(script.start().await.up()).await;

    for client in Client::both(gateway.url()).await {
        let mut notifications = client.subscribe("file:///dir").await;

        client.call("up_work").await;

        let update = next_message(&mut notifications).await;
        assert_eq!(update["params"]["uri"], "file:///dir/a.txt", "{client}");
    }
}

#[tokio::test]
async fn a_subscription_moves_to_the_server_that_replaces_its_own() {
    let start = || {
        let script = serving("up", &["file:///{+path}"]);
        script.always("resources/subscribe", json!({})).start()
    };
    let (old, new) = (start().await, start().await);
    let gateway = gateway_to(old.up()).await;
    let _notifications = Client::modern(gateway.url()).subscribe("file:///a").await;
    old.wait_for(1, "resources/subscribe").await;

    gateway.service().toolkit().add_server(new.up());

    let subscribed = new.wait_for(1, "resources/subscribe").await;
    assert_eq!(subscribed[0].params()["uri"], "file:///a");
}

fn listing(uri: &str, script: Script) -> Script {
    let resources = json!({ "resources": [{ "name": "it", "uri": uri }] });
    script.always("resources/list", resources)
}

#[tokio::test]
async fn a_uri_that_two_servers_list_goes_to_the_first() {
    let one = listing("a://same", serving("one", &[]));
    let two = listing("a://same", serving("two", &[]));

    let gateway = serve(mcp_and_a2a(both(one, two).await)).await;

    assert_eq!(reader_of(&gateway, "a://same").await, "one");
}

#[tokio::test]
async fn a_listed_uri_goes_to_its_server_though_another_has_linked_to_it() {
    let one = linking_to("a://listed", serving("one", &["a://{id}"]));
    let two = listing("a://listed", serving("two", &[]));
    let gateway = serve(mcp_and_a2a(both(one, two).await)).await;

    Client::modern(gateway.url()).call("one_link").await;

    assert_eq!(reader_of(&gateway, "a://listed").await, "two");
}

#[tokio::test]
async fn the_programs_own_template_comes_before_a_servers_link_and_template() {
    let one = serving("one", &["notes://{id}"]);
    let two = linking_to("notes://7", serving("two", &[]));
    let toolkit = both(one, two).await.function(fixtures::offers::note);
    let gateway = serve(mcp_and_a2a(toolkit)).await;

    Client::modern(gateway.url()).call("two_link").await;

    assert_eq!(reader_of(&gateway, "notes://7").await, "# Note 7");
}

#[tokio::test]
async fn a_link_from_a_server_without_resources_comes_after_the_template_of_another() {
    let one = serving("one", &["file:///{+path}"]);
    let two = linking_to("file:///out.pdf", Script::new(LEGACY));
    let gateway = serve(mcp_and_a2a(both(one, two).await)).await;

    Client::modern(gateway.url()).call("two_link").await;

    assert_eq!(reader_of(&gateway, "file:///out.pdf").await, "one");
}

#[tokio::test]
async fn a_uri_that_matches_nothing_goes_to_the_server_with_the_longest_common_start() {
    let one = listing("file:///home/a.txt", serving("one", &[]));
    let two = listing("file:///srv/a.txt", serving("two", &[]));

    let gateway = serve(mcp_and_a2a(both(one, two).await)).await;

    assert_eq!(reader_of(&gateway, "file:///home/b.txt").await, "one");
    assert_eq!(reader_of(&gateway, "file:///srv/b.txt").await, "two");
}

#[tokio::test]
async fn a_uri_of_an_unknown_scheme_goes_to_the_only_server_with_resources() {
    let two = serving("two", &["b://{id}"]);

    let gateway = serve(mcp_and_a2a(both(Script::new(LEGACY), two).await)).await;

    assert_eq!(reader_of(&gateway, "c://1").await, "two");
}

#[tokio::test]
async fn a_uri_that_two_servers_list_gets_a_warning_that_names_the_hidden_one() {
    let one = listing("a://same", serving("one", &[])).start().await;
    let two = listing("a://same", serving("two", &[])).start().await;
    let config = json!({ "mcpServers": { "one": { "url": one.url }, "two": { "url": two.url } } });
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());

    let log = run(&mut program(folder.path(), &["tools"]), "")
        .await
        .stderr;

    let warning = log.lines().find(|line| line.contains("a://same"));
    assert_has(
        warning.expect(&log),
        &["WARN", "offered twice", "`two` is hidden"],
    );
}

#[tokio::test]
async fn the_last_10_000_links_of_a_server_are_remembered() {
    let link =
        |id| json!({ "type": "resource_link", "uri": format!("file:///{id}"), "name": "it" });
    let links: Value = (0..10_000).map(link).collect();
    let one = serving("one", &["file:///{+path}"]);
    let two = linking_to("file:///last", serving("two", &[]))
        .tool(json!({ "name": "links" }), json!({ "content": links }));
    let gateway = serve(mcp_and_a2a(both(one, two).await)).await;
    let client = Client::modern(gateway.url());

    client.call("two_links").await;
    client.call("two_link").await;

    assert_eq!(reader_of(&gateway, "file:///0").await, "one");
    assert_eq!(reader_of(&gateway, "file:///1").await, "two");
}

#[tokio::test]
async fn a_reload_forgets_the_links_only_of_a_server_whose_entry_it_changes() {
    let one = serving("one", &["file:///{+path}"]).start().await;
    let two = linking_to("file:///out.pdf", serving("two", &[]));
    let two = two.start().await;
    let mut config =
        json!({ "mcpServers": { "one": { "url": one.url }, "two": { "url": two.url } } });
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path(), "mcp.json", config.to_string());
    let gateway = serve(mcp_and_a2a(Toolkit::builder().config(file))).await;
    let toolkit = gateway.service().toolkit();
    Client::modern(gateway.url()).call("two_link").await;

    for (changed, expected) in [("one", "two"), ("two", "one")] {
        config["mcpServers"][changed]["headers"] = json!({ "x-edited": "yes" });
        write(folder.path(), "mcp.json", config.to_string());
        toolkit.reload().unwrap();
        with_timeout(toolkit.ready()).await;

        assert_eq!(
            reader_of(&gateway, "file:///out.pdf").await,
            expected,
            "{changed}"
        );
    }
}

#[tokio::test]
async fn a_link_that_two_servers_have_given_goes_to_the_last_of_them() {
    let one = linking_to("report://7", serving("one", &[]));
    let two = linking_to("report://7", serving("two", &[]));
    let gateway = serve(mcp_and_a2a(both(one, two).await)).await;

    for server in ["one", "two", "one"] {
        Client::modern(gateway.url())
            .call(&format!("{server}_link"))
            .await;

        assert_eq!(reader_of(&gateway, "report://7").await, server);
    }
}

#[tokio::test]
async fn a_link_is_forgotten_after_retention_ms_without_use() {
    let one = serving("one", &["file:///{+path}"]);
    let two = linking_to("file:///out.pdf", serving("two", &[]));
    let limits = json!({ "toolnexus": { "limits": { "retentionMs": 600_000 } } });
    let gateway = serve(mcp_and_a2a(both(one, two).await.config(limits))).await;
    Client::modern(gateway.url()).call("two_link").await;

    for (minutes, expected) in [(7, "two"), (7, "two"), (11, "one")] {
        skip_time(minutes * MINUTE).await;

        assert_eq!(reader_of(&gateway, "file:///out.pdf").await, expected);
    }
}

#[tokio::test]
async fn a_view_and_a_listed_uri_come_before_the_programs_own_template() {
    let own = |uri: &str| {
        let read = FnTool::new(ToolSpec::new("own", ""), async |_, _| Ok("own"));
        Resource::new(uri, read)
    };
    let one = listing("a://listed", serving("one", &[]));
    let toolkit = both(one, remote_app(LEGACY, "two")).await;
    let gateway = serve(mcp_and_a2a(
        toolkit
            .resource(own("a://{id}"))
            .resource(own("ui://app/{page}")),
    ))
    .await;

    for (uri, expected) in [
        ("a://listed", "one"),
        ("a://other", "own"),
        ("ui://app/main.html", "two"),
        ("ui://app/other.html", "own"),
    ] {
        assert_eq!(reader_of(&gateway, uri).await, expected, "{uri}");
    }
}

#[tokio::test]
async fn a_subscription_keeps_a_server_with_an_idle_timeout_connected() {
    let script = serving("up", &["file:///{+path}"]).always("resources/subscribe", json!({}));
    let server = script.start().await;
    let gateway = gateway_to(server.up().idle_timeout(2 * MINUTE)).await;
    let _notifications = Client::modern(gateway.url()).subscribe("file:///a").await;
    server.wait_for(1, "resources/subscribe").await;
    assert_eq!(reader_of(&gateway, "file:///a").await, "up");

    skip_time(3 * MINUTE).await;
    // A round trip lets the gateway see that the time has passed.
    Client::modern(gateway.url())
        .get("tools/list", json!({}))
        .await;

    assert_eq!(reader_of(&gateway, "file:///a").await, "up");
    assert_eq!(server.received("initialize").len(), 1);
}
