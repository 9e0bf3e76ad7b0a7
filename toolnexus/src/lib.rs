//! Annotated Rust functions as an MCP server, an A2A agent and a model loop, over one toolkit.
//!
//! ```no_run
//! use toolnexus::{TaskContext, agent, tool};
//!
//! /// Add two integers.
//! #[tool(read_only)]
//! async fn add(a: i64, b: i64) -> i64 {
//!     a + b
//! }
//!
//! /// Repeats what it is told.
//! #[agent(handler = Echo::reply)]
//! struct Echo;
//!
//! impl Echo {
//!     async fn reply(&self, task: TaskContext) -> String {
//!         format!("echo: {}", task.text())
//!     }
//! }
//!
//! fn main() {
//!     toolnexus::serve!()
//! }
//! ```
//!
//! | To | See |
//! |---|---|
//! | write tools, skills and agents | [`#[tool]`](macro@tool), [`#[skill]`](macro@skill), [`#[agent]`](macro@agent), [`#[data]`](macro@data) |
//! | make work with side effects safe to replay | [`durable`] |
//! | merge them with MCP servers and A2A peers | [`Toolkit`] |
//! | serve them | [`serve!`], [`App`] |
//! | give them to a model | [`Client`], [`llm`] |
//! | call another agent | [`a2a`] |
//!
//! # Features
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `cli` | yes | `serve!()` and its command line; implies `config` |
//! | `config` | yes | config files; implies `client` |
//! | `client` | yes | outgoing connections: MCP servers, A2A peers, webhooks, HTTP tools and model providers; implies `validate` |
//! | `validate` | yes | a check of the arguments of tools whose schemas are written by hand |
//! | `anyhow` | yes | `?` on a [`ToolError`] in a function that returns `anyhow::Result` |
//! | `openapi`, `builtins` | no | tools from an OpenAPI document; tools for files, a shell and the web |
//! | `sqlite`, `postgres` | no | a store that outlives the process; they need Rust 1.94 |
//! | `console` | no | the web console |
//! | `otel` | no | traces over OTLP; implies `cli` |
//! | `jwt` | no | callers known by a JWT |
//! | `oauth` | no | logins to remote MCP servers |
//! | `testing` | no | a scripted model and in-process clients |
//! | `full` | no | all of the above |

mod agent;
mod api;
mod app;
mod auth;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "config")]
mod config;
pub mod llm;
mod serve;
#[cfg(feature = "client")]
mod sources;
mod support;
mod tasks;
#[cfg(feature = "testing")]
pub mod testing;
mod tool;
mod toolkit;
mod wire;

pub use a2a::A2aProfile;
#[cfg(feature = "client")]
pub use a2a::{Peer, agent_tools};
pub use agent::Agent;
pub use api::{a2a, durable, store};
pub use app::{App, Server, Service, TaskError, ToolkitBuilder};
#[doc(no_inline)]
pub use async_trait::async_trait;
#[cfg(feature = "jwt")]
pub use auth::Jwt;
pub use auth::{Authenticator, BearerTokens, Caller, Denied};
#[cfg(feature = "config")]
pub use config::Config;
pub use llm::Client;
#[doc(no_inline)]
pub use serde_json::{Value, json};
pub use serve::mcp::{CallEvent, McpProfile};
#[cfg(feature = "builtins")]
pub use sources::builtins::Builtins;
#[cfg(feature = "client")]
pub use sources::http::{HttpBody, HttpTool};
#[cfg(feature = "client")]
pub use sources::mcp::McpServer;
#[cfg(feature = "oauth")]
pub use sources::mcp::OAuth;
#[cfg(feature = "openapi")]
pub use sources::openapi::{Imported, OpenApi};
pub use support::error::{Error, Level, Problem};
pub use support::limits::Limits;
pub use support::names::sanitize;
pub use support::schema::Dialect;
pub use tasks::runtime::{IntoReply, Reply, TaskContext};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use tasks::store::sql::SqlStore;
#[doc(no_inline)]
pub use tokio_util::sync::CancellationToken;
pub use tool::{
    Answer, AnswerError, Arguments, Content, Context, ErrorKind, FnTool, Hint, IntoOutput, LogLevel, Outcome, Output,
    Progress, Request, RequestKind, Source, State, Suspension, Tool, ToolError, ToolSpec, Unanswered,
};
pub use toolkit::resources::{Prompt, PromptMessages, Resource};
pub use toolkit::skills::Skill;
pub use toolkit::{
    Approval, Audit, AuditEvent, Declarations, Filter, Metric, Rule, SourceState, SourceStatus, ToolHooks, ToolSearch,
    Toolkit,
};
#[doc = include_str!("../docs/agent.md")]
pub use toolnexus_macros::agent;
#[doc = include_str!("../docs/data.md")]
pub use toolnexus_macros::data;
#[doc = include_str!("../docs/prompt.md")]
pub use toolnexus_macros::prompt;
#[doc = include_str!("../docs/resource.md")]
pub use toolnexus_macros::resource;
#[cfg(feature = "cli")]
#[doc = include_str!("../docs/serve.md")]
pub use toolnexus_macros::serve;
#[doc = include_str!("../docs/skill.md")]
pub use toolnexus_macros::skill;
#[doc = include_str!("../docs/tool.md")]
pub use toolnexus_macros::tool;
pub use wire::a2a::{Artifact, Message, Part};

/// Needs the feature `cli`.
#[cfg(not(feature = "cli"))]
#[macro_export]
macro_rules! serve {
    ($($argument:tt)*) => {
        ::core::compile_error!("`serve!()` needs the feature `cli` of toolnexus; turn it on, or use `toolnexus::App`")
    };
}

/// What generated code reaches. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    pub use {inventory, schemars, serde};

    pub use crate::agent::handler::attach;
    pub use crate::app::registry::{AgentParts, AnnotatedSkill, Entry, Make, agent_id, doc, id_of, skill_id};
    #[cfg(feature = "cli")]
    pub use crate::cli::{Program, apply, run};
    pub use crate::tool::binding::{
        Binder, HasDefault, NoDefault, Param, ParamSpec, constant, run_async, run_blocking, unit,
    };
    pub use crate::tool::returns::{PlainShape, Probe, ResultShape};
}
