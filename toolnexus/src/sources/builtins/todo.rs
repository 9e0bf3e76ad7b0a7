//! The tool `todowrite`, with which a model keeps a to-do list.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Todos {
    /// Every item, done or not.
    todos: Vec<Todo>,
}

#[derive(Deserialize, JsonSchema)]
struct Todo {
    #[expect(dead_code, reason = "it is for the model to tell its items apart")]
    id: String,
    text: String,
    completed: bool,
}

/// Writes the list as text. It is stored nowhere but in the transcript, so no caller can see
/// another's list.
pub(super) fn render(arguments: &Todos) -> String {
    let lines: Vec<_> = arguments
        .todos
        .iter()
        .map(|todo| format!("[{}] {}", if todo.completed { 'x' } else { ' ' }, todo.text))
        .collect();
    if lines.is_empty() {
        "There is nothing to do.".into()
    } else {
        lines.join("\n")
    }
}
