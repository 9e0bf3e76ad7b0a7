//! The attribute macros of toolnexus. Use them through that crate, which documents them.
//!
//! Each macro parses, validates and expands. On a mistake it still emits the item, so that one
//! mistake gives one message.

#![allow(
    missing_docs,
    reason = "toolnexus adds the docs as it re-exports each macro"
)]

mod agent;
mod arguments;
mod data;
mod errors;
mod files;
mod generated;
#[cfg(test)]
mod manual;
mod serve;
mod skill;
mod tool;

use proc_macro::TokenStream;
use tool::Kind;

#[proc_macro_attribute]
pub fn tool(arguments: TokenStream, item: TokenStream) -> TokenStream {
    tool::run(Kind::Tool, arguments.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn resource(arguments: TokenStream, item: TokenStream) -> TokenStream {
    tool::run(Kind::Resource, arguments.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn prompt(arguments: TokenStream, item: TokenStream) -> TokenStream {
    tool::run(Kind::Prompt, arguments.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn skill(arguments: TokenStream, item: TokenStream) -> TokenStream {
    skill::run(arguments.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn agent(arguments: TokenStream, item: TokenStream) -> TokenStream {
    agent::run(arguments.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn data(arguments: TokenStream, item: TokenStream) -> TokenStream {
    data::run(arguments.into(), item.into()).into()
}

#[proc_macro]
pub fn serve(arguments: TokenStream) -> TokenStream {
    serve::run(arguments.into()).into()
}
