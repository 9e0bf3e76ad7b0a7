//! The code that registers a tool, and binds its parameters and its result.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned as _;
use syn::{GenericArgument, PathArguments, ReturnType, Type};

use super::Kind;
use super::parse::{Param, Tool};
use crate::arguments::Form;
use crate::generated::{local, receiver, register};

pub(super) fn tool(tool: &Tool) -> TokenStream {
    let (ident, conditions) = (&tool.signature.ident, &tool.conditions);
    let [binder, this, arguments, cx] = ["binder", "this", "arguments", "cx"].map(local);
    let function = tool
        .self_type
        .as_ref()
        .map_or_else(|| quote!(#ident), |owner| quote!(<#owner>::#ident));
    let slots: Vec<_> = (0..tool.params.len())
        .map(|position| local(&format!("slot{position}")))
        .collect();
    let (bindings, passed): (Vec<_>, Vec<_>) = tool
        .params
        .iter()
        .zip(&slots)
        .map(|(param, slot)| bind(tool, param, &binder, slot))
        .unzip();

    let owner = tool
        .self_type
        .as_ref()
        .filter(|_| tool.signature.receiver().is_some());
    let find_this = owner
        .map(|owner| receiver(&binder, owner, &unit_value(owner)))
        .map(|found| quote!(let #this = #found?;));
    let (clone_this, pass_this) = owner
        .map(|_| (quote!(let #this = #this.clone();), quote!(&#this,)))
        .unzip();

    let (output, at) = match &tool.signature.output {
        ReturnType::Default => (quote!(()), ident.span()),
        ReturnType::Type(_, output) => (detach(output.to_token_stream(), tool), output.span()),
    };
    let returns =
        quote_spanned!(at=> (&::toolnexus::__private::Probe::<#output>::NEW).shape().returns());
    let call = quote!(#function(#pass_this #(#passed),*));
    let start = match tool.signature.asyncness {
        Some(_) => {
            quote_spanned!(ident.span()=> ::toolnexus::__private::run_async(async move { #returns.convert(#call.await) }))
        }
        None => {
            quote_spanned!(ident.span()=> ::toolnexus::__private::run_blocking(move || #returns.convert(#call)))
        }
    };
    let (spec, made) = (spec(tool), local("made"));
    let (make, made_type, wrapped) = wrap(tool, &made);
    let needs_context = tool.durable.as_ref().map(|key| require_context(tool, key));
    let definition = quote! {
        fn __toolnexus_make(#binder: &mut ::toolnexus::__private::Binder<'_>) -> ::core::option::Option<::toolnexus::#made_type> {
            use ::toolnexus::__private::{PlainShape as _, ResultShape as _};
            #needs_context
            #(#bindings)*
            #find_this
            let #made = #binder.finish(#spec, #returns, move |#arguments, #cx| {
                #(let #slots = #slots.take(#arguments, #cx)?;)*
                #clone_this
                ::core::result::Result::Ok(#start)
            });
            ::core::option::Option::Some(#wrapped)
        }
    };
    let name = tool.uri.as_ref().unwrap_or(&tool.name).value();
    let registration = register(
        ident,
        &name,
        &quote!(::toolnexus::__private::id_of(&#function)),
        make,
        &definition,
    );
    quote!(#(#conditions)* #registration)
}

/// The variant of `Make`, its type, and the expression that makes one of the tool `made`.
fn wrap(tool: &Tool, made: &Ident) -> (&'static str, TokenStream, TokenStream) {
    let (uri, mime_type) = (&tool.uri, tool.mime_type.iter());
    let completions = tool.params.iter().filter_map(|param| {
        let (name, suggest) = (&param.name, param.complete.as_ref()?);
        Some(quote_spanned!(suggest.span()=> .with_completion(#name, #suggest)))
    });
    match tool.kind {
        Kind::Tool => ("Tool", quote!(FnTool), quote!(#made)),
        Kind::Prompt => (
            "Prompt",
            quote!(Prompt),
            quote!(::toolnexus::Prompt::new(#made) #(#completions)*),
        ),
        Kind::Resource => (
            "Resource",
            quote!(Resource),
            quote!(::toolnexus::Resource::new(#uri, #made) #(.with_mime_type(#mime_type))* #(#completions)*),
        ),
    }
}

fn spec(tool: &Tool) -> TokenStream {
    let Tool {
        name, description, ..
    } = tool;
    let (title, timeout_ms) = (tool.title.iter(), tool.timeout_ms.iter());
    let hints = tool.hints.iter().map(|(_, variant, value)| {
        let variant = Ident::new(variant, Span::call_site());
        quote!(.with_hint(::toolnexus::Hint::#variant, #value))
    });
    let long_running = tool.long_running.then(|| quote!(.long_running()));
    let durable = tool.durable.as_ref().map(|_| quote!(.durable()));
    quote! {
        ::toolnexus::ToolSpec::new(#name, #description)
            #(.with_title(#title))* #(#hints)* #(.with_timeout(::core::time::Duration::from_millis(#timeout_ms)))*
            #long_running #durable
    }
}

/// Refuses a durable tool that has no `Context`. It goes by the types, so that an alias counts.
fn require_context(tool: &Tool, key: &Ident) -> TokenStream {
    const MESSAGE: &str = "a durable tool runs again after a crash, so its effects must be in steps; add a parameter \
        `cx: toolnexus::Context` and use `cx.step`, or remove `durable`";
    let types = tool.params.iter().map(|param| stored_type(tool, param));
    quote_spanned! {key.span()=>
        const _: () = ::core::assert!(false #(|| <#types as ::toolnexus::__private::Param>::IS_CONTEXT)*, #MESSAGE);
    }
}

/// The type that a parameter's value has before it is lent to the function.
fn stored_type(tool: &Tool, param: &Param) -> TokenStream {
    let written = &*param.input.ty;
    let stored = match (referent(written), option_of(written).and_then(referent)) {
        (Some(inner), _) => owned(inner),
        (_, Some(inner)) => {
            let owned = owned(inner);
            quote_spanned!(written.span()=> ::core::option::Option<#owned>)
        }
        _ => written.to_token_stream(),
    };
    detach(stored, tool)
}

/// The statement that declares a parameter, and the expression that passes its value.
fn bind(tool: &Tool, param: &Param, binder: &Ident, slot: &Ident) -> (TokenStream, TokenStream) {
    let Param {
        name, description, ..
    } = param;
    let written = &*param.input.ty;
    let passed = match (referent(written), option_of(written).and_then(referent)) {
        (Some(_), _) => quote!(&#slot),
        (_, Some(inner)) if is_unsized(inner) => quote!(#slot.as_deref()),
        (_, Some(_)) => quote!(#slot.as_ref()),
        _ => quote!(#slot),
    };
    let owned = stored_type(tool, param);
    let default = param.default.iter().map(|default| match default {
        Form::Value(value) => quote_spanned!(value.span()=> ::toolnexus::__private::constant(#value)),
        _ => quote_spanned!(written.span()=> ::toolnexus::__private::constant(<#owned as ::core::default::Default>::default())),
    });
    let bounds = param
        .bounds
        .iter()
        .map(|(bound, value)| quote!((#bound, ::toolnexus::__private::constant(#value))));
    let binding = quote! {
        let #slot = #binder.param::<#owned>(::toolnexus::__private::ParamSpec {
            name: #name,
            description: #description,
            default: ::core::option::Option::None #(.or(::core::option::Option::Some(#default)))*,
            bounds: ::std::vec![#(#bounds),*],
        });
    };
    (binding, passed)
}

fn peel(written: &Type) -> &Type {
    match written {
        Type::Group(group) => peel(&group.elem),
        Type::Paren(paren) => peel(&paren.elem),
        other => other,
    }
}

fn referent(written: &Type) -> Option<&Type> {
    if let Type::Reference(reference) = peel(written) {
        Some(peel(&reference.elem))
    } else {
        None
    }
}

fn option_of(written: &Type) -> Option<&Type> {
    let Type::Path(path) = peel(written) else {
        return None;
    };
    let PathArguments::AngleBracketed(generics) = &path
        .path
        .segments
        .last()
        .filter(|last| last.ident == "Option")?
        .arguments
    else {
        return None;
    };
    if let GenericArgument::Type(inner) = generics.args.first()? {
        Some(inner)
    } else {
        None
    }
}

fn is_unsized(borrowed: &Type) -> bool {
    match borrowed {
        Type::Path(path) => path
            .path
            .segments
            .last()
            .is_some_and(|last| last.ident == "str" || last.ident == "Path"),
        other => matches!(other, Type::Slice(_)),
    }
}

/// The type to deserialise for a parameter that borrows a `borrowed`.
fn owned(borrowed: &Type) -> TokenStream {
    match borrowed {
        Type::Slice(slice) => {
            let item = &slice.elem;
            quote_spanned!(borrowed.span()=> ::std::vec::Vec<#item>)
        }
        _ if is_unsized(borrowed) => {
            quote_spanned!(borrowed.span()=> <#borrowed as ::std::borrow::ToOwned>::Owned)
        }
        other => other.to_token_stream(),
    }
}

/// A type as it is spelt outside its function: with no `Self`, and none of the function's
/// lifetimes.
fn detach(tokens: TokenStream, tool: &Tool) -> TokenStream {
    let mut follows_tick = false;
    let respell = |token: TokenTree| {
        let is_lifetime = std::mem::replace(
            &mut follows_tick,
            matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '\''),
        );
        match token {
            TokenTree::Ident(word) if is_lifetime && word != "static" => {
                vec![Ident::new("_", word.span()).into()]
            }
            TokenTree::Ident(word) if word == "Self" && tool.self_type.is_some() => {
                tool.self_type.to_token_stream().into_iter().collect()
            }
            TokenTree::Group(group) => {
                let mut detached = Group::new(group.delimiter(), detach(group.stream(), tool));
                detached.set_span(group.span());
                vec![detached.into()]
            }
            other => vec![other],
        }
    };
    tokens.into_iter().flat_map(respell).collect()
}

/// The value of `owner` if it is a unit struct, which its `impl` does not show.
///
/// The glob brings in the module's value of that name, if there is one. If not, the function stands
/// in.
fn unit_value(owner: &Type) -> TokenStream {
    let name = if let Type::Path(path) = peel(owner) {
        path.path.get_ident()
    } else {
        None
    };
    let Some(name) = name.map(|name| Ident::new(&name.to_string(), Span::call_site())) else {
        return quote!(::core::option::Option::None);
    };
    quote! {{
        #[allow(non_snake_case, dead_code)]
        fn #name() {}
        ::toolnexus::__private::unit({
            #[allow(unused_imports)]
            use self::*;
            #name
        })
    }}
}
