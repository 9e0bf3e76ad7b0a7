//! JSON Schemas that every client and model provider accepts, and checks of values against them.
//!
//! A valid schema is not always a usable one. Clients and providers each support a different subset
//! of JSON Schema, and a provider may refuse a whole request over one keyword of one tool. So a
//! schema is rewritten in stages, each a function from JSON to JSON, which works as well for the
//! schema of another server's tool as for one that is generated from a Rust type:
//!
//! 1. `generate` derives the schema of a Rust type.
//! 2. `portable` inlines references and removes the constructs that commonly cause trouble. This is
//!    the form in which generated schemas are published.
//! 3. `providers` adapts any schema to one provider, and `strict` to a provider's strict mode.
//!
//! Arguments come back the other way. `coerce` corrects the mistakes that models commonly make in
//! them, and `bounds` enforces the ranges and lengths that deserializing does not check. `cost`
//! says whether a validator can safely be given the schema of another server.
//!
//! For overrides, `arguments` edits what a schema declares, and `vocabulary` finds misspelt
//! keywords. For the lock file, `compatible` says whether a change to a schema breaks a caller.

mod arguments;
mod bounds;
mod coerce;
#[cfg(feature = "client")]
pub(crate) mod compatible;
#[cfg(feature = "validate")]
pub(crate) mod cost;
mod generate;
mod inline;
mod keywords;
mod portable;
mod providers;
mod reference;
#[cfg(feature = "client")]
mod strict;
mod visit;
#[cfg(feature = "validate")]
mod vocabulary;

pub(crate) use arguments::{argument_names, remove_argument, show_constraint, takes_any_argument};
pub(crate) use bounds::{check_bounds, has_bounds};
#[cfg(feature = "validate")]
pub(crate) use coerce::first_mistyped;
pub(crate) use coerce::{coerce, may_be_json_string, parse_json_strings, tells_null_from_absent};
pub(crate) use generate::{exact_of, finish, finish_with_ranges, input_of, output_of};
#[cfg(feature = "openapi")]
pub(crate) use inline::inline;
pub(crate) use portable::Nulls;
pub use providers::Dialect;
pub(crate) use providers::{Adapted, adapt, alias};
#[cfg(any(feature = "client", feature = "code"))]
pub(crate) use reference::referent;
#[cfg(feature = "client")]
pub(crate) use strict::{strict_for_anthropic, strict_for_openai};
pub(crate) use visit::visit;
#[cfg(feature = "validate")]
pub(crate) use vocabulary::{check_keywords, first_idle_limit};
