//! A `serve!()` program with default settings.

use toolnexus::{FnTool, TaskContext, ToolSpec, ToolkitBuilder, agent, tool};

/// Add two integers.
#[tool]
async fn add(a: i64, b: i64) -> i64 {
    a + b
}

/// Repeats what it is told.
#[agent(handler = echo)]
struct Echo;

async fn echo(task: TaskContext) -> String {
    format!("echo: {}", task.text())
}

/// Never finishes.
#[agent(handler = wait)]
struct Wait;

async fn wait(_: TaskContext) {
    std::future::pending().await
}

fn with_further_tools(builder: ToolkitBuilder) -> ToolkitBuilder {
    bench_common::further_tools().fold(builder, |builder, (name, description, schema)| {
        builder.tool(FnTool::new(
            ToolSpec::new(name, description).with_input_schema(schema),
            async |_, _| Ok(()),
        ))
    })
}

fn main() {
    toolnexus::serve!(addr = "127.0.0.1:0", toolkit = with_further_tools)
}
