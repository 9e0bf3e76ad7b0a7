//! The model loop on the journal, tested with a fake model that does as its prompt says.

mod client;
mod handlers;
mod tasks;

use toolnexus::llm::{
    self, Completion, ModelError, ModelRequest, Provider, Role, TextSink, ToolCall,
};
use toolnexus::{Client, async_trait, json};

use super::world::World;

/// What a prompt asks of the fake model.
#[toolnexus::data]
struct Job {
    name: String,
    /// The tools to call, one in each turn.
    tools: Vec<String>,
}

/// The prompt that has the fake model call `tools`, one in each turn. It then answers
/// `"{name}: {results}"`. The quotes make that answer JSON, so that a typed run can parse it.
fn job(name: &str, tools: &[&str]) -> String {
    let job = Job {
        name: name.to_owned(),
        tools: tools.iter().map(|tool| tool.to_string()).collect(),
    };
    json!(job).to_string()
}

/// The prompt that has the fake model list the prompts of its conversation, one a line.
const RECALL: &str = "recall";

/// A model that obeys the last prompt. It logs each turn of a job as `turn {number} of {name}`,
/// since a real turn costs money.
struct FakeModel {
    world: World,
}

#[async_trait]
impl Provider for FakeModel {
    async fn complete(
        &self,
        request: &ModelRequest,
        _: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let mut prompts = Vec::new();
        let mut results_since_prompt = Vec::new();
        for message in &request.messages {
            if message.role == Role::User {
                prompts.push(message.text());
                results_since_prompt.clear();
            }
            for result in llm::Message::results(message) {
                results_since_prompt.push(result.text.as_str());
            }
        }

        let prompt = prompts.last().unwrap();
        if prompt == RECALL {
            return Ok(Completion::new([prompts.join("\n")]));
        }

        let Job { name, tools } = serde_json::from_str(prompt).unwrap();
        let calls_made = results_since_prompt.len();
        self.world
            .act(format!("turn {} of {name}", calls_made + 1))
            .await
            .unwrap();
        if let Some(tool) = tools.get(calls_made) {
            return Ok(Completion::new([tool_call(tool, &name)]));
        }
        let answer = format!("{name}: {}", results_since_prompt.join(", "));
        Ok(Completion::new([json!(answer).to_string()]))
    }
}

/// A call of `tool` for the job `name`. The team member `helper` gets a job of its own.
fn tool_call(tool: &str, name: &str) -> ToolCall {
    if tool == "helper" {
        let part = job(&format!("{name}-part"), &["charge", "confirm"]);
        ToolCall::new(tool, json!({ "task": part }))
    } else {
        ToolCall::new(tool, json!({ "what": name }))
    }
}

fn fake_client(world: &World) -> Client {
    Client::with_provider(FakeModel {
        world: world.clone(),
    })
    .max_turns(20)
}

/// Asserts that a run waits for an answer, and returns its pending state.
#[track_caller]
fn expect_pending(status: llm::Status) -> llm::Pending {
    match status {
        llm::Status::Pending(pending) => pending,
        other => panic!("the run is not pending: {other:?}"),
    }
}
