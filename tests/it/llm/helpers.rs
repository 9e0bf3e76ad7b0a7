//! Helpers that several files of this folder share.

use toolnexus::llm::{Completion, RunResult, ToolCall};
use toolnexus::testing::ScriptedModel;
use toolnexus::{Client, json};

/// Returns a client of `model`. The test keeps the model, so that it can read its requests.
pub(super) fn client_of(model: &ScriptedModel) -> Client {
    Client::with_provider(model.clone())
}

/// Returns a completion that calls `add` with 2 and 40, and uses 15 tokens.
pub(super) fn call_using_15_tokens() -> Completion {
    let call = ToolCall::new("add", json!({ "a": 2, "b": 40 }));
    let mut completion = Completion::new([call]);
    completion.usage.input_tokens = 10;
    completion.usage.output_tokens = 5;
    completion
}

/// Describes each tool call of a run as `name arguments = result`.
pub(super) fn describe_calls(run: &RunResult) -> Vec<String> {
    run.calls
        .iter()
        .map(|(call, result)| format!("{} {} = {}", call.name, call.arguments, result.text))
        .collect()
}

/// Returns the text of the result of each tool call of a run.
pub(super) fn result_texts(run: &RunResult) -> Vec<&str> {
    run.calls
        .iter()
        .map(|(_, result)| result.text.as_str())
        .collect()
}
