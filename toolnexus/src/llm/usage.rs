//! The tokens that a reply or a run has used.

use serde::{Deserialize, Serialize};

use crate::tool::journal::Spending;

/// The number of tokens that a request or a whole run has used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// All tokens sent to the model, including those read from or written to the cache.
    pub input_tokens: u64,
    /// All tokens that the model generated, including its reasoning.
    pub output_tokens: u64,
    /// The input tokens that were read from the provider's prompt cache.
    pub cached_tokens: u64,
    /// The input tokens that were written to the provider's prompt cache.
    pub cache_write_tokens: u64,
}

impl Usage {
    /// The sum of the input and the output tokens.
    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    pub(super) fn of(spending: &Spending) -> Self {
        let [
            input_tokens,
            output_tokens,
            cached_tokens,
            cache_write_tokens,
        ] = spending.tokens;
        Self {
            input_tokens,
            output_tokens,
            cached_tokens,
            cache_write_tokens,
        }
    }

    pub(super) fn to_spending(self) -> Spending {
        Spending {
            tokens: [
                self.input_tokens,
                self.output_tokens,
                self.cached_tokens,
                self.cache_write_tokens,
            ],
            ..Spending::default()
        }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cache_write_tokens = self
            .cache_write_tokens
            .saturating_add(more.cache_write_tokens);
    }
}
