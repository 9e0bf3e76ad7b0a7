//! The argument `ui`, which gives a tool the view of an MCP App and says whom the tool is for.

use std::path::PathBuf;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens as _, quote};
use syn::LitStr;

use super::html::{self, Load};
use crate::arguments::{Arguments, Form};
use crate::errors::Errors;
use crate::files;

/// The arguments that list origins. Each is also the name of a method of `AppView`.
const ORIGIN_LISTS: [&str; 4] = [
    "connect_domains",
    "resource_domains",
    "frame_domains",
    "base_uri_domains",
];

/// Each permission, and its variant of `Permission`.
const PERMISSIONS: [(&str, &str); 4] = [
    ("camera", "Camera"),
    ("microphone", "Microphone"),
    ("geolocation", "Geolocation"),
    ("clipboard_write", "ClipboardWrite"),
];

const VISIBILITIES: [(&str, &str); 3] = [("app", "App"), ("model", "Model"), ("both", "Both")];

/// Reads the argument, and returns the calls of `ToolSpec`'s methods that it stands for.
pub(super) fn take(arguments: &mut Arguments<'_>) -> TokenStream {
    let Some(argument) = arguments.take("ui") else {
        return TokenStream::new();
    };
    let key = argument.key;
    let tokens = match argument.form {
        Form::List(tokens) if !tokens.is_empty() => tokens,
        Form::Value(path) => quote!(html = #path),
        _ => {
            arguments.errors.add(key, "write `ui = \"view.html\"`");
            return TokenStream::new();
        }
    };

    let mut inner = Arguments::new(tokens, arguments.errors);
    let html = inner.string("html", "view.html");
    let visibility = inner.choice("visibility", &VISIBILITIES);
    let origins = ORIGIN_LISTS.map(|name| (name, inner.strings(name, "https://example.com")));
    let mut settings = take_settings(&mut inner);
    inner.finish();

    let errors = &mut *arguments.errors;
    for (name, listed) in origins.iter().filter(|(_, listed)| !listed.is_empty()) {
        listed
            .iter()
            .for_each(|origin| check_origin(origin, errors));
        let method = Ident::new(name, Span::call_site());
        settings.extend(quote!(.#method([#(#listed),*])));
    }

    let mut calls = TokenStream::new();
    if let Some(html) = html {
        match read_view(&html, &origins) {
            Ok(path) => {
                let path = path.to_string_lossy();
                let view = quote!(::toolnexus::mcp::AppView::new(::core::include_str!(#path)));
                calls.extend(quote!(.with_view(#view #settings)));
            }
            // An origin with a mistake would also seem to be missing.
            Err(message) if errors.is_empty() => errors.add(html, message),
            Err(_) => {}
        }
    } else if !settings.is_empty() && errors.is_empty() {
        errors.add(
            key,
            "these settings are those of a view; add `html = \"view.html\"`",
        );
    }
    if let Some(variant) = visibility {
        calls.extend(quote!(.with_visibility(::toolnexus::mcp::Visibility::#variant)));
    }
    calls
}

/// Returns the calls of `AppView`'s methods for the settings other than origins.
fn take_settings(arguments: &mut Arguments<'_>) -> TokenStream {
    let mut calls = TokenStream::new();
    for permission in arguments.list("permissions", "camera") {
        let word = permission.to_token_stream().to_string();
        if let Some((_, variant)) = PERMISSIONS.iter().find(|(name, _)| *name == word) {
            let variant = Ident::new(variant, Span::call_site());
            calls.extend(quote!(.permission(::toolnexus::mcp::Permission::#variant)));
        } else {
            let known = PERMISSIONS.map(|(name, _)| name).join("`, `");
            let message = format!("there is no such permission; use `{known}`");
            arguments.errors.add(permission, message);
        }
    }
    if let Some(domain) = arguments.string("domain", "view.example.com") {
        calls.extend(quote!(.domain(#domain)));
    }
    if let Some(flag) = arguments.flag("prefers_border") {
        let value = flag.value;
        calls.extend(quote!(.prefers_border(#value)));
    }
    calls
}

/// A host puts each origin in a content security policy, where a space or a `;` would start another
/// rule.
fn check_origin(origin: &LitStr, errors: &mut Errors) {
    let text = origin.value();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._:*[]".contains(c);
    let is_valid = text.split_once("://").is_some_and(|(scheme, authority)| {
        matches!(scheme, "http" | "https" | "ws" | "wss")
            && !authority.is_empty()
            && authority.chars().all(is_allowed)
    });
    if !is_valid {
        let message = "an origin has a scheme and a host, and no path, as in \
            \"https://example.com\" or \"https://*.example.com\"";
        errors.add(origin, message);
    }
}

/// Finds and checks a view, and returns its path. The error is a message for the user.
fn read_view(written_path: &LitStr, origins: &[(&str, Vec<LitStr>)]) -> Result<PathBuf, String> {
    let path = files::find(written_path, None).ok_or(
        "there is no such file; give its path from the crate's root, or from this source file",
    )?;
    let text = std::fs::read_to_string(&path)
        .map_err(|error| format!("cannot read the file: {error}; save it as UTF-8"))?;
    if !html::has_doctype(&text) {
        return Err(
            "a view is a whole HTML document; start the file with `<!doctype html>`".into(),
        );
    }

    let loads = html::loads(&text);
    let has_base = loads.iter().any(|load| load.list == "base_uri_domains");
    for Load { url, list } in loads {
        let Some(origin) = html::origin_of(&url) else {
            if has_base {
                continue;
            }
            return Err(format!(
                "the view loads `{url}`, but a host gets this one file alone; put that into the \
                 file, or give it a full URL"
            ));
        };
        let listed = origins.iter().filter(|(name, _)| *name == list);
        let mut allowed = listed.flat_map(|(_, origins)| origins);
        if !allowed.any(|pattern| covers(&pattern.value().to_lowercase(), &origin)) {
            return Err(format!(
                "the view loads `{url}`, which a host will block; add `{list}(\"{origin}\")` \
                 within `ui(…)`"
            ));
        }
    }
    Ok(path)
}

/// Whether an origin, which may have a `*` for a subdomain or a port, allows `origin`.
fn covers(pattern: &str, origin: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => origin.starts_with(start) && origin.ends_with(end),
        None => pattern == origin,
    }
}
