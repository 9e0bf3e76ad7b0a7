//! Writing tools: the [`Tool`] trait, a call's [`Context`], its results and its questions.
//!
//! Everything that a model or a client can call is a [`Tool`], whether it is a Rust function, a
//! tool of an MCP server or a whole agent. That is why one set of access rules, approvals and
//! metrics covers them all.
//!
//! Most tools are functions with [`#[tool]`](macro@crate::tool) on them. [`FnTool`] makes one from
//! a closure. A call ends in an [`Outcome`]: an [`Output`], a [`ToolError`], or a [`Suspension`]
//! while it waits for a person's [`Answer`].
//!
//! [`Tool`] and [`Context`] each document what the framework guarantees and what a tool must do.
//! For tools with side effects, see [`durable`](crate::durable).

pub use crate::tool::{
    Answer, AnswerError, Approvers, Arguments, Content, Context, ErrorKind, FnTool, Hint,
    IntoOutput, LogLevel, Outcome, Output, Progress, Request, RequestKind, Source, State,
    Suspension, Tool, ToolError, ToolSpec, Unanswered,
};
