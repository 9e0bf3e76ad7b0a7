//! A `serve!()` program whose items all come from another crate.
//!
//! With the variable `FIXTURE_RUNTIME` set to `multi` or `single`, it calls `serve!()` from within
//! a Tokio runtime of that kind. With `FIXTURE_STORES` set to `tasks` or `tasks and conversations`,
//! it has a model, and stores of its own for those. With `FIXTURE_TYPED` set, it also serves the
//! typed agent `Plotter`.

use fixtures::store::CustomStore;
use fixtures::tools::Point;
use tokio::runtime::{Builder, Runtime};
use toolnexus::llm::MemoryConversations;
use toolnexus::testing::ScriptedModel;
use toolnexus::{A2aProfile, Agent, App, ModelClient};

fn main() {
    let runtime = match std::env::var("FIXTURE_RUNTIME").as_deref() {
        Ok("multi") => Runtime::new(),
        Ok("single") => Builder::new_current_thread().build(),
        _ => return serve(),
    };
    runtime.expect("a runtime").block_on(async { serve() });
}

fn serve() {
    toolnexus::serve!(
        addr = "127.0.0.1:0",
        with = |app| add_stores(add_typed_agent(app))
    )
}

fn add_typed_agent(app: App) -> App {
    if std::env::var_os("FIXTURE_TYPED").is_none() {
        return app;
    }
    let plotter = Agent::over_toolkit("Plotter").output::<Point>();
    app.a2a(A2aProfile::new().agent(plotter))
}

fn add_stores(app: App) -> App {
    let Ok(stores) = std::env::var("FIXTURE_STORES") else {
        return app;
    };
    let tasks = CustomStore {
        is_durable: true,
        ..CustomStore::default()
    };
    let model = ModelClient::with_provider(ScriptedModel::new());
    let app = app.client(model).store(tasks);
    match stores.as_str() {
        "tasks" => app,
        "tasks and conversations" => app.conversations(MemoryConversations::default()),
        other => panic!("FIXTURE_STORES cannot be `{other}`"),
    }
}
