//! `apply_patch`: every file is worked out in memory, and then all are written or none.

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

pub(super) fn apply(root: &Root, given: Patch, _: &Context) -> Result<String, ToolError> {
    let actions = parse(&given.patch_text)
        .map_err(|cause| ToolError::invalid_arguments(format!("argument `patchText`: {cause}")))?;
    let (_changing, mut plan) = (root.changing.lock(), Plan::default());
    let report = actions
        .into_iter()
        .map(|(path, action)| plan.add(root, path, action))
        .collect::<Result<Vec<_>, _>>()?;
    plan.carry_out(root).map(|()| report.join("\n"))
}
