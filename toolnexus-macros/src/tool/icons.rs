//! The argument `icon` of a tool, a resource or a prompt.

use proc_macro2::TokenStream;
use quote::quote;
use syn::LitStr;

use crate::arguments::{Arguments, Form};
use crate::files;

const THEMES: [(&str, &str); 2] = [("light", "Light"), ("dark", "Dark")];

/// Reads each `icon`, and returns the calls of `ToolSpec`'s methods that they stand for.
pub(super) fn take(arguments: &mut Arguments<'_>) -> TokenStream {
    let mut calls = TokenStream::new();
    for argument in arguments.take_all("icon") {
        let tokens = match argument.form {
            Form::List(tokens) => tokens,
            Form::Value(src) => quote!(src = #src),
            Form::Flag => TokenStream::new(),
        };
        let mut inner = Arguments::new(tokens, arguments.errors);
        let src = inner.string("src", "icon.png");
        let mime_type = inner.string("mime_type", "image/png");
        let sizes = inner.strings("sizes", "48x48");
        let theme = inner.choice("theme", &THEMES);
        inner.finish();

        let Some(src) = src else {
            if arguments.errors.is_empty() {
                let message = "write `icon = \"icon.png\"`, with a file or an `https:` URL";
                arguments.errors.add(argument.key, message);
            }
            continue;
        };
        let mut icon = match image(&src, mime_type) {
            Ok(icon) => icon,
            Err(message) => {
                arguments.errors.add(src, message);
                continue;
            }
        };
        if !sizes.is_empty() {
            icon.extend(quote!(.sizes([#(#sizes),*])));
        }
        if let Some(theme) = theme {
            icon.extend(quote!(.theme(::toolnexus::mcp::Theme::#theme)));
        }
        calls.extend(quote!(.with_icon(#icon)));
    }
    calls
}

/// Returns an expression for the `Icon` at a URL or in a file. The error is a message for the user.
fn image(src: &LitStr, mime_type: Option<LitStr>) -> Result<TokenStream, &'static str> {
    let text = src.value();
    if text.starts_with("https://") || text.starts_with("data:") {
        let mime_type = mime_type.map(|mime_type| quote!(.mime_type(#mime_type)));
        return Ok(quote!(::toolnexus::mcp::Icon::new(#src) #mime_type));
    }
    if text.contains("://") {
        return Err("clients load icons only from `https:` and `data:` URLs; use one, or a file");
    }

    let path = files::find(src, None).ok_or(
        "there is no such file; give its path from the crate's root, or from this source file",
    )?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let mime_type = match (mime_type, extension.to_str()) {
        (Some(given), _) => given.value(),
        (None, Some("svg")) => "image/svg+xml".to_owned(),
        (None, Some("jpg" | "jpeg")) => "image/jpeg".to_owned(),
        (None, Some(format @ ("png" | "webp"))) => format!("image/{format}"),
        (None, _) => {
            let message = "an icon is a PNG, JPEG, SVG or WebP file; for another, write \
                `icon(src = \"…\", mime_type = \"…\")`";
            return Err(message);
        }
    };
    let path = path.to_string_lossy();
    Ok(quote!(::toolnexus::mcp::Icon::embedded(::core::include_bytes!(#path), #mime_type)))
}
