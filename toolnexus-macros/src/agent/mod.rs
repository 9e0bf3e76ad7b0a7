//! `#[agent]`, on a struct.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;

use crate::errors::{Errors, misplaced};

pub(crate) fn run(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(definition) = syn::parse2(item.clone()) else {
        return misplaced(&item, "`#[agent]` goes on a struct, as in `struct Helper;`");
    };
    let mut errors = Errors::default();
    let agent = parse::agent(arguments, definition, &mut errors);
    validate::agent(&agent, &mut errors);
    let registration = errors.or_expand(|| expand::agent(&agent));
    quote!(#item #registration)
}
