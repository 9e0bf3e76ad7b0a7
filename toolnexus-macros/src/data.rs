//! `#[data]`: the three derives, through toolnexus's own copies of their crates.

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Data, DeriveInput, Path, Token};

use crate::errors::{Errors, misplaced};

pub(crate) fn run(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Some(input) = syn::parse2::<DeriveInput>(item.clone())
        .ok()
        .filter(|input| !matches!(input.data, Data::Union(_)))
    else {
        return misplaced(&item, "`#[data]` goes on a struct or an enum");
    };
    let mut errors = Errors::default();
    if !arguments.is_empty() {
        errors.add(
            arguments,
            "`#[data]` takes no arguments; put them in `#[serde(…)]` or `#[schemars(…)]` below it",
        );
    }
    let lists = input
        .attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("derive"));
    let derived: Vec<_> = lists
        .filter_map(|list| {
            list.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated)
                .ok()
        })
        .flatten()
        .collect();
    let derives = [
        ("Serialize", quote!(serde::Serialize)),
        ("Deserialize", quote!(serde::Deserialize)),
        ("JsonSchema", quote!(schemars::JsonSchema)),
    ];
    let is_derived = |name: &str| {
        derived
            .iter()
            .filter_map(|path| path.segments.last())
            .any(|last| last.ident == name)
    };
    let missing = derives
        .into_iter()
        .filter(|(name, _)| !is_derived(name))
        .map(|(_, path)| path);
    let errors = errors.or_else(TokenStream::new);
    quote! {
        #errors
        #[derive(#(::toolnexus::__private::#missing),*)]
        #[serde(crate = "::toolnexus::__private::serde")]
        #[schemars(crate = "::toolnexus::__private::schemars")]
        #item
    }
}
