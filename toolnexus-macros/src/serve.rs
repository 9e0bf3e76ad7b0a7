//! `serve!()`, which turns its arguments into a `Program` and runs it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned as _;

use crate::arguments::{Arguments, as_string};
use crate::errors::Errors;
use crate::generated::option;

struct Serve {
    states: Vec<Expr>,
    configs: Vec<Expr>,
    addr: Option<Expr>,
    /// A function that changes the `ToolkitBuilder`.
    toolkit: Option<Expr>,
    /// A function that changes the `App`.
    with: Option<Expr>,
}

pub(crate) fn run(tokens: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let serve = parse(tokens, &mut errors);
    validate(&serve, &mut errors);
    let body = errors.or_expand(|| expand(&serve));
    quote!({ #body })
}

fn parse(tokens: TokenStream, errors: &mut Errors) -> Serve {
    let mut arguments = Arguments::new(tokens, errors);
    let serve = Serve {
        states: arguments.values("state", "value"),
        configs: arguments.values("config", "\"mcp.json\""),
        addr: arguments.value("addr", "\"127.0.0.1:8080\""),
        toolkit: arguments.value("toolkit", "|builder| builder"),
        with: arguments.value("with", "|app| app"),
    };
    arguments.finish();
    serve
}

fn validate(serve: &Serve, errors: &mut Errors) {
    let Some(addr) = &serve.addr else { return };
    let may_be_valid = match as_string(addr) {
        Some(text) => is_host_and_port(&text.value()),
        // A literal of another type is wrong, and any other expression is known only at run time.
        None => !matches!(addr, Expr::Lit(_)),
    };
    if !may_be_valid {
        errors.add(
            addr,
            "an address is a host and a port, as in `addr = \"127.0.0.1:8080\"`",
        );
    }
}

fn is_host_and_port(addr: &str) -> bool {
    let Some((host, port)) = addr.rsplit_once(':') else {
        return false;
    };
    !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
}

fn expand(serve: &Serve) -> TokenStream {
    let states = serve
        .states
        .iter()
        .map(|state| quote_spanned!(state.span()=> .state(#state)));
    let configs = &serve.configs;
    let addr = serve.addr.as_ref();
    let addr = option(addr.map(|addr| quote!(::std::string::ToString::to_string(&#addr))));
    let toolkit = function_or_identity(serve.toolkit.as_ref());
    let with = function_or_identity(serve.with.as_ref());
    quote! {
        ::toolnexus::__private::run(::toolnexus::__private::Program {
            name: ::core::env!("CARGO_PKG_NAME"),
            version: ::core::env!("CARGO_PKG_VERSION"),
            addr: #addr,
            toolkit: ::toolnexus::__private::apply(
                ::toolnexus::Toolkit::builder() #(#states)* #(.config(#configs))*,
                #toolkit
            ),
            with: ::std::boxed::Box::new(#with),
        })
    }
}

fn function_or_identity(function: Option<&Expr>) -> TokenStream {
    match function {
        Some(function) => quote!(#function),
        None => quote!(::core::convert::identity),
    }
}
