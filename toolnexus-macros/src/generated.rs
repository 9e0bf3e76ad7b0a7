//! Pieces of generated code that several macros need.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Attribute, LitStr, Meta};

/// Returns the name of a variable that the user's own code can neither see nor shadow.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// Returns true for a doc comment, but not for an attribute such as `#[doc(hidden)]`.
pub(crate) fn is_doc(attribute: &Attribute) -> bool {
    attribute.path().is_ident("doc") && matches!(attribute.meta, Meta::NameValue(_))
}

/// Returns an expression for an item's description: `explicit` if it is given, and otherwise the
/// doc comments. Their lines are joined at run time, because one may be an `include_str!`.
pub(crate) fn description(explicit: Option<&LitStr>, attributes: &[Attribute]) -> TokenStream {
    let mut lines = Vec::new();
    if let Some(text) = explicit {
        lines.push(text.to_token_stream());
    } else {
        for attribute in attributes {
            if is_doc(attribute)
                && let Meta::NameValue(line) = &attribute.meta
            {
                lines.push(line.value.to_token_stream());
            }
        }
    }
    quote!(::toolnexus::__private::doc(&[#(#lines),*]))
}

/// Returns an expression of the type `Option`, which is `Some` if `value` is.
pub(crate) fn option(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => {
            quote!(::core::option::Option::None.or(::core::option::Option::Some(#value)))
        }
        None => quote!(::core::option::Option::None),
    }
}

/// An entry in the inventory of annotated items, in which a toolkit finds them at run time.
pub(crate) struct Registration<'a> {
    /// The item's identifier, whose line is recorded for error messages.
    pub(crate) ident: &'a Ident,
    pub(crate) name: String,
    /// An expression for the `TypeId` that identifies the item.
    pub(crate) id: TokenStream,
    /// The variant of `toolnexus::__private::Make` for this kind of item.
    pub(crate) make_variant: &'static str,
    /// The definition of the function `__toolnexus_make`, which builds the item.
    pub(crate) make_function: TokenStream,
}

impl Registration<'_> {
    pub(crate) fn expand(self) -> TokenStream {
        let Self {
            ident,
            name,
            id,
            make_variant,
            make_function,
        } = self;
        let make_variant = Ident::new(make_variant, Span::call_site());
        let line = quote_spanned!(ident.span()=> ::core::line!());
        quote! {
            const _: () = {
                #make_function
                ::toolnexus::__private::inventory::submit! {
                    ::toolnexus::__private::Entry {
                        name: #name,
                        file: ::core::file!(),
                        line: #line,
                        id: || #id,
                        make: ::toolnexus::__private::Make::#make_variant(__toolnexus_make),
                    }
                }
            };
        }
    }
}

/// Returns an expression for the value that a method gets as `&self`, as an `Option<Arc<_>>`.
///
/// If the toolkit has no state of that type, the type's `Default` is used, and failing that
/// `unit_value`, an expression that is `Some` for a unit struct.
pub(crate) fn receiver(
    binder: &Ident,
    self_type: &impl ToTokens,
    unit_value: &TokenStream,
) -> TokenStream {
    quote! {
        #binder.receiver::<#self_type>(|| {
            use ::toolnexus::__private::{HasDefault as _, NoDefault as _};
            (&::toolnexus::__private::Probe::<#self_type>::NEW).default_value().or(#unit_value)
        })
    }
}
