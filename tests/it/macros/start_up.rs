//! Mistakes that the macros cannot see, and that are reported when the toolkit is built.

use std::sync::Barrier;

use fixtures::tools;
use toolnexus::{State, TaskContext, Toolkit, agent, tool};

use crate::support::assert_has;

#[tool(name = "add")]
fn also_named_add() {}

#[tool]
fn needs_state(State(barrier): State<Barrier>) {
    barrier.wait();
}

fn not_a_tool() {}

// This agent has a field and no default, so it needs a state for `&self`.
#[agent(tools(not_a_tool), handler = Stateful::reply)]
struct Stateful(&'static str);

impl Stateful {
    fn reply(&self, _: TaskContext) -> &'static str {
        self.0
    }
}

#[tokio::test]
async fn start_up_reports_all_its_problems_with_their_places() {
    let builder = Toolkit::builder()
        .function(tools::add)
        .function(also_named_add)
        .function(needs_state)
        .function(not_a_tool)
        .agent_of::<Stateful>();

    let report = builder.build().await.unwrap_err();

    let expected = [
        "4 problems",
        "src/tools.rs:9: the tool `add` has the name of the one at",
        "it/macros/start_up.rs:",
        "`needs_state` needs a `std::sync::barrier::Barrier`",
        "macros::start_up::not_a_tool` has no `#[tool]`",
        "Stateful` for `&self`",
    ];
    assert_has(report, &expected);
}

#[tokio::test]
async fn an_agent_that_names_a_function_without_the_attribute_stops_start_up() {
    let builder = Toolkit::builder()
        .agent_of::<Stateful>()
        .state(Stateful(""));

    let report = builder.build().await.unwrap_err();

    let expected = "the agent `Stateful` names `not_a_tool`; put `#[tool]` on that function";
    assert_has(report, &[expected]);
}

#[tokio::test]
async fn a_missing_state_is_reported_with_the_file_and_the_line_of_its_tool() {
    let mut lines = include_str!("start_up.rs").lines();
    let line = 1 + lines
        .position(|it| it.starts_with("fn needs_state"))
        .unwrap();

    let built = Toolkit::builder().function(needs_state).build().await;

    assert_has(built.unwrap_err(), &[&format!("start_up.rs:{line}: ")]);
}
