//! The price of a model's tokens.

use schemars::JsonSchema;
use serde::de::{Error as _, Unexpected};
use serde::{Deserialize, Deserializer};

use crate::llm::Usage;

/// Costs are added up as whole billionths of the currency, so that no sum depends on its order.
const BILLION: f64 = 1e9;
const TOKENS_PER_PRICE: f64 = 1e6;

/// What a million tokens of a model cost, in any one currency.
///
/// ```
/// use toolnexus::llm::Price;
///
/// let price = Price::per_million(3.0, 15.0).cached(0.30).cache_write(3.75);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct Price {
    /// The price of a million input tokens.
    #[serde(deserialize_with = "amount")]
    input: f64,
    /// The price of a million output tokens.
    #[serde(deserialize_with = "amount")]
    output: f64,
    /// The price of a million tokens that are read from the cache. By default that of the input.
    #[serde(default, deserialize_with = "optional_amount")]
    cached: Option<f64>,
    /// The price of a million tokens that are written to the cache. By default that of the input.
    #[serde(default, deserialize_with = "optional_amount")]
    cache_write: Option<f64>,
}

impl Price {
    /// Creates a price from those of a million input tokens and of a million output tokens.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cached: None,
            cache_write: None,
        }
    }

    /// Sets the price of a million tokens that are read from the provider's prompt cache. The
    /// default is that of the input.
    pub fn cached(self, price: f64) -> Self {
        Self {
            cached: Some(price),
            ..self
        }
    }

    /// Sets the price of a million tokens that are written to the provider's prompt cache. The
    /// default is that of the input.
    pub fn cache_write(self, price: f64) -> Self {
        Self {
            cache_write: Some(price),
            ..self
        }
    }

    /// The cost of `usage` in billionths of the currency.
    pub(in crate::llm) fn of(&self, usage: Usage) -> u64 {
        let uncached = usage
            .input_tokens
            .saturating_sub(usage.cached_tokens)
            .saturating_sub(usage.cache_write_tokens);
        let cost = uncached as f64 * self.input
            + usage.cached_tokens as f64 * self.cached.unwrap_or(self.input)
            + usage.cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input)
            + usage.output_tokens as f64 * self.output;
        to_billionths(cost / TOKENS_PER_PRICE)
    }
}

pub(super) fn to_billionths(amount: f64) -> u64 {
    (amount * BILLION).round() as u64
}

pub(in crate::llm) fn to_amount(billionths: u64) -> f64 {
    billionths as f64 / BILLION
}

/// Deserializes an amount of money, which cannot be negative.
fn amount<'de, D: Deserializer<'de>>(member: D) -> Result<f64, D::Error> {
    let amount = f64::deserialize(member)?;
    if amount < 0.0 {
        let expected = &"an amount of 0 or more";
        return Err(D::Error::invalid_value(Unexpected::Float(amount), expected));
    }
    Ok(amount)
}

pub(crate) fn optional_amount<'de, D: Deserializer<'de>>(
    member: D,
) -> Result<Option<f64>, D::Error> {
    #[derive(Deserialize)]
    struct Amount(#[serde(deserialize_with = "amount")] f64);

    Ok(Option::<Amount>::deserialize(member)?.map(|amount| amount.0))
}
