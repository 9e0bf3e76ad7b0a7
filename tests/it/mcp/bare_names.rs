//! What approvals, the audit and other tools make of a view's call by a bare name.

use std::sync::{Arc, Mutex};

use toolnexus::{Approval, Audit, FnTool, ToolSpec, Toolkit, json};

use super::apps::remote_app;
use super::client::Client;
use super::requests::{MODERN, accept, text_of};
use crate::support::{mcp_and_a2a, serve, with_timeout, write};

#[tokio::test]
async fn an_approval_and_the_audit_see_the_name_with_its_prefix() {
    let server = remote_app(MODERN, "up").start().await;
    let builder = Toolkit::builder().server(server.up());
    let tools = Arc::new(Mutex::new(Vec::new()));
    let audited = tools.clone();
    let audit = Audit::to(move |event| audited.lock().unwrap().push(event.tool.to_owned()));
    let app = mcp_and_a2a(builder.approval(Approval::tools(["up_refresh"])));
    let gateway = serve(app.audit(audit)).await;

    let client = Client::modern(gateway.url());
    let call = json!({ "name": "refresh" });
    let exchange = client
        .converse("tools/call", call, &[accept(json!({}))])
        .await;

    assert_eq!(exchange.before[0]["message"], "Allow `up_refresh` with {}?");
    assert_eq!(*tools.lock().unwrap(), ["up_refresh"; 3]);
}

#[tokio::test]
async fn a_tool_of_the_gateway_gets_the_calls_of_its_name() {
    let own = FnTool::new(ToolSpec::new("refresh", ""), async |_, _| Ok("own"));
    let server = remote_app(MODERN, "up").start().await;
    let gateway = serve(mcp_and_a2a(
        Toolkit::builder().tool(own).server(server.up()),
    ))
    .await;

    let result = Client::modern(gateway.url()).call("refresh").await;

    assert_eq!(text_of(&result), "own");
}

#[tokio::test]
async fn once_one_of_two_servers_is_removed_a_bare_name_goes_to_the_other() {
    let one = json!({ "url": remote_app(MODERN, "one").start().await.url });
    let two = json!({ "url": remote_app(MODERN, "two").start().await.url });
    let folder = tempfile::tempdir().unwrap();
    let configure = |servers| {
        write(
            folder.path(),
            "mcp.json",
            json!({ "mcpServers": servers }).to_string(),
        )
    };
    let file = configure(json!({ "one": one, "two": two }));
    let gateway = serve(mcp_and_a2a(Toolkit::builder().config(file))).await;

    configure(json!({ "two": two }));
    gateway.service().toolkit().reload().unwrap();
    with_timeout(gateway.service().toolkit().ready()).await;

    let result = Client::modern(gateway.url()).call("refresh").await;
    assert_eq!(text_of(&result), "two");
}
