//! Collects every mistake in an item, so that all are reported in one build.

use std::fmt::Display;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

#[derive(Default)]
pub(crate) struct Errors(Vec<syn::Error>);

impl Errors {
    pub(crate) fn add(&mut self, at: impl ToTokens, message: impl Display) {
        self.0.push(syn::Error::new_spanned(at, message));
    }

    pub(crate) fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The errors if there are any, and otherwise what `expand` makes.
    pub(crate) fn or_else(self, expand: impl FnOnce() -> TokenStream) -> TokenStream {
        if self.is_empty() {
            expand()
        } else {
            self.0.iter().map(syn::Error::to_compile_error).collect()
        }
    }
}

/// An item that the macro cannot stand on, unchanged, with an error at the attribute.
pub(crate) fn misplaced(item: &TokenStream, message: &str) -> TokenStream {
    quote!(::core::compile_error!(#message); #item)
}
