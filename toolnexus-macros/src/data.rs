//! `#[data]`, which derives `Serialize`, `Deserialize` and `JsonSchema`.
//!
//! The derives come from toolnexus's re-exports, so the user needs neither serde nor schemars as a
//! dependency.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser as _;
use syn::punctuated::Punctuated;
use syn::{Attribute, Data, DeriveInput, Path, Token, parse_quote};

use crate::errors::{Errors, misplaced};

pub(crate) fn run(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut input = match syn::parse2::<DeriveInput>(item.clone()) {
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

    let mut already_derived = derived_traits(&input.attrs);
    already_derived.extend(derived_traits(&attributes_above().unwrap_or_default()));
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

    // These come last, since an attribute of a derive must follow it, and that may be the user's.
    input.attrs.extend([
        parse_quote!(#[serde(crate = "::toolnexus::__private::serde")]),
        parse_quote!(#[schemars(crate = "::toolnexus::__private::schemars")]),
    ]);

    let errors = errors.into_compile_errors();
    quote! {
        #errors
        #[derive(#(::toolnexus::__private::#missing),*)]
        #input
    }
}

/// Returns the attributes that stand above `#[data]`.
///
/// The compiler has expanded a derive there already, and leaves it out of a macro's input. So it is
/// read from the source file. If that fails, the compiler reports the trait as implemented twice.
fn attributes_above() -> Option<Vec<Attribute>> {
    let start = proc_macro::Span::call_site().start();
    let source = std::fs::read_to_string(start.local_file()?).ok()?;
    let mut lines: Vec<_> = source.lines().take(start.line()).collect();
    let own_line = lines.pop()?.chars().take(start.column().saturating_sub(1));
    let mut text: String = own_line.collect();

    // Each further line is tried until the end of the code before this item. An attribute of
    // several lines parses only once its first is there.
    let parse = |text: &str| Attribute::parse_outer.parse_str(text).ok();
    let mut attributes = parse(&text);
    for line in lines.into_iter().rev() {
        let code = line.split("//").next().unwrap_or_default().trim_end();
        if code.ends_with([';', '{', '}']) {
            break;
        }
        text = format!("{line}\n{text}");
        attributes = parse(&text).or(attributes);
    }
    attributes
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
