//! Collects every mistake in an item, so that all are reported in one build.

use std::fmt::Display;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

#[derive(Default)]
pub(crate) struct Errors(Vec<syn::Error>);

impl Errors {
    /// Adds an error that points at the tokens `at`.
    pub(crate) fn add(&mut self, at: impl ToTokens, message: impl Display) {
        self.0.push(syn::Error::new_spanned(at, message));
    }

    /// Returns the value of `result`, or adds its error and returns `None`.
    pub(crate) fn ok_or_report<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.0.push(error);
                None
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns a `compile_error!` for each error.
    pub(crate) fn into_compile_errors(self) -> TokenStream {
        self.0.iter().map(syn::Error::to_compile_error).collect()
    }

    /// Returns the errors if there are any, and otherwise the code that `expand` generates.
    pub(crate) fn or_expand(self, expand: impl FnOnce() -> TokenStream) -> TokenStream {
        if self.is_empty() {
            expand()
        } else {
            self.into_compile_errors()
        }
    }
}

/// Reports that an attribute is on the wrong kind of item, and emits that item unchanged.
pub(crate) fn misplaced(item: &TokenStream, message: &str) -> TokenStream {
    quote!(::core::compile_error!(#message); #item)
}
