//! `#[tool]`, `#[resource]` and `#[prompt]`, on a function or on an `impl` and its methods.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ImplItem, Item, ItemImpl};

use crate::errors::{Errors, misplaced};

/// Which of the three it is. A resource and a prompt are a tool in a wrapper.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Tool,
    Resource,
    Prompt,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Tool, Self::Resource, Self::Prompt];

    fn attribute(self) -> &'static str {
        ["tool", "resource", "prompt"][self as usize]
    }
}

pub(crate) fn run(kind: Kind, arguments: TokenStream, item: TokenStream) -> TokenStream {
    match syn::parse2(item.clone()) {
        Ok(Item::Fn(mut function)) => {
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
            let generated = errors.or_else(|| expand::tool(&tool));
            quote!(#function #generated)
        }
        Ok(Item::Impl(block)) => methods(arguments, block),
        _ => misplaced(
            &item,
            &format!(
                "`#[{}]` goes on a function with a body, or on an `impl` and its methods",
                kind.attribute()
            ),
        ),
    }
}

fn methods(arguments: TokenStream, mut block: ItemImpl) -> TokenStream {
    let (mut errors, mut tools) = (Errors::default(), Vec::new());
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        if let Some((kind, arguments)) = parse::take_marker(&mut method.attrs, &mut errors) {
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
    validate::block(&block, &arguments, &tools, &mut errors);
    tools
        .iter()
        .for_each(|tool| validate::tool(tool, &mut errors));
    let generated = errors.or_else(|| tools.iter().map(expand::tool).collect());
    quote!(#block #generated)
}
