//! The models of an app, among which its agents choose by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Client;
use crate::support::carried::Carried;
use crate::support::messages::{did_you_mean, quoted};
use crate::toolkit::AppModels;

#[derive(Clone, Default)]
pub(crate) struct Models {
    /// The model of the agents that name none.
    pub(crate) default: Option<Client>,
    pub(crate) named: BTreeMap<String, Client>,
}

impl Carried for AppModels {
    type Value = Arc<Models>;
}

impl Models {
    pub(crate) fn get(&self, name: &str) -> Result<&Client, String> {
        self.named.get(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.named.keys().map(String::as_str));
            format!(
                "`toolnexus.models` and `App::model` have no model called {}{hint}",
                quoted(name)
            )
        })
    }

    pub(crate) fn clients(&self) -> impl Iterator<Item = &Client> {
        self.default.iter().chain(self.named.values())
    }
}
