//! Works out, from the types in a tool's signature, the types that the generated code needs.
//!
//! A parameter may borrow, as `&str` and `Option<&[T]>` do, but an argument has to be deserialised
//! into an owned value. The generated code keeps that value, and lends it to the function.

use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens as _, quote, quote_spanned};
use syn::spanned::Spanned as _;
use syn::{GenericArgument, PathArguments, Type};

/// Returns the type into which the argument for a parameter of the type `written` is deserialised.
pub(super) fn stored_type(written: &Type, self_type: Option<&Type>) -> TokenStream {
    let stored = if let Some(borrowed) = referent(written) {
        owned(borrowed)
    } else if let Some(borrowed) = optional_referent(written) {
        let owned = owned(borrowed);
        quote_spanned!(written.span()=> ::core::option::Option<#owned>)
    } else {
        written.to_token_stream()
    };
    outside_function(stored, self_type)
}

/// Returns an expression that passes the stored `variable` to a parameter of the type `written`.
pub(super) fn pass_as(written: &Type, variable: &Ident) -> TokenStream {
    if referent(written).is_some() {
        return quote!(&#variable);
    }
    match optional_referent(written) {
        Some(borrowed) if is_unsized(borrowed) => quote!(#variable.as_deref()),
        Some(_) => quote!(#variable.as_ref()),
        None => quote!(#variable),
    }
}

/// Rewrites a type from a signature so that it can be named outside its function: `Self` becomes
/// `self_type`, and each lifetime but `'static` becomes `'_`.
pub(super) fn outside_function(tokens: TokenStream, self_type: Option<&Type>) -> TokenStream {
    let mut rewritten = TokenStream::new();
    // A lifetime is two tokens: an apostrophe and a name.
    let mut follows_apostrophe = false;
    for token in tokens {
        let is_apostrophe = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '\'');
        match token {
            TokenTree::Ident(name) if follows_apostrophe && name != "static" => {
                Ident::new("_", name.span()).to_tokens(&mut rewritten);
            }
            TokenTree::Ident(name) if name == "Self" && self_type.is_some() => {
                self_type.to_tokens(&mut rewritten);
            }
            TokenTree::Group(group) => {
                let content = outside_function(group.stream(), self_type);
                let mut new_group = Group::new(group.delimiter(), content);
                new_group.set_span(group.span());
                new_group.to_tokens(&mut rewritten);
            }
            other => other.to_tokens(&mut rewritten),
        }
        follows_apostrophe = is_apostrophe;
    }
    rewritten
}

/// Returns the name of a type that is written as a single identifier.
pub(super) fn plain_name(written: &Type) -> Option<&Ident> {
    match ungrouped(written) {
        Type::Path(path) => path.path.get_ident(),
        _ => None,
    }
}

/// Removes the parentheses around a type, and the invisible groups that `macro_rules!` adds.
fn ungrouped(written: &Type) -> &Type {
    match written {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(paren) => ungrouped(&paren.elem),
        other => other,
    }
}

/// Returns the `T` of `&T`.
fn referent(written: &Type) -> Option<&Type> {
    match ungrouped(written) {
        Type::Reference(reference) => Some(ungrouped(&reference.elem)),
        _ => None,
    }
}

/// Returns the `T` of `Option<&T>`.
fn optional_referent(written: &Type) -> Option<&Type> {
    if let Type::Path(path) = ungrouped(written)
        && let Some(last) = path.path.segments.last()
        && last.ident == "Option"
        && let PathArguments::AngleBracketed(generics) = &last.arguments
        && let Some(GenericArgument::Type(inner)) = generics.args.first()
    {
        return referent(inner);
    }
    None
}

/// Returns true for `str`, `Path` and slices.
fn is_unsized(borrowed: &Type) -> bool {
    match borrowed {
        Type::Path(path) => {
            let last = path.path.segments.last();
            last.is_some_and(|last| last.ident == "str" || last.ident == "Path")
        }
        Type::Slice(_) => true,
        _ => false,
    }
}

/// Returns the owned form of a borrowed type, such as `Vec<T>` for `[T]`.
fn owned(borrowed: &Type) -> TokenStream {
    if let Type::Slice(slice) = borrowed {
        let item = &slice.elem;
        quote_spanned!(borrowed.span()=> ::std::vec::Vec<#item>)
    } else if is_unsized(borrowed) {
        quote_spanned!(borrowed.span()=> <#borrowed as ::std::borrow::ToOwned>::Owned)
    } else {
        borrowed.to_token_stream()
    }
}
