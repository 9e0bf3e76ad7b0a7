//! Whether a model must, may or may not call a tool.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::toolkit::Catalog;

/// Whether the model must call a tool.
///
/// A forced call is asked for only in the first turn of a run, since the model could otherwise
/// never answer.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// The model calls no tool. A call that it makes all the same is not run.
    None,
    /// The model starts by calling some tool.
    Required,
    /// The model starts by calling the tool with this name, if it is offered that tool.
    Tool(String),
}

impl ToolChoice {
    /// The choice for one request, which offers the tools of `catalog`.
    pub(super) fn for_turn(&self, is_first_turn: bool, catalog: &Catalog) -> Self {
        let tools = catalog.tools();
        let applies = match self {
            Self::Auto | Self::None => !tools.is_empty(),
            Self::Required => is_first_turn && !tools.is_empty(),
            Self::Tool(name) => {
                is_first_turn && tools.iter().any(|tool| tool.spec().name() == name)
            }
        };
        if applies { self.clone() } else { Self::Auto }
    }
}
