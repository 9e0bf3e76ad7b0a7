//! Writing agents: an [`Agent`], the [`TaskContext`] of its handler, and the handler's [`Reply`].
//!
//! An agent takes a [`Message`] and works on it as a task. The work is done by a handler, which is
//! your own function, or else by a model with the agent's tools and skills. Most agents are structs
//! with [`#[agent]`](macro@crate::agent) on them.
//!
//! To call another program's agent, see [`a2a`](crate::a2a).

#[doc(no_inline)]
pub use super::a2a::{Artifact, Message, Part};
pub use crate::agent::Agent;
pub use crate::tasks::runtime::{IntoReply, Reply, TaskContext};
