//! Reads an agent's arguments.

use proc_macro2::TokenStream;
use quote::ToTokens as _;
use syn::ext::IdentExt as _;
use syn::{Expr, ExprPath, ItemStruct, LitStr, Type};

use crate::arguments::{Arguments, as_string};
use crate::errors::Errors;

pub(super) struct Agent {
    pub(super) definition: ItemStruct,
    pub(super) name: LitStr,
    pub(super) description: Option<LitStr>,
    pub(super) version: Option<LitStr>,
    pub(super) path: Option<LitStr>,
    pub(super) provider: Option<Provider>,
    pub(super) icon_url: Option<LitStr>,
    pub(super) documentation_url: Option<LitStr>,
    pub(super) input_modes: Vec<LitStr>,
    pub(super) output_modes: Vec<LitStr>,
    pub(super) instructions: Option<Expr>,
    pub(super) model: Option<LitStr>,
    pub(super) output: Option<Type>,
    pub(super) tools: Members,
    pub(super) skills: Members,
    pub(super) team: Members,
    pub(super) handler: Option<Expr>,
    pub(super) is_default: bool,
    pub(super) is_idempotent: bool,
    pub(super) is_durable: bool,
    pub(super) has_code_mode: bool,
}

/// The organisation that offers an agent, as its card shows it.
pub(super) struct Provider {
    pub(super) organization: LitStr,
    pub(super) url: LitStr,
}

/// The items in `tools(…)`, `skills(…)` or `team(…)`.
#[derive(Default)]
pub(super) struct Members {
    /// Annotated items, which are named by their Rust paths.
    pub(super) paths: Vec<ExprPath>,
    /// Patterns such as `"files_*"`, which are matched against names at run time.
    pub(super) patterns: Vec<LitStr>,
}

pub(super) fn agent(tokens: TokenStream, definition: ItemStruct, errors: &mut Errors) -> Agent {
    let mut arguments = Arguments::new(tokens, errors);
    let ident = &definition.ident;
    let struct_name = LitStr::new(&ident.unraw().to_string(), ident.span());
    let agent = Agent {
        name: arguments.string("name", "Help desk").unwrap_or(struct_name),
        description: arguments.string("description", "Answers questions."),
        version: arguments.string("version", "1.0.0"),
        path: arguments.string("path", "help-desk"),
        provider: provider(&mut arguments),
        icon_url: arguments.string("icon_url", "https://example.com/icon.png"),
        documentation_url: arguments.string("documentation_url", "https://example.com/docs"),
        input_modes: arguments.strings("input_modes", "text/plain"),
        output_modes: arguments.strings("output_modes", "text/plain"),
        instructions: arguments.value("instructions", "\"Be brief.\""),
        model: arguments.string("model", "fast"),
        output: output(&mut arguments),
        tools: members(&mut arguments, "tools", "add, \"files_*\""),
        skills: members(&mut arguments, "skills", "REFUND, \"billing-*\""),
        team: members(&mut arguments, "team", "Critic, \"researcher\""),
        handler: arguments.value("handler", &format!("{ident}::reply")),
        is_default: arguments.is_enabled("default"),
        is_idempotent: arguments.is_enabled("idempotent"),
        is_durable: arguments.is_enabled("durable"),
        has_code_mode: arguments.is_enabled("code_mode"),
        definition,
    };
    arguments.finish();
    agent
}

fn provider(arguments: &mut Arguments<'_>) -> Option<Provider> {
    const EXAMPLE: &str = "organization = \"…\", url = \"…\"";
    let (key, tokens) = arguments.parenthesized("provider", EXAMPLE)?;
    let mut inner = Arguments::new(tokens, arguments.errors);
    let organization = inner.string("organization", "Example");
    let url = inner.string("url", "https://example.com");
    inner.finish();

    if let Some(organization) = organization
        && let Some(url) = url
    {
        return Some(Provider { organization, url });
    }
    // An earlier error may be about the missing half, and one mistake gives one message.
    if arguments.errors.is_empty() {
        let message = format!("a provider needs both, as in `provider({EXAMPLE})`");
        arguments.errors.add(key, message);
    }
    None
}

fn output(arguments: &mut Arguments<'_>) -> Option<Type> {
    let value = arguments.value("output", "Verdict")?;
    let parsed = syn::parse2(value.to_token_stream()).ok();
    if parsed.is_none() {
        let message = "`output` takes a type, as in `output = Verdict`";
        arguments.errors.add(value, message);
    }
    parsed
}

fn members(arguments: &mut Arguments<'_>, name: &'static str, example: &str) -> Members {
    let mut members = Members::default();
    for item in arguments.list(name, example) {
        if let Some(pattern) = as_string(&item) {
            members.patterns.push(pattern);
        } else if let Expr::Path(path) = item {
            members.paths.push(path);
        } else {
            let message = format!("`{name}` takes paths and strings, as in `{name}({example})`");
            arguments.errors.add(item, message);
        }
    }
    members
}
