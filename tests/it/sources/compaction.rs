//! Long conversations under a budget.

use std::sync::{Arc, Mutex};

use toolnexus::llm::{
    Completion, Message, ModelError, ModelRequest, Provider, Role, Status, TextSink, ToolCall,
};
use toolnexus::{Client, FnTool, ToolSpec, Toolkit, async_trait, json};

const BUDGET: usize = 1000;

/// Makes some calls of random sizes in each run, and checks each request.
struct Chatty(Mutex<fastrand::Rng>, Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Provider for Chatty {
    async fn complete(
        &self,
        request: &ModelRequest,
        _: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let texts = request.messages.iter().flat_map(|message| {
            message
                .results()
                .map(|result| result.text.clone())
                .chain([message.text()])
        });
        assert!(
            texts.map(|text| text.len()).sum::<usize>() <= BUDGET * 4,
            "a request is over the budget"
        );
        if request.tools().is_empty() {
            self.1.lock().unwrap().push(request.messages[0].text());
            return Ok(Completion::new(["the word is tea"]));
        }
        assert_eq!(request.messages[0].role, Role::User);
        for pair in request.messages.windows(2) {
            assert!(
                pair[0]
                    .calls()
                    .map(|call| &call.id)
                    .eq(pair[1].results().map(|result| &result.id)),
                "a call is parted from its result"
            );
        }
        let mut random = self.0.lock().unwrap();
        Ok(match random.usize(..4) {
            0 => Completion::new([request.messages[0]
                .text()
                .chars()
                .take(80)
                .collect::<String>()]),
            calls => Completion::new(
                (0..calls).map(|_| ToolCall::new("fill", json!({ "n": random.usize(..250) }))),
            ),
        })
    }
}

#[tokio::test]
async fn a_conversation_stays_under_its_budget_and_no_call_loses_its_result() {
    let calls = Arc::new(Mutex::new(0));
    let counted = calls.clone();
    let fill = FnTool::new(ToolSpec::new("fill", ""), move |arguments, _| {
        *counted.lock().unwrap() += 1;
        std::future::ready(arguments.take("n").map(|n| "é".repeat(n)))
    });
    let toolkit = Toolkit::builder().tool(fill).build().await.unwrap();
    for seed in 0..20 {
        let summed = Arc::new(Mutex::new(Vec::new()));
        let client = Client::with_provider(Chatty(
            Mutex::new(fastrand::Rng::with_seed(seed)),
            summed.clone(),
        ))
        .compact_above(BUDGET)
        .max_turns(200);
        let history = [
            Message::user("Remember tea."),
            Message::assistant("ok ".repeat(5000)),
        ];
        for _ in 0..8 {
            let result = client
                .ask("c", "Go on.", &toolkit)
                .history(history.clone())
                .await
                .unwrap();
            assert_eq!(
                (result.status, result.calls.len()),
                (Status::Done, std::mem::take(&mut *calls.lock().unwrap()))
            );
            assert!(
                result.text.ends_with("the word is tea")
                    && result.messages == client.messages("c").await.unwrap()
            );
        }
        let summed = summed.lock().unwrap();
        assert!(
            summed[0].contains("Remember tea.")
                && summed[1..]
                    .iter()
                    .all(|older| older.contains("the word is tea"))
        );
    }
}

#[tokio::test]
async fn summing_up_stops_at_the_limit_of_tokens() {
    let mut summary = Completion::new(["brief"]);
    summary.usage.input_tokens = 600;
    let model = toolnexus::testing::ScriptedModel::new()
        .reply(summary.clone())
        .reply(summary);
    let client = Client::with_provider(model.clone())
        .compact_above(BUDGET)
        .max_tokens(1000);
    let result = client
        .run("Go on.", &Toolkit::default())
        .history([Message::user("long ".repeat(100_000))])
        .await
        .unwrap();
    assert!(
        matches!(
            result.status,
            Status::Incomplete(toolnexus::llm::Limit::Tokens)
        ) && model.requests().len() == 2
    );
}
