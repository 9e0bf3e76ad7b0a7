//! What someone who can read the database finds there.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sqlx::{Connection as _, SqliteConnection};
use toolnexus::a2a::{Client, SendOptions, Webhook};
use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{
    A2aProfile, Agent, App, Approval, ApprovalRule, Message, ModelClient, Peer, SqlStore,
    TaskContext, ToolError, Toolkit, json,
};

use super::databases::sqlite_url;
use crate::support::{
    assert_has, builder, mcp_and_a2a, serve, spawn, tokens, wait_until, with_timeout,
};

#[tokio::test]
async fn the_result_of_a_step_and_the_tokens_of_a_webhook_and_a_signal_are_readable_despite_a_key()
{
    let (urls, mut signal_urls) = tokio::sync::mpsc::unbounded_channel();
    let clerk = Agent::new("Clerk")
        .durable()
        .handler(move |task: TaskContext| {
            let urls = urls.clone();
            async move {
                urls.send(task.signal::<()>("go").url()?).unwrap();
                let look_up = async |_| Ok::<_, ToolError>("result-of-the-step".to_owned());
                task.step("look up", look_up).await?;
                task.approval("Go on?").await.map(drop)
            }
        });
    let folder = tempfile::tempdir().unwrap();
    let url = sqlite_url(folder.path());
    let config = json!({ "toolnexus": { "encryptionKey": "0123456789abcdef".repeat(2) } });
    let app = App::new(Toolkit::builder().config(config))
        .a2a(A2aProfile::new().agent(clerk).allow_private_push_urls(true))
        .store(SqlStore::open(&url).await.unwrap());
    let server = serve(app).await;
    let receiver = spawn(axum::Router::new().fallback(async || ())).await;
    let webhook = Webhook::new(receiver).with_token("token-of-the-webhook");
    let clerk = Client::connect(server.url()).await.unwrap();

    let options = SendOptions::new().webhook(webhook);
    with_timeout(clerk.send_with("job", options)).await.unwrap();

    let mut database = SqliteConnection::connect(&url).await.unwrap();
    let select = "SELECT record FROM toolnexus_tasks \
                  UNION ALL SELECT events FROM toolnexus_events \
                  UNION ALL SELECT delivery FROM toolnexus_webhooks";
    let rows: Vec<String> = sqlx::query_scalar(select)
        .fetch_all(&mut database)
        .await
        .unwrap();
    let signal_url = signal_urls.try_recv().unwrap();
    let (_, signal_token) = signal_url.rsplit_once('/').unwrap();
    assert_has(
        rows.concat(),
        &["result-of-the-step", "token-of-the-webhook", signal_token],
    );
}

#[tokio::test]
async fn a_forwarded_header_is_stored_but_is_not_readable() {
    const ACCOUNT: &str = "account-of-the-caller";
    let upstream = serve(mcp_and_a2a(Toolkit::builder())).await;
    let config = json!({
        "mcpServers": {
            "up": { "url": format!("{}/mcp", upstream.url()), "forwardHeaders": ["X-User"] },
        },
        "toolnexus": { "encryptionKey": "0123456789abcdef".repeat(2) },
    });
    let clerk = Agent::over_toolkit("Clerk")
        .handler(async |task: TaskContext| task.approval("Go on?").await.map(drop));
    let folder = tempfile::tempdir().unwrap();
    let url = sqlite_url(folder.path());
    let app = App::new(Toolkit::builder().config(config))
        .a2a(A2aProfile::new().agent(clerk))
        .authenticate(tokens())
        .store(SqlStore::open(&url).await.unwrap());
    let server = serve(app).await;
    let peer = Peer::new(format!("{}/a2a/clerk", server.url()))
        .header("Authorization", "Bearer ann-token")
        .header("X-User", ACCOUNT);

    let clerk = Client::connect(peer).await.unwrap();
    with_timeout(clerk.send("job")).await.unwrap();

    let mut database = SqliteConnection::connect(&url).await.unwrap();
    let select = sqlx::query("SELECT 1 FROM toolnexus_values WHERE key LIKE 'headers/%'");
    select.fetch_one(&mut database).await.unwrap();
    let select = "SELECT record FROM toolnexus_tasks \
                  UNION ALL SELECT events FROM toolnexus_events \
                  UNION ALL SELECT value FROM toolnexus_values";
    let rows: Vec<String> = sqlx::query_scalar(select)
        .fetch_all(&mut database)
        .await
        .unwrap();
    for form in [ACCOUNT, &BASE64_STANDARD.encode(ACCOUNT)] {
        assert!(!rows.concat().contains(form), "{rows:?}");
    }
}

#[tokio::test]
async fn a_conversation_is_readable_despite_a_key() {
    let folder = tempfile::tempdir().unwrap();
    let url = sqlite_url(folder.path());
    let config = json!({ "toolnexus": { "encryptionKey": "0123456789abcdef".repeat(2) } });
    let model = ScriptedModel::new().text("reply-of-the-model");
    let app = App::new(Toolkit::builder().config(config))
        .a2a(A2aProfile::new().agent(Agent::new("Clerk")))
        .client(ModelClient::with_provider(model))
        .store(SqlStore::open(&url).await.unwrap());
    let service = app.build().await.unwrap();

    let clerk = a2a_client(&service, "/a2a/clerk").await.unwrap();
    with_timeout(clerk.send("words-of-the-caller"))
        .await
        .unwrap();

    let mut database = SqliteConnection::connect(&url).await.unwrap();
    let select = sqlx::query_scalar("SELECT messages FROM toolnexus_messages");
    let rows: Vec<String> = select.fetch_all(&mut database).await.unwrap();
    assert_has(
        rows.concat(),
        &["words-of-the-caller", "reply-of-the-model"],
    );
}

#[tokio::test]
async fn the_audit_and_the_list_of_open_approvals_are_readable_despite_a_key() {
    let folder = tempfile::tempdir().unwrap();
    let url = sqlite_url(folder.path());
    let config = json!({ "toolnexus": { "encryptionKey": "0123456789abcdef".repeat(2) } });
    let rule = ApprovalRule::tools(["add"]).by_caller("bob");
    let app = mcp_and_a2a(builder().config(config).approval(Approval::rule(rule)))
        .authenticate(tokens())
        .store(SqlStore::open(&url).await.unwrap());
    let server = serve(app).await;
    let peer = Peer::new(format!("{}/a2a/tools", server.url()))
        .header("Authorization", "Bearer ann-token");
    let bridge = Client::connect(peer).await.unwrap();

    let call = json!({ "tool": "add", "arguments": { "a": 2, "b": 3 } });
    let options = SendOptions::new().return_immediately();
    with_timeout(bridge.send_with(Message::user(call), options))
        .await
        .unwrap();

    let mut database = SqliteConnection::connect(&url).await.unwrap();
    for (select, pieces) in [
        (
            "SELECT record FROM toolnexus_audit",
            [r#""ann""#, r#""add""#],
        ),
        (
            "SELECT value FROM toolnexus_values WHERE key LIKE 'approval/open/%'",
            ["taskId", "bob"],
        ),
    ] {
        let mut rows: Vec<String> = Vec::new();
        wait_until(async || {
            rows = sqlx::query_scalar(select)
                .fetch_all(&mut database)
                .await
                .unwrap();
            !rows.is_empty()
        })
        .await;
        assert_has(rows.concat(), &pieces);
    }
}
