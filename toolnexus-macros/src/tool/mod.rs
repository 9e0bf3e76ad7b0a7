//! `#[tool]`, `#[resource]` and `#[prompt]`, on a function or on an `impl` and its methods.

mod expand;
mod html;
mod icons;
mod meta;
mod parse;
mod types;
mod ui;
mod uri_template;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ImplItem, Item, ItemFn, ItemImpl};

use crate::errors::{Errors, misplaced};

/// The attribute that is being expanded. The three share their code, because a resource and a
/// prompt are each a tool in a wrapper.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Tool,
    Resource,
    Prompt,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Tool, Self::Resource, Self::Prompt];

    fn attribute(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::Prompt => "prompt",
        }
    }
}

pub(crate) fn run(kind: Kind, arguments: TokenStream, item: TokenStream) -> TokenStream {
    match syn::parse2(item.clone()) {
        Ok(Item::Fn(function)) => run_on_function(kind, arguments, function),
        Ok(Item::Impl(block)) => run_on_impl(arguments, block),
        _ => {
            let message = format!(
                "`#[{}]` goes on a function with a body, or on an `impl` and its methods",
                kind.attribute()
            );
            misplaced(&item, &message)
        }
    }
}

fn run_on_function(kind: Kind, arguments: TokenStream, mut function: ItemFn) -> TokenStream {
    let mut errors = Errors::default();
    let tool = parse::tool(
        kind,
        arguments,
        &function.attrs,
        &mut function.sig,
        None,
        &mut errors,
    );
    validate::tool(&tool, &mut errors);
    let generated = errors.or_expand(|| expand::tool(&tool));
    quote!(#function #generated)
}

fn run_on_impl(arguments: TokenStream, mut block: ItemImpl) -> TokenStream {
    let mut errors = Errors::default();
    let mut tools = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        if let Some((kind, arguments)) = parse::take_attribute(&mut method.attrs, &mut errors) {
            tools.push(parse::tool(
                kind,
                arguments,
                &method.attrs,
                &mut method.sig,
                Some(&block.self_ty),
                &mut errors,
            ));
        }
    }

    validate::impl_block(&block, &arguments, &tools, &mut errors);
    for tool in &tools {
        validate::tool(tool, &mut errors);
    }
    let generated = errors.or_expand(|| tools.iter().map(expand::tool).collect());
    quote!(#block #generated)
}
