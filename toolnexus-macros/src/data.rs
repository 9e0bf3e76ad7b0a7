//! `#[data]`, which derives `Serialize`, `Deserialize` and `JsonSchema`.
//!
//! The derives come from toolnexus's re-exports, so the user needs neither serde nor schemars as a
//! dependency.

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Attribute, Data, DeriveInput, Path, Token};

use crate::errors::{Errors, misplaced};

pub(crate) fn run(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let input = match syn::parse2::<DeriveInput>(item.clone()) {
        Ok(input) if !matches!(input.data, Data::Union(_)) => input,
        _ => return misplaced(&item, "`#[data]` goes on a struct or an enum"),
    };
    let mut errors = Errors::default();
    if !arguments.is_empty() {
        errors.add(
            arguments,
            "`#[data]` takes no arguments; put them in `#[serde(…)]` or `#[schemars(…)]` below it",
        );
    }

    let already_derived = derived_traits(&input.attrs);
    let mut missing = Vec::new();
    for (name, path) in [
        ("Serialize", quote!(serde::Serialize)),
        ("Deserialize", quote!(serde::Deserialize)),
        ("JsonSchema", quote!(schemars::JsonSchema)),
    ] {
        if !already_derived.iter().any(|derived| derived == name) {
            missing.push(path);
        }
    }

    let errors = errors.into_compile_errors();
    quote! {
        #errors
        #[derive(#(::toolnexus::__private::#missing),*)]
        #[serde(crate = "::toolnexus::__private::serde")]
        #[schemars(crate = "::toolnexus::__private::schemars")]
        #item
    }
}

/// Returns the last segment of each path in a `#[derive(…)]`.
fn derived_traits(attributes: &[Attribute]) -> Vec<String> {
    let mut names = Vec::new();
    for attribute in attributes {
        if !attribute.path().is_ident("derive") {
            continue;
        }
        // The compiler reports a list that is malformed.
        let Ok(paths) = attribute.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated)
        else {
            continue;
        };
        for path in paths {
            if let Some(last) = path.segments.last() {
                names.push(last.ident.to_string());
            }
        }
    }
    names
}
