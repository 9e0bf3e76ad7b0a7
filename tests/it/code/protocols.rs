//! A script as each kind of client sees it, and over tools of other programs.

use toolnexus::a2a::{self, TaskState};
use toolnexus::{A2aProfile, App, McpProfile, McpServer, Message, Server, Toolkit, json};

use super::shop::Shop;
use super::{approve, run, script};
use crate::a2a::task;
use crate::mcp::{Client, accept, text_of};
use crate::support::{assert_has, serve, suspended};

const ASKING: &str = "
    const paid = await Promise.all([tools.pay({ id: 'a' }), tools.pay({ id: 'b' })]);
    return { paid, then: await Promise.all(paid.map((id) => tools.delete({ id }))) }";
const RESULT: &str = r#"{"paid":["a","b"],"then":["deleted a","deleted b"]}"#;

async fn serve_shop(shop: &Shop) -> Server {
    let app = App::new(shop.builder()).mcp(McpProfile::new().code_mode());
    serve(app.a2a(A2aProfile::new())).await
}

#[tokio::test]
async fn the_questions_of_a_script_reach_an_mcp_client_of_either_era() {
    let shop = Shop::default();
    let server = serve_shop(&shop).await;
    for (round, client) in Client::both(server.url()).await.into_iter().enumerate() {
        let call = json!({ "name": "run_code", "arguments": script(ASKING) });
        let answers = [accept(json!({})), accept(json!({}))];

        let heard = client.converse("tools/call", call, &answers).await;

        assert_eq!(text_of(&heard.end), RESULT);
        assert_eq!(heard.end["structuredContent"]["paid"], json!(["a", "b"]));
        assert_eq!(shop.effects()[2 * round..], ["pay a", "pay b"]);
    }
}

#[tokio::test]
async fn the_error_of_a_script_is_an_error_result_over_mcp() {
    let server = serve_shop(&Shop::default()).await;
    for client in Client::both(server.url()).await {
        let call = json!({ "name": "run_code", "arguments": script("await tools.add()") });

        let heard = client.converse("tools/call", call, &[]).await;

        assert_eq!(heard.end["isError"], true);
        assert_has(text_of(&heard.end), &["line 1", "`add` failed"]);
    }
}

#[tokio::test]
async fn on_the_bridge_a_script_is_a_task_and_the_same_message_twice_runs_it_once() {
    let shop = Shop::default();
    let server = serve_shop(&shop).await;
    let bridge = format!("{}/a2a/tools", server.url());
    let bridge = a2a::Client::connect(bridge).await.unwrap();
    let message = Message::user(json!({ "tool": "run_code", "arguments": script(ASKING) }));

    let mut current = task(bridge.send(message.clone()).await);
    assert_eq!(task(bridge.send(message).await).id, current.id);
    for prompt in ["Delete a?", "Delete b?"] {
        let question = current.question().unwrap();
        assert_eq!(question.prompt(), prompt);
        let answer = Message::answer(&current.id, &question.approve());
        current = task(bridge.send(answer).await);
    }

    assert_eq!(current.state(), TaskState::Completed);
    assert_eq!(current.text(), RESULT);
    assert_eq!(shop.effects(), ["pay a", "pay b"]);
}

#[tokio::test]
async fn the_question_of_another_server_suspends_a_script() {
    let shop = Shop::default();
    let server = serve_shop(&shop).await;
    let upstream = McpServer::remote("up", format!("{}/mcp", server.url()));
    let toolkit = Toolkit::builder().server(upstream).build().await.unwrap();
    toolkit.ready().await;
    let toolkit = toolkit.with_code_mode();
    let code = "return [await tools.up_pay({ id: 'a' }), await tools.up_reserve()].join()";

    let suspension = suspended(run(&toolkit, code).await);
    assert_eq!(suspension.request().prompt(), "Keep it?");

    assert_eq!(approve(&toolkit, code, suspension).await.text(), "a,kept");
    assert_eq!(shop.effects(), ["pay a", "hold"]);
}
