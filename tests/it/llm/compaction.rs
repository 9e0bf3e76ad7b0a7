//! When a transcript is compacted, and what is left of it.

use toolnexus::llm::{File, Message, ModelError, ModelErrorKind, Part, Style};
use toolnexus::testing::ScriptedModel;
use toolnexus::{Client, FnTool, ToolSpec, Toolkit, json};

use super::files::receipt;
use super::helpers::client_of;
use super::provider::{Provider, says_ok};

/// Runs a prompt after `count` messages of 1,000 bytes, with `compactAbove` at 3,500 tokens. Returns
/// how many of those messages are left.
async fn messages_left_of(count: usize) -> usize {
    let provider = Provider::answering(|_| says_ok()).await;
    let client = provider.client(Style::OpenAi).compact_above(3500);
    let message = Message::user("x".repeat(1000));

    let run = client.run("hi", &Toolkit::default());
    let result = run.history(vec![message.clone(); count]).await.unwrap();

    result
        .messages
        .iter()
        .filter(|it| it.text() == message.text())
        .count()
}

#[tokio::test]
async fn compaction_starts_at_three_bytes_for_each_token_and_leaves_half() {
    assert_eq!(messages_left_of(10).await, 10);
    assert_eq!(messages_left_of(11).await, 5);
}

#[tokio::test]
async fn a_summary_drops_the_files_of_the_messages_that_it_replaces() {
    let provider = Provider::answering(|_| says_ok()).await;
    let client = provider.client(Style::OpenAi).compact_above(100);
    let toolkit = Toolkit::default();
    let has_file = async || {
        let stored = client.messages("c").await.unwrap();
        stored
            .iter()
            .any(|it| it.parts.contains(&Part::File(receipt())))
    };

    client
        .ask("c", Message::user(receipt()), &toolkit)
        .await
        .unwrap();
    assert!(has_file().await);

    client.ask("c", "And now?", &toolkit).await.unwrap();
    assert!(!has_file().await);
}

#[tokio::test]
async fn the_files_of_the_prompt_do_not_start_a_compaction() {
    let provider = Provider::answering(|_| says_ok()).await;
    let client = provider.client(Style::OpenAi).compact_above(100);
    let prompt = Message::user(File::bytes("%PDF".repeat(10_000), "application/pdf"));

    let run = client.run(prompt, &Toolkit::default());
    run.history([Message::user("x".repeat(200))]).await.unwrap();

    assert_eq!(provider.bodies().len(), 1);
}

#[tokio::test]
async fn the_limit_on_output_holds_for_a_summary() {
    let provider = Provider::answering(|_| says_ok()).await;
    let endpoint = provider.endpoint(Style::OpenAi).max_output_tokens(77);
    let client = Client::with_provider(endpoint).compact_above(100);

    let run = client.run("hi", &Toolkit::default());
    run.history([Message::user("x".repeat(400))]).await.unwrap();

    let for_summary = &provider.bodies()[0];
    assert_eq!(for_summary["messages"][0]["role"], "system");
    assert_eq!(for_summary["max_tokens"], 77);
}

#[tokio::test]
async fn a_request_that_stays_too_long_is_at_least_halved_six_times() {
    const CHARS: usize = 8_000_000;
    let dump = FnTool::new(
        ToolSpec::new("dump", ""),
        async |_, _| Ok("x".repeat(CHARS)),
    );
    let toolkit = Toolkit::builder().tool(dump).build().await.unwrap();
    let too_long = ModelError::new("too long").with_kind(ModelErrorKind::ContextTooLong);
    let mut model = ScriptedModel::new().call("dump", json!({}));
    for _ in 0..10 {
        model = model.fail(too_long.clone());
    }

    client_of(&model)
        .output_chars(CHARS)
        .run("Go", &toolkit)
        .await
        .unwrap_err();

    let lengths: Vec<_> = model.requests()[1..]
        .iter()
        .map(|request| request.messages[2].results().next().unwrap().text.len())
        .collect();
    assert_eq!(lengths.len(), 1 + 6, "{lengths:?}");
    assert!(
        lengths.windows(2).all(|pair| pair[1] <= pair[0] / 2),
        "{lengths:?}"
    );
}
