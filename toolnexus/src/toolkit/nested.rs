//! The toolkit as a running call reaches it, to make calls of its own.

use std::sync::Arc;

use super::Toolkit;
use crate::tool::Context;
use crate::tool::journal::{Recovery, Target, Tools};

impl Tools for Toolkit {
    fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    fn target(&self, name: &str) -> Target {
        // A tool that is missing now may have been there when an earlier run called it.
        let recovery = self
            .get(name)
            .map_or(Recovery::Fail, |tool| Recovery::of(tool.spec()));
        let called = Arc::new((self.without_task(), name.to_owned()));
        let callee = move |arguments, cx| -> futures_util::future::BoxFuture<'static, _> {
            let called = called.clone();
            Box::pin(async move {
                let (toolkit, name) = &*called;
                toolkit.find_and_run(name, arguments, cx).await
            })
        };
        Target {
            name: name.to_owned(),
            is_named: true,
            recovery,
            callee: Arc::new(callee),
        }
    }
}

impl Toolkit {
    /// This toolkit as the handler that runs in `task` is given it.
    pub(crate) fn for_task(&self, task: Context) -> Self {
        Self {
            task: Some(Arc::new(task)),
            ..self.clone()
        }
    }

    pub(crate) fn without_task(&self) -> Self {
        Self {
            task: None,
            ..self.clone()
        }
    }

    /// The context of the handler that was given this toolkit, while that handler runs.
    pub(crate) fn task(&self) -> Option<&Context> {
        self.task
            .as_deref()
            .filter(|task| task.journal.is_running())
    }
}
