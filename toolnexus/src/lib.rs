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
//! | write tools | [`#[tool]`](macro@tool), [`#[data]`](macro@data), [`tools`] |
//! | write agents and skills | [`#[agent]`](macro@agent), [`#[skill]`](macro@skill), [`agents`] |
//! | make work with side effects safe to replay | [`durable`] |
//! | collect tools, and set rules for their calls | [`toolkit`] |
//! | add MCP servers, A2A peers and HTTP APIs | [`mcp`], [`a2a`], `sources` |
//! | serve them | [`serve!`], [`serving`] |
//! | know who is calling | [`auth`] |
//! | keep tasks in a database | [`store`] |
//! | give tools to a model | [`ModelClient`], [`llm`] |
//!
//! The usual names of each module are also at the root, so `toolnexus::Context` is
//! `toolnexus::tools::Context`.
//!
//! # Features
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `cli` | yes | `serve!()` and its command line; implies `config` |
//! | `config` | yes | config files; implies `client` |
//! | `client` | yes | MCP servers, A2A peers, webhooks, HTTP tools, providers; implies `validate` |
//! | `validate` | yes | a check of the arguments of tools whose schemas are written by hand |
//! | `anyhow` | yes | `?` on a [`ToolError`] in a function that returns `anyhow::Result` |
//! | `openapi` | no | tools from an OpenAPI document |
//! | `builtins` | no | tools for files, a shell and the web |
//! | `code` | no | code mode: scripts in JavaScript that call tools |
//! | `sqlite`, `postgres` | no | a store that outlives the process; `postgres` needs Rust 1.94 |
//! | `console` | no | the web console |
//! | `otel` | no | traces over OTLP; implies `cli` |
//! | `jwt` | no | callers known by a JWT |
//! | `oauth` | no | logins to remote MCP servers |
//! | `testing` | no | a scripted model and in-process clients |
//! | `uuid`, `chrono`, `jiff`, `url` | no | the types of that crate as parameters and results |
//! | `decimal` | no | the same for `rust_decimal` |
//! | `full` | no | all of the above |

mod agent;
mod api;
mod app;
pub mod auth;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "config")]
mod config;
pub mod llm;
mod serve;
#[cfg(feature = "client")]
pub mod sources;
mod support;
mod tasks;
#[cfg(feature = "testing")]
pub mod testing;
mod tool;
pub mod toolkit;
mod wire;

pub use api::{a2a, agents, durable, mcp, serving, store, tools};
// The usual names are also at the root. Each is documented in the module of its subject.
#[cfg(feature = "jwt")]
#[doc(no_inline)]
pub use auth::Jwt;
#[cfg(feature = "oauth")]
#[doc(no_inline)]
pub use mcp::OAuth;
#[cfg(feature = "cli")]
#[doc(no_inline)]
pub use serving::Args;
#[cfg(feature = "config")]
#[doc(no_inline)]
pub use serving::Config;
#[cfg(feature = "builtins")]
#[doc(no_inline)]
pub use sources::Builtins;
#[cfg(feature = "openapi")]
#[doc(no_inline)]
pub use sources::{Imported, OpenApi};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
#[doc(no_inline)]
pub use store::SqlStore;
pub use support::names::sanitize;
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
#[doc(no_inline)]
pub use {
    a2a::{A2aProfile, Artifact, Message, Part},
    agents::{Agent, IntoReply, Reply, TaskContext},
    async_trait::async_trait,
    auth::{Authenticator, BearerTokens, Caller, Denied},
    llm::{Client, ModelClient},
    mcp::{CallEvent, McpProfile, Prompt, PromptMessages, Resource},
    serde_json::{Value, json},
    serving::{App, Error, Level, Limits, Problem, Server, Service, TaskError, ToolkitBuilder},
    tokio_util::sync::CancellationToken,
    toolkit::{
        Approval, ApprovalRule, Audit, AuditEvent, Declarations, Dialect, Filter, Metric, Rule,
        Skill, SourceState, SourceStatus, ToolHooks, ToolSearch, Toolkit,
    },
    tools::{
        Answer, AnswerError, Arguments, Content, Context, ErrorKind, FnTool, Hint, IntoOutput,
        LogLevel, Outcome, Output, Progress, Request, RequestKind, Source, State, Suspension, Tool,
        ToolError, ToolSpec, Unanswered,
    },
};
#[cfg(feature = "client")]
#[doc(no_inline)]
pub use {
    a2a::{Peer, agent_tools},
    mcp::McpServer,
    sources::{ClientCredentials, HttpBody, HttpTool},
};

/// Needs the feature `cli`.
#[cfg(not(feature = "cli"))]
#[macro_export]
macro_rules! serve {
    ($($argument:tt)*) => {
        ::core::compile_error!(
            "`serve!()` needs the feature `cli` of toolnexus; turn it on, or use `toolnexus::App`"
        )
    };
}

/// Applies the argument `code_mode` of `#[agent]`, or says which feature that needs.
#[cfg(feature = "code")]
#[doc(hidden)]
#[macro_export]
macro_rules! __code_mode {
    ($agent:expr) => {
        $agent.code_mode()
    };
}

#[cfg(not(feature = "code"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __code_mode {
    ($agent:expr) => {{
        ::core::compile_error!("`code_mode` needs the feature `code` of toolnexus; turn it on");
        $agent
    }};
}

/// What generated code reaches. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    pub use {inventory, schemars, serde};

    pub use crate::agent::handler::attach;
    pub use crate::app::registry::{
        AgentParts, AnnotatedSkill, Entry, Make, agent_id, doc, id_of, skill_id,
    };
    #[cfg(feature = "cli")]
    pub use crate::cli::{Program, apply, change, invocation, run, setup};
    pub use crate::tool::binding::{
        Binder, HasDefault, NoDefault, Param, ParamSpec, constant, present, run_async,
        run_blocking, unit,
    };
    pub use crate::tool::returns::{PlainShape, Probe, ResultShape};
}
