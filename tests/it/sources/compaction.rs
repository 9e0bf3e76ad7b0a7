//! Compaction, which replaces the older messages of a long conversation with a summary.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use toolnexus::llm::{
    Completion, Limit, Message, ModelError, ModelRequest, Provider, Role, Status, TextSink,
    ToolCall,
};
use toolnexus::testing::ScriptedModel;
use toolnexus::{Client, FnTool, ToolSpec, Toolkit, async_trait, json};

const BUDGET_TOKENS: usize = 1000;
const BYTES_PER_TOKEN: usize = 4;
const SUMMARY: &str = "the word is tea";

/// A model that makes a random number of calls of `fill`, and checks each request that it gets.
///
/// It answers a request for a summary with [`SUMMARY`]. It ends a run by quoting the start of the
/// first message, so that a test can see whether the summary is there.
struct RandomModel {
    random: Mutex<fastrand::Rng>,
    /// The text of each request for a summary.
    summarized: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl Provider for RandomModel {
    async fn complete(
        &self,
        request: &ModelRequest,
        _: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        assert_within_budget(&request.messages);
        let first_message = request.messages[0].text();

        let asks_for_summary = request.tools().is_empty();
        if asks_for_summary {
            self.summarized.lock().unwrap().push(first_message);
            return Ok(Completion::new([SUMMARY]));
        }

        assert_eq!(request.messages[0].role, Role::User);
        assert_results_follow_their_calls(&request.messages);

        let mut random = self.random.lock().unwrap();
        let call_count = random.usize(..4);
        if call_count == 0 {
            let quote: String = first_message.chars().take(80).collect();
            return Ok(Completion::new([quote]));
        }
        let mut calls = Vec::new();
        for _ in 0..call_count {
            calls.push(ToolCall::new("fill", json!({ "n": random.usize(..250) })));
        }
        Ok(Completion::new(calls))
    }
}

fn assert_within_budget(messages: &[Message]) {
    let mut bytes = 0;
    for message in messages {
        bytes += message.text().len();
        for result in message.results() {
            bytes += result.text.len();
        }
    }
    assert!(
        bytes <= BUDGET_TOKENS * BYTES_PER_TOKEN,
        "a request of {bytes} bytes is over the budget"
    );
}

fn assert_results_follow_their_calls(messages: &[Message]) {
    for pair in messages.windows(2) {
        let call_ids: Vec<_> = pair[0].calls().map(|call| &call.id).collect();
        let result_ids: Vec<_> = pair[1].results().map(|result| &result.id).collect();
        assert_eq!(call_ids, result_ids, "a call is separated from its result");
    }
}

/// Returns a toolkit whose tool `fill` returns `n` characters, and counts its calls in `counter`.
async fn toolkit_with_fill(counter: Arc<AtomicUsize>) -> Toolkit {
    let fill = FnTool::new(ToolSpec::new("fill", ""), move |arguments, _| {
        counter.fetch_add(1, Ordering::Relaxed);
        let text = arguments.take("n").map(|n| "é".repeat(n));
        std::future::ready(text)
    });
    Toolkit::builder().tool(fill).build().await.unwrap()
}

#[tokio::test]
async fn a_conversation_stays_under_its_budget_and_no_call_loses_its_result() {
    let fill_calls = Arc::new(AtomicUsize::new(0));
    let toolkit = toolkit_with_fill(fill_calls.clone()).await;
    let long_history = [
        Message::user("Remember tea."),
        Message::assistant("ok ".repeat(5000)),
    ];

    for seed in 0..20 {
        let summarized = Arc::new(Mutex::new(Vec::new()));
        let model = RandomModel {
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            summarized: summarized.clone(),
        };
        let client = Client::with_provider(model)
            .compact_above(BUDGET_TOKENS)
            .max_turns(200);

        for _ in 0..8 {
            let run = client.ask("c", "Go on.", &toolkit);
            let result = run.history(long_history.clone()).await.unwrap();

            assert_eq!(result.status, Status::Done, "seed {seed}");
            let calls_in_this_run = fill_calls.swap(0, Ordering::Relaxed);
            assert_eq!(result.calls.len(), calls_in_this_run, "seed {seed}");
            assert!(result.text.ends_with(SUMMARY), "seed {seed}");
            let stored = client.messages("c").await.unwrap();
            assert_eq!(result.messages, stored, "seed {seed}");
        }

        // The first summary is made from the history, and each later one builds on the one before.
        let summarized = summarized.lock().unwrap();
        assert!(summarized[0].contains("Remember tea."), "seed {seed}");
        for text in &summarized[1..] {
            assert!(text.contains(SUMMARY), "seed {seed}");
        }
    }
}

#[tokio::test]
async fn summarizing_stops_at_max_tokens() {
    let mut summary = Completion::new(["brief"]);
    summary.usage.input_tokens = 600;
    let model = ScriptedModel::new().reply(summary.clone()).reply(summary);
    let client = Client::with_provider(model.clone())
        .compact_above(BUDGET_TOKENS)
        .max_tokens(1000);
    let huge_history = [Message::user("long ".repeat(100_000))];

    let run = client.run("Go on.", &Toolkit::default());
    let result = run.history(huge_history).await.unwrap();

    assert_eq!(result.status, Status::Incomplete(Limit::Tokens));
    assert_eq!(model.requests().len(), 2);
}
