//! Methods as tools, and where their `&self` comes from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use toolnexus::{State, Toolkit, ToolkitBuilder, json, tool};

use super::tool_of;

#[derive(Default)]
struct Counter(AtomicU32);

#[tool]
impl Counter {
    /// Count one more.
    #[tool]
    async fn bump(&self) -> u32 {
        self.0.fetch_add(1, Ordering::Relaxed) + 1
    }

    // The attribute must also be recognised by its full path.
    #[toolnexus::tool(read_only)]
    fn self_is_state(&self, state: State<Self>) -> bool {
        std::ptr::eq(self, &*state)
    }

    // This file compiles only if the macro generates nothing for a method that `cfg` removes.
    #[cfg(any())]
    #[tool]
    fn absent(&self) {}
}

fn counter_tools() -> ToolkitBuilder {
    Toolkit::builder()
        .function(Counter::bump)
        .function(Counter::self_is_state)
}

async fn call(toolkit: &Toolkit, tool: &str) -> String {
    toolkit.execute(tool, json!({})).await.text()
}

#[tokio::test]
async fn without_a_state_self_is_the_default_value() {
    let toolkit = counter_tools().build().await.unwrap();

    assert_eq!(call(&toolkit, "bump").await, "1");
    assert_eq!(call(&toolkit, "self_is_state").await, "true");
}

#[tokio::test]
async fn self_is_the_state_of_its_type() {
    let counter = Counter(AtomicU32::new(41));

    let toolkit = counter_tools().state(counter).build().await.unwrap();

    assert_eq!(call(&toolkit, "bump").await, "42");
    assert_eq!(call(&toolkit, "self_is_state").await, "true");
}

#[tokio::test]
async fn the_state_may_be_given_in_an_arc() {
    let counter = Arc::new(Counter(AtomicU32::new(6)));

    let toolkit = counter_tools().state(counter).build().await.unwrap();

    assert_eq!(call(&toolkit, "bump").await, "7");
    assert_eq!(call(&toolkit, "self_is_state").await, "true");
}

struct Greeter;

#[tool]
impl Greeter {
    #[tool]
    fn greet(&self) -> &str {
        "hello"
    }
}

#[tokio::test]
async fn a_unit_struct_needs_neither_a_state_nor_a_default() {
    let greet = tool_of(Greeter::greet).await;

    assert_eq!(greet.execute(json!({})).await.text(), "hello");
}
