//! `serve!()`: its arguments become a `Program`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned as _;

use crate::arguments::{Arguments, as_string};
use crate::errors::Errors;

struct Serve {
    states: Vec<Expr>,
    configs: Vec<Expr>,
    addr: Option<Expr>,
    toolkit: Option<Expr>,
    with: Option<Expr>,
}

pub(crate) fn run(tokens: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let serve = parse(tokens, &mut errors);
    validate(&serve, &mut errors);
    let body = errors.or_else(|| expand(&serve));
    quote!({ #body })
}

fn parse(tokens: TokenStream, errors: &mut Errors) -> Serve {
    let mut arguments = Arguments::new(tokens, errors);
    let mut each = |name, example| {
        arguments
            .all(name)
            .into_iter()
            .filter_map(|argument| arguments.value_of(argument, example))
            .collect()
    };
    let serve = Serve {
        states: each("state", "value"),
        configs: each("config", "\"mcp.json\""),
        addr: arguments.value("addr", "\"127.0.0.1:8080\""),
        toolkit: arguments.value("toolkit", "|builder| builder"),
        with: arguments.value("with", "|app| app"),
    };
    arguments.finish();
    serve
}

fn validate(serve: &Serve, errors: &mut Errors) {
    let has_port = |addr: &str| {
        addr.rsplit_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
        })
    };
    let is_wrong = |addr: &&Expr| {
        as_string(addr).map_or(matches!(addr, Expr::Lit(_)), |text| {
            !has_port(&text.value())
        })
    };
    if let Some(addr) = serve.addr.as_ref().filter(is_wrong) {
        errors.add(
            addr,
            "an address is a host and a port, as in `addr = \"127.0.0.1:8080\"`",
        );
    }
}

fn expand(serve: &Serve) -> TokenStream {
    let states = serve
        .states
        .iter()
        .map(|state| quote_spanned!(state.span()=> .state(#state)));
    let (configs, addr) = (&serve.configs, serve.addr.iter());
    let [toolkit, with] = [&serve.toolkit, &serve.with].map(|change| {
        change.as_ref().map_or_else(
            || quote!(::core::convert::identity),
            |change| quote!(#change),
        )
    });
    quote! {
        ::toolnexus::__private::run(::toolnexus::__private::Program {
            name: ::core::env!("CARGO_PKG_NAME"),
            version: ::core::env!("CARGO_PKG_VERSION"),
            addr: ::core::option::Option::None #(.or(::core::option::Option::Some(::std::string::ToString::to_string(&#addr))))*,
            toolkit: ::toolnexus::__private::apply(::toolnexus::Toolkit::builder() #(#states)* #(.config(#configs))*, #toolkit),
            with: ::std::boxed::Box::new(#with),
        })
    }
}
