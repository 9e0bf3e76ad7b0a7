//! One of a client's models: its own, or a fallback.

use std::sync::Arc;

use super::{Price, Provider, Usage};
use crate::tool::journal::Spending;

#[derive(Clone)]
pub(super) struct Model {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) price: Option<Price>,
    pub(super) retries: u32,
}

impl Model {
    pub(super) fn id(&self) -> &str {
        self.provider.model()
    }

    /// What a request of this `usage` is charged.
    pub(super) fn spending(&self, usage: Usage) -> Spending {
        Spending {
            cost: self.price.map(|price| price.of(usage)),
            model: self.id().to_owned(),
            ..usage.to_spending()
        }
    }
}
