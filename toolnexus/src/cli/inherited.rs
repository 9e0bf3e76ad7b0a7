//! Finds the variables that the config gives to one source, and that another server inherits.

use std::collections::BTreeMap;

use crate::app::Plan;
use crate::support::error::Problem;
use crate::support::messages::quoted;
use crate::support::process::is_common;

/// Returns a warning for each local server that inherits what is meant for another source.
pub(super) fn warnings(plan: &Plan) -> Vec<Problem> {
    let servers = &plan.sources.servers;
    let mut given = BTreeMap::new();
    for server in servers {
        given.extend(
            server
                .variables()
                .into_iter()
                .map(|name| (name, server.name.clone())),
        );
    }
    given.extend(plan.variables_of_other_sources());
    given.retain(|name, _| !is_common(name) && std::env::var_os(name).is_some());

    let mut warnings = Vec::new();
    for server in servers.iter().filter(|server| server.enabled) {
        let inherited = given.iter().filter(|(name, _)| server.only_inherits(name));
        let described: Vec<_> = inherited
            .map(|(name, owner)| {
                format!(
                    "{}, which the config gives to {}",
                    quoted(name),
                    quoted(owner)
                )
            })
            .collect();
        if !described.is_empty() {
            warnings.push(Problem::warning(format!(
                "the server {} inherits {}; set its `inheritEnv` to `false`, or to the names that \
                 it needs",
                quoted(&server.name),
                described.join(", and ")
            )));
        }
    }
    warnings
}
