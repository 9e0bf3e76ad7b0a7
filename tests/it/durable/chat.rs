//! A durable tool that the command `chat` calls, and the conversation that it runs.

use toolnexus::testing::ScriptedModel;
use toolnexus::{ModelClient, ToolSpec, Toolkit, json};

use super::HOUR;
use super::world::World;
use crate::llm::provider::{Provider, calls, says_ok};
use crate::support::{assert_has, program, run};

#[tokio::test]
async fn a_call_that_chat_makes_is_no_task_even_with_a_database_and_cannot_receive_a_signal() {
    let buy = calls("buy", r#"{"item":"pen","cents":5}"#);
    let provider = Provider::start([buy, says_ok()]).await;
    let folder = tempfile::tempdir().unwrap();
    let mut chat = program(folder.path(), &["chat", "--store", "sqlite:tasks.db"]);
    chat.args(["--base-url", &provider.url, "--model", "m"]);

    // Once it is approved, the purchase asks for the URL of a signal.
    let ended = run(&mut chat, "Buy a pen\ny\n").await;

    assert_eq!(ended.status, 0, "{}", ended.stderr);
    let request = provider.bodies().pop().unwrap();
    let result = request["messages"].as_array().unwrap().last().unwrap();
    assert_has(&result["content"], &["cannot arrive", "is no task"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_in_a_conversation_sleeps_in_the_process() {
    let world = World::default();
    let spec = ToolSpec::new("nap", "").durable().with_timeout(2 * HOUR);
    let nap = world.tool(spec, async |world, _, cx| {
        cx.sleep(HOUR).await?;
        world
            .act(format!("awake in the task {:?}", cx.task_id()))
            .await
    });
    let toolkit = Toolkit::builder().tool(nap).build().await.unwrap();
    let model = ScriptedModel::new().call("nap", json!({})).text("rested");
    let conversation = ModelClient::with_provider(model).conversation(&toolkit);
    let start = tokio::time::Instant::now();

    let result = conversation.send("Take a nap").await.unwrap();

    assert_eq!(result.text, "rested");
    assert!(start.elapsed() >= HOUR);
    assert_eq!(world.effects(), ["awake in the task None"]);
}
