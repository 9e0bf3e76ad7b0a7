//! Finds the tool that the view of an MCP App means.
//!
//! A view calls the tools of its own server by the names that this server has for them. It knows
//! nothing of our prefix, and its host does not say which view a call comes from. So a bare name
//! stands for a tool only if a single server with views has it. A guess could do something on the
//! wrong server.

use std::collections::HashMap;
use std::sync::Arc;

use super::per_caller::ShownSource;
use crate::support::messages::quoted;
use crate::tool::{Tool, Visibility};

/// The tools that each bare name may stand for.
#[derive(Default)]
pub(super) struct BareNames(HashMap<String, Vec<Candidate>>);

struct Candidate {
    /// It is `None` if the settings of its server leave it out.
    served_name: Option<String>,
    source_label: String,
}

impl BareNames {
    /// Indexes the tools of each source of which some tool with a view `is_shown`.
    ///
    /// A tool that is not shown still counts, so that a call which is meant for it is refused and
    /// does not go to another server's.
    pub(super) fn new(sources: &[ShownSource<'_>], is_shown: impl Fn(&dyn Tool) -> bool) -> Self {
        let mut names: HashMap<_, Vec<_>> = HashMap::new();
        for source in sources {
            let has_view =
                |tool: &&Arc<dyn Tool>| tool.spec().view_uri().is_some() && is_shown(&***tool);
            let Some(with_view) = source.tools().find(has_view) else {
                continue;
            };
            let mut add = |bare_name: &str, served_name: Option<&str>| {
                names
                    .entry(bare_name.to_owned())
                    .or_default()
                    .push(Candidate {
                        served_name: served_name.map(str::to_owned),
                        source_label: source.slot.status.label(),
                    });
            };

            for spec in source.tools().map(|tool| tool.spec()) {
                if let Some(bare_name) = spec.bare_name()
                    && spec.visibility() != Visibility::Model
                {
                    add(bare_name, Some(spec.name()));
                }
            }
            for bare_name in source.withheld.iter().filter_map(|it| it.spec.bare_name()) {
                add(bare_name, None);
            }
            let unserved = with_view.spec().unserved_siblings.as_deref();
            for bare_name in unserved.unwrap_or_default() {
                add(bare_name, None);
            }
        }
        Self(names)
    }

    /// Returns the served name that `name` stands for, if any. Fails if it may stand for several.
    pub(super) fn resolve(&self, name: &str) -> Result<Option<&str>, String> {
        match self.0.get(name).map(Vec::as_slice) {
            None | Some([]) => Ok(None),
            Some([only]) => Ok(only.served_name.as_deref()),
            Some([first, second, ..]) => Err(format!(
                "{} may mean more than one tool, from {} and from {}; call it with its prefix",
                quoted(name),
                first.source_label,
                second.source_label
            )),
        }
    }

    /// Says of each bare name which `is_taken` that a view's call of it reaches another tool.
    pub(super) fn warnings(&self, is_taken: impl Fn(&str) -> bool) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, candidates) in &self.0 {
            for candidate in candidates {
                if candidate.served_name.as_ref() != Some(name) && is_taken(name) {
                    warnings.push(format!(
                        "a view of {} that calls {} reaches another tool, which has that very name",
                        candidate.source_label,
                        quoted(name)
                    ));
                }
            }
        }
        warnings
    }
}
