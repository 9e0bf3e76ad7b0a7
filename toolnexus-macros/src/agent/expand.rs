//! The code that registers an agent.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens as _, quote, quote_spanned};
use syn::spanned::Spanned as _;
use syn::{ExprPath, Fields};

use super::parse::{Agent, Provider};
use crate::generated::{Registration, description, local, receiver};

pub(super) fn agent(agent: &Agent) -> TokenStream {
    let ident = &agent.definition.ident;
    let binder = local("binder");
    let variable = local("agent");
    let builder = builder(agent);
    let attach_handler = attach_handler(agent, &binder, &variable);
    let members = members(agent);

    let make_function = quote! {
        fn __toolnexus_make(
            #binder: &mut ::toolnexus::__private::Binder<'_>
        ) -> ::core::option::Option<::toolnexus::__private::AgentParts> {
            let #variable = #builder;
            #attach_handler
            ::core::option::Option::Some(::toolnexus::__private::AgentParts {
                agent: #variable,
                members: ::std::vec![#(#members),*]
            })
        }
    };
    let registration = Registration {
        ident,
        name: agent.name.value(),
        id: quote!(::core::any::TypeId::of::<#ident>()),
        make_variant: "Agent",
        make_function,
    };
    registration.expand()
}

/// Returns an expression for the `toolnexus::Agent`, as yet without its handler.
fn builder(agent: &Agent) -> TokenStream {
    let name = &agent.name;
    let description = description(agent.description.as_ref(), &agent.definition.attrs);
    let version = match &agent.version {
        Some(version) => quote!(#version),
        None => quote!(::core::env!("CARGO_PKG_VERSION")),
    };
    let mut builder = quote! {
        ::toolnexus::Agent::new(#name).description(#description).version(#version)
    };

    if let Some(path) = &agent.path {
        builder.extend(quote!(.path(#path)));
    }
    if let Some(instructions) = &agent.instructions {
        builder.extend(quote!(.instructions(#instructions)));
    }
    if let Some(model) = &agent.model {
        builder.extend(quote!(.model(#model)));
    }
    if let Some(output) = &agent.output {
        builder.extend(quote_spanned!(output.span()=> .output::<#output>()));
    }
    if let Some(Provider { organization, url }) = &agent.provider {
        builder.extend(quote!(.provider(#organization, #url)));
    }
    if let Some(url) = &agent.icon_url {
        builder.extend(quote!(.icon_url(#url)));
    }
    if let Some(url) = &agent.documentation_url {
        builder.extend(quote!(.documentation_url(#url)));
    }
    if agent.is_default {
        builder.extend(quote!(.as_default()));
    }
    if agent.is_idempotent {
        builder.extend(quote!(.idempotent()));
    }
    if agent.is_durable {
        builder.extend(quote!(.durable()));
    }
    if agent.has_code_mode {
        builder = quote!(::toolnexus::__code_mode!(#builder));
    }

    // A member of the team is called as a tool, so its pattern is one for tools.
    let tool_patterns = agent.tools.patterns.iter().chain(&agent.team.patterns);
    let skill_patterns = &agent.skills.patterns;
    let input_modes = &agent.input_modes;
    let output_modes = &agent.output_modes;
    quote! {
        #builder
            .input_modes::<&str>([#(#input_modes),*])
            .output_modes::<&str>([#(#output_modes),*])
            .tools_named::<&str>([#(#tool_patterns),*])
            .skills_named::<&str>([#(#skill_patterns),*])
    }
}

/// Returns a statement that gives the agent in `variable` its handler, if it has one.
fn attach_handler(agent: &Agent, binder: &Ident, variable: &Ident) -> Option<TokenStream> {
    let handler = agent.handler.as_ref()?;
    let ident = &agent.definition.ident;
    let unit_value = match agent.definition.fields {
        Fields::Unit => quote!(::core::option::Option::Some(#ident)),
        _ => quote!(::core::option::Option::None),
    };
    let this = receiver(binder, ident, &unit_value);
    Some(quote_spanned! {handler.span()=>
        let #variable = ::toolnexus::__private::attach(#variable, #this?, #handler);
    })
}

/// Returns an expression for each tool, skill and team member that the agent names by its path.
fn members(agent: &Agent) -> Vec<TokenStream> {
    let mut members = Vec::new();
    for path in &agent.tools.paths {
        members.push(member(path, quote!(id_of(&#path))));
    }
    for path in &agent.skills.paths {
        members.push(member(path, quote!(skill_id::<#path>())));
    }
    for path in &agent.team.paths {
        members.push(member(path, quote!(agent_id::<#path>())));
    }
    members
}

/// Returns a pair of a member's id and its path as text, which error messages quote.
fn member(path: &ExprPath, id_call: TokenStream) -> TokenStream {
    let text = path.to_token_stream().to_string().replace(' ', "");
    quote!((::toolnexus::__private::#id_call, #text))
}
