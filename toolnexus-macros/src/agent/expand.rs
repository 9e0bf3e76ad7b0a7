//! The code that registers an agent.

use proc_macro2::TokenStream;
use quote::{ToTokens as _, quote, quote_spanned};
use syn::Fields;
use syn::spanned::Spanned as _;

use super::parse::{Agent, Members};
use crate::generated::{description, local, receiver, register};

pub(super) fn agent(agent: &Agent) -> TokenStream {
    let Agent {
        definition,
        name,
        tools,
        skills,
        team,
        ..
    } = agent;
    let (ident, [binder, made]) = (&definition.ident, ["binder", "agent"].map(local));
    let description = description(agent.description.as_ref(), &definition.attrs);
    let version = agent.version.as_ref().map_or_else(
        || quote!(::core::env!("CARGO_PKG_VERSION")),
        |version| quote!(#version),
    );
    let (path, instructions) = (agent.path.iter(), agent.instructions.iter());
    let provider = agent
        .provider
        .as_ref()
        .map(|(organization, url)| quote!(.provider(#organization, #url)));
    let default = agent.is_default.then(|| quote!(.as_default()));
    let idempotent = agent.is_idempotent.then(|| quote!(.idempotent()));
    let durable = agent.is_durable.then(|| quote!(.durable()));
    let (tool_patterns, skill_patterns) = (
        tools.patterns.iter().chain(&team.patterns),
        &skills.patterns,
    );
    let members = [
        ids(tools, |path| quote!(id_of(&#path))),
        ids(skills, |path| quote!(skill_id::<#path>())),
        ids(team, |path| quote!(agent_id::<#path>())),
    ]
    .concat();

    let attach = agent.handler.as_ref().map(|handler| {
        let unit = if matches!(definition.fields, Fields::Unit) { quote!(Some(#ident)) } else { quote!(None) };
        let this = receiver(&binder, ident, &quote!(::core::option::Option::#unit));
        quote_spanned!(handler.span()=> let #made = ::toolnexus::__private::attach(#made, #this?, #handler);)
    });
    let definition = quote! {
        fn __toolnexus_make(#binder: &mut ::toolnexus::__private::Binder<'_>) -> ::core::option::Option<::toolnexus::__private::AgentParts> {
            let #made = ::toolnexus::Agent::new(#name)
                .description(#description)
                .version(#version)
                #(.path(#path))* #(.instructions(#instructions))* #provider #default #idempotent #durable
                .tools_named::<&str>([#(#tool_patterns),*])
                .skills_named::<&str>([#(#skill_patterns),*]);
            #attach
            ::core::option::Option::Some(::toolnexus::__private::AgentParts { agent: #made, members: ::std::vec![#(#members),*] })
        }
    };
    register(
        ident,
        &name.value(),
        &quote!(::core::any::TypeId::of::<#ident>()),
        "Agent",
        &definition,
    )
}

/// For each path, the pair of its identity and its spelling.
fn ids(members: &Members, identify: fn(&syn::ExprPath) -> TokenStream) -> Vec<TokenStream> {
    let pair = |path: &syn::ExprPath| {
        let (id, spelt) = (
            identify(path),
            path.to_token_stream().to_string().replace(' ', ""),
        );
        quote!((::toolnexus::__private::#id, #spelt))
    };
    members.paths.iter().map(pair).collect()
}
