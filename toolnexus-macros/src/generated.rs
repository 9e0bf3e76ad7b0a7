//! Pieces of generated code that several macros need.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Attribute, LitStr, Meta};

/// A variable that the user's own code can neither see nor shadow.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

pub(crate) fn is_doc(attribute: &Attribute) -> bool {
    attribute.path().is_ident("doc") && matches!(attribute.meta, Meta::NameValue(_))
}

/// An expression for `stated`, or else for the doc comments, which may be `include_str!`s.
pub(crate) fn description(stated: Option<&LitStr>, attributes: &[Attribute]) -> TokenStream {
    let lines = attributes
        .iter()
        .filter(|attribute| is_doc(attribute))
        .filter_map(|attribute| attribute.meta.require_name_value().ok());
    let lines: Vec<_> = stated.map_or_else(
        || lines.map(|line| line.value.to_token_stream()).collect(),
        |text| vec![text.to_token_stream()],
    );
    quote!(::toolnexus::__private::doc(&[#(#lines),*]))
}

/// Registers an item. `make` is the variant of `Make`, and `definition` defines `__toolnexus_make`.
pub(crate) fn register(
    ident: &Ident,
    name: &str,
    id: &TokenStream,
    make: &str,
    definition: &TokenStream,
) -> TokenStream {
    let (make, line) = (
        Ident::new(make, Span::call_site()),
        quote_spanned!(ident.span()=> ::core::line!()),
    );
    quote! {
        const _: () = {
            #definition
            ::toolnexus::__private::inventory::submit! {
                ::toolnexus::__private::Entry {
                    name: #name,
                    file: ::core::file!(),
                    line: #line,
                    id: || #id,
                    make: ::toolnexus::__private::Make::#make(__toolnexus_make),
                }
            }
        };
    }
}

/// An expression for the `Arc` behind `&self`, if there is one.
/// `unit` is an expression for the unit struct's value, as an `Option`.
pub(crate) fn receiver(
    binder: &Ident,
    self_type: &impl ToTokens,
    unit: &TokenStream,
) -> TokenStream {
    quote! {
        #binder.receiver::<#self_type>(|| {
            use ::toolnexus::__private::{HasDefault as _, NoDefault as _};
            (&::toolnexus::__private::Probe::<#self_type>::NEW).default_value().or(#unit)
        })
    }
}
