//! `todowrite`.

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

/// The list lives in the transcript, so that no caller sees another's.
pub(super) fn todos(given: &Todos) -> String {
    let lines: Vec<_> = given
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
