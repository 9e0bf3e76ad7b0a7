//! The tool `apply_patch`.
//!
//! The new contents of all files are computed in memory before any is written, so a patch that does
//! not fit changes nothing. If a write then fails, the earlier writes are rolled back.

mod parse;
mod plan;
mod update;

use parse::parse;
use plan::Plan;
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::Root;
use crate::tool::{Context, ToolError};

pub(super) const DESCRIPTION: &str =
    "Add, change, move and delete files, all or none. The patch has this form:
*** Begin Patch
*** Add File: new.txt
+a line
*** Update File: old.txt
*** Move to: renamed.txt
@@ a line further up, if the change needs one to be found
 a line that stays
-a line that goes
+a line that comes
*** Delete File: gone.txt
*** End Patch";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Patch {
    /// From `*** Begin Patch` to `*** End Patch`.
    patch_text: String,
}

pub(super) fn apply(root: &Root, arguments: Patch, _: &Context) -> Result<String, ToolError> {
    let actions = parse(&arguments.patch_text)
        .map_err(|cause| ToolError::invalid_arguments(format!("argument `patchText`: {cause}")))?;

    let _guard = root.write_lock.lock();
    let mut plan = Plan::default();
    let mut report = Vec::new();
    for (path, action) in actions {
        report.push(plan.add(root, path, action)?);
    }
    plan.write(root)?;
    Ok(report.join("\n"))
}
