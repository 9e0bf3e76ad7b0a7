//! Reads an agent's arguments.

use proc_macro2::TokenStream;
use syn::ext::IdentExt as _;
use syn::{Expr, ExprPath, ItemStruct, LitStr};

use crate::arguments::{Arguments, as_string};
use crate::errors::Errors;

pub(super) struct Agent {
    pub(super) definition: ItemStruct,
    pub(super) name: LitStr,
    pub(super) description: Option<LitStr>,
    pub(super) version: Option<LitStr>,
    pub(super) path: Option<LitStr>,
    /// The organisation and its URL.
    pub(super) provider: Option<(LitStr, LitStr)>,
    pub(super) instructions: Option<Expr>,
    pub(super) tools: Members,
    pub(super) skills: Members,
    pub(super) team: Members,
    pub(super) handler: Option<Expr>,
    pub(super) is_default: bool,
    pub(super) is_idempotent: bool,
    pub(super) is_durable: bool,
}

/// Annotated items by their paths, and others by patterns for their names.
#[derive(Default)]
pub(super) struct Members {
    pub(super) paths: Vec<ExprPath>,
    pub(super) patterns: Vec<LitStr>,
}

pub(super) fn agent(tokens: TokenStream, definition: ItemStruct, errors: &mut Errors) -> Agent {
    let mut arguments = Arguments::new(tokens, errors);
    let own_name = || {
        LitStr::new(
            &definition.ident.unraw().to_string(),
            definition.ident.span(),
        )
    };
    let agent = Agent {
        name: arguments
            .string("name", "Help desk")
            .unwrap_or_else(own_name),
        description: arguments.string("description", "Answers questions."),
        version: arguments.string("version", "1.0.0"),
        path: arguments.string("path", "help-desk"),
        provider: provider(&mut arguments),
        instructions: arguments.value("instructions", "\"Be brief.\""),
        tools: members(&mut arguments, "tools", "add, \"files_*\""),
        skills: members(&mut arguments, "skills", "REFUND, \"billing-*\""),
        team: members(&mut arguments, "team", "Critic, \"researcher\""),
        handler: arguments.value("handler", &format!("{}::reply", definition.ident)),
        is_default: arguments.flag("default").is_some_and(|(_, value)| value),
        is_idempotent: arguments.flag("idempotent").is_some_and(|(_, value)| value),
        is_durable: arguments.flag("durable").is_some_and(|(_, value)| value),
        definition,
    };
    arguments.finish();
    agent
}

fn provider(arguments: &mut Arguments<'_>) -> Option<(LitStr, LitStr)> {
    const FORM: &str = "organization = \"…\", url = \"…\"";
    let (key, tokens) = arguments.tokens("provider", FORM)?;
    let mut inner = Arguments::new(tokens, arguments.errors);
    let both = inner
        .string("organization", "Example")
        .zip(inner.string("url", "https://example.com"));
    inner.finish();
    if both.is_none() && arguments.errors.is_empty() {
        arguments.errors.add(
            key,
            format!("a provider needs both, as in `provider({FORM})`"),
        );
    }
    both
}

fn members(arguments: &mut Arguments<'_>, name: &'static str, example: &str) -> Members {
    let mut members = Members::default();
    for item in arguments.list(name, example) {
        match (as_string(&item), item) {
            (Some(pattern), _) => members.patterns.push(pattern),
            (None, Expr::Path(path)) => members.paths.push(path),
            (None, other) => arguments.errors.add(
                other,
                format!("`{name}` takes paths and strings, as in `{name}({example})`"),
            ),
        }
    }
    members
}
