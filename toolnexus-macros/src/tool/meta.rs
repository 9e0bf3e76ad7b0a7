//! The argument `meta` of a tool, a resource or a prompt.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Expr;

use crate::arguments::{Arguments, as_string};

const EXAMPLE: &str = "\"com.example/tier\" = \"gold\"";

/// Reads the argument, and returns the calls of `ToolSpec`'s methods that it stands for.
pub(super) fn take(arguments: &mut Arguments<'_>) -> TokenStream {
    let mut calls = TokenStream::new();
    let mut keys = Vec::new();
    for member in arguments.list("meta", EXAMPLE) {
        let pair = match &member {
            Expr::Assign(pair) => as_string(&pair.left).map(|key| (key, &pair.right)),
            _ => None,
        };
        let Some((key, value)) = pair else {
            let message = format!("each member has a key in quotes, as in `meta({EXAMPLE})`");
            arguments.errors.add(member, message);
            continue;
        };

        if !is_valid_key(&key.value()) {
            let message = "a key of `_meta` has letters, digits, `-`, `_` and `.`, and may have a \
                prefix, as in \"com.example/tier\"";
            arguments.errors.add(&key, message);
        } else if keys.contains(&key.value()) {
            arguments
                .errors
                .add(&key, "this key is given twice; remove one");
        }
        keys.push(key.value());
        calls.extend(quote!(.with_meta(#key, ::toolnexus::__private::constant(#value))));
    }
    calls
}

fn is_valid_key(key: &str) -> bool {
    let is_word = |word: &str| {
        let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
        word.starts_with(is_alphanumeric)
            && word.ends_with(is_alphanumeric)
            && word
                .chars()
                .all(|c| is_alphanumeric(c) || "-_.".contains(c))
    };
    key.splitn(2, '/').all(is_word)
}
