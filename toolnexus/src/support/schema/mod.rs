//! JSON Schemas that every client and model provider accepts, and checks of values against them.

mod bounds;
mod coerce;
mod generate;
mod inline;
mod keywords;
mod portable;
mod providers;
#[cfg(feature = "client")]
mod strict;

pub(crate) use bounds::{check_bounds, has_bounds};
pub(crate) use coerce::coerce;
pub(crate) use generate::{exact_of, finish, input_of, output_of};
#[cfg(feature = "openapi")]
pub(crate) use inline::inline;
pub(crate) use portable::Nulls;
pub use providers::Dialect;
pub(crate) use providers::{Adapted, adapt, alias};
#[cfg(feature = "client")]
pub(crate) use strict::{strict, strict_for_anthropic};
