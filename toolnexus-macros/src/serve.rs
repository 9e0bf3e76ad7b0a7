//! `serve!()`, which turns its arguments into a `Program` and runs it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned as _;

use crate::arguments::{Arguments, as_string};
use crate::errors::Errors;
use crate::generated::{local, option};

struct Serve {
    states: Vec<Expr>,
    configs: Vec<Expr>,
    addr: Option<Expr>,
    /// A function that changes the `ToolkitBuilder`.
    toolkit: Option<Expr>,
    /// A function that changes the `App`.
    with: Option<Expr>,
    /// The `toolnexus::Args` that the program has parsed itself.
    args: Option<Expr>,
    routes: Vec<Expr>,
    layers: Vec<Expr>,
    /// An async function that changes the `App`, and may fail.
    setup: Option<Expr>,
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
        args: arguments.value("args", "flags.toolnexus"),
        routes: arguments.values("routes", "router"),
        layers: arguments.values("layer", "middleware"),
        setup: arguments.value("setup", "async |app| Ok(app)"),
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
    let changes = changes(serve);
    let args = private_call(quote!(invocation), serve.args.as_ref());
    let setup = private_call(quote!(setup), serve.setup.as_ref());
    quote! {
        ::toolnexus::__private::run(::toolnexus::__private::Program {
            name: ::core::env!("CARGO_PKG_NAME"),
            version: ::core::env!("CARGO_PKG_VERSION"),
            args: #args,
            addr: #addr,
            toolkit: ::toolnexus::__private::apply(
                ::toolnexus::Toolkit::builder() #(#states)* #(.config(#configs))*,
                #toolkit
            ),
            with: ::std::vec![#(#changes),*],
            setup: #setup,
        })
    }
}

/// Returns an expression for each boxed function that changes the `App`.
fn changes(serve: &Serve) -> Vec<TokenStream> {
    let app = local("app");
    let value = local("value");
    let routes = serve.routes.iter().map(|routes| (quote!(routes), routes));
    let layers = serve.layers.iter().map(|layer| (quote!(layer), layer));

    // Each value is made outside its closure, so that it may use `?` and `.await`.
    let mut changes = Vec::new();
    for (method, argument) in routes.chain(layers) {
        changes.push(quote_spanned! {argument.span()=> {
            let #value = #argument;
            ::std::boxed::Box::new(move |#app: ::toolnexus::App| #app.#method(#value))
        }});
    }
    changes.extend((serve.with.iter()).map(|with| quote!(::toolnexus::__private::change(#with))));
    changes
}

/// Returns an `Option` of what a function of `toolnexus::__private` makes of `argument`.
fn private_call(function: TokenStream, argument: Option<&Expr>) -> TokenStream {
    let call = |it: &Expr| quote_spanned!(it.span()=> ::toolnexus::__private::#function(#it));
    option(argument.map(call))
}

fn function_or_identity(function: Option<&Expr>) -> TokenStream {
    match function {
        Some(function) => quote!(#function),
        None => quote!(::core::convert::identity),
    }
}
