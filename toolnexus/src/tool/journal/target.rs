//! What a nested call is made to.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Journal;
use crate::tool::{Context, Outcome, ToolSpec};

/// Makes a call in the given context.
pub(crate) type Callee = Arc<dyn Fn(Value, Context) -> BoxFuture<'static, Outcome> + Send + Sync>;

/// The tools that a running call may call in turn.
pub(crate) trait Tools: Send + Sync {
    fn has(&self, name: &str) -> bool;

    /// If there is no such tool, calling the target gives the error that says so.
    fn target(&self, name: &str) -> Target;
}

#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) name: String,
    /// Whether its errors must name it. A model sees them beside its call.
    pub(crate) is_named: bool,
    pub(crate) recovery: Recovery,
    pub(crate) callee: Callee,
}

/// What becomes of a call that a crash has cut off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recovery {
    /// It ends with an error that says that its outcome is unknown.
    Fail,
    /// It is replayed, since all its effects are in its own journal.
    Resume,
    /// It is made again, since that does no harm.
    Repeat,
    /// It is replayed even once it has ended, because its result is rebuilt from its journal and
    /// not stored.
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
