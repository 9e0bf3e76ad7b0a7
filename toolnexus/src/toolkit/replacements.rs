//! Fakes that run in place of the program's own tools, for tests.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::Toolkit;
use crate::tool::{Arguments, Context, Output, Tool, ToolError, ToolSpec};

/// Each fake, by the name of the tool that it replaces.
pub(crate) type Fakes = BTreeMap<String, Arc<dyn Tool>>;

/// Returns `tool`, or its fake if it has one.
///
/// A fake keeps the spec of the real tool. A test then meets the approvals, the timeout and the
/// recovery from a crash that the real one would.
pub(super) fn or_fake(tool: &Arc<dyn Tool>, fakes: &Fakes) -> Arc<dyn Tool> {
    match fakes.get(tool.spec().name()) {
        Some(fake) => Arc::new(Replaced {
            real: tool.clone(),
            fake: fake.clone(),
        }),
        None => tool.clone(),
    }
}

struct Replaced {
    real: Arc<dyn Tool>,
    fake: Arc<dyn Tool>,
}

#[async_trait]
impl Tool for Replaced {
    fn spec(&self) -> &ToolSpec {
        self.real.spec()
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        self.fake.call(arguments, cx).await
    }
}

impl Toolkit {
    pub(crate) fn set_fakes(&self, fakes: Fakes) {
        self.shared.change(|contents| contents.fakes = fakes);
    }
}
