//! Writing agents: an [`Agent`], the [`TaskContext`] of its handler, and the handler's [`Reply`].
//!
//! An agent receives a [`Message`] and works on it as a task. If the agent has a handler, which is
//! your own function, the handler does the work. Otherwise a model does it with the agent's tools
//! and skills. Most agents are structs marked with [`#[agent]`](macro@crate::agent).
//!
//! To call another program's agent, see [`a2a`](crate::a2a).

#[doc(no_inline)]
pub use super::a2a::{Artifact, Message, Part};
pub use crate::agent::Agent;
pub use crate::tasks::runtime::{IntoReply, Reply, TaskContext};
