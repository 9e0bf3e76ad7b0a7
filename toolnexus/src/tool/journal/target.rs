//! The target of a nested call: how to call it, and how to recover the call after a crash.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Journal;
use crate::tool::{Context, Outcome, ToolSpec};

/// A function that makes a call with the given arguments and context.
pub(crate) type Callee = Arc<dyn Fn(Value, Context) -> BoxFuture<'static, Outcome> + Send + Sync>;

/// The tools that a running call may call in turn.
pub(crate) trait Tools: Send + Sync {
    fn has(&self, name: &str) -> bool;

    /// Returns the target for the tool `name`. If there is no such tool, calling the target fails
    /// with the error that says so.
    fn target(&self, name: &str) -> Target;
}

/// A tool or a run of a model that can be called as a nested call.
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) name: String,
    /// True if errors must name the target. It is false for a model's call, since the model sees
    /// the error next to that call.
    pub(crate) is_named: bool,
    pub(crate) recovery: Recovery,
    pub(crate) callee: Callee,
}

/// What happens to a nested call that a crash has cut off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recovery {
    /// The call fails with an error that says that its outcome is unknown.
    Fail,
    /// The call is replayed, since all its effects are in its own journal.
    Resume,
    /// The call is made again, since it is read-only or idempotent.
    Repeat,
    /// The call is replayed even after it has ended, because its result is not stored but rebuilt
    /// from its journal.
    Rebuild,
}

impl Recovery {
    pub(crate) fn of(spec: &ToolSpec) -> Self {
        if spec.is_repeatable() {
            Self::Repeat
        } else if spec.is_resumable() {
            Self::Resume
        } else {
            Self::Fail
        }
    }
}

impl Journal {
    pub(crate) fn set_tools(&self, tools: Arc<dyn Tools>) {
        self.run().tools = Some(tools);
    }

    pub(crate) fn tools(&self) -> Option<Arc<dyn Tools>> {
        self.run().tools.clone()
    }
}
