//! The code that registers a tool, and binds its parameters and its result.
//!
//! The generated function `__toolnexus_make` runs when a toolkit is built. It declares each
//! parameter to a `Binder`, which builds the input schema and returns a slot for it. On each call,
//! a closure takes each value from its slot and calls the user's function.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens as _, quote, quote_spanned};
use syn::spanned::Spanned as _;
use syn::{ReturnType, Type};

use super::Kind;
use super::parse::{Bound, Param, ParamDefault, Tool};
use super::types::{outside_function, pass_as, plain_name, stored_type};
use crate::generated::{Registration, local, option, receiver};

pub(super) fn tool(tool: &Tool) -> TokenStream {
    let function = function_path(tool);
    let registration = Registration {
        ident: &tool.signature.ident,
        name: tool.uri.as_ref().unwrap_or(&tool.name).value(),
        id: quote!(::toolnexus::__private::id_of(&#function)),
        make_variant: match tool.kind {
            Kind::Tool => "Tool",
            Kind::Resource => "Resource",
            Kind::Prompt => "Prompt",
        },
        make_function: make_function(tool),
    };
    let registration = registration.expand();
    let cfgs = &tool.cfgs;
    quote!(#(#cfgs)* #registration)
}

/// Returns the path of the user's function or method.
fn function_path(tool: &Tool) -> TokenStream {
    let ident = &tool.signature.ident;
    match &tool.self_type {
        Some(self_type) => quote!(<#self_type>::#ident),
        None => quote!(#ident),
    }
}

/// Returns the definition of `__toolnexus_make`.
fn make_function(tool: &Tool) -> TokenStream {
    let binder = local("binder");
    let this = local("this");
    let arguments = local("arguments");
    let cx = local("cx");
    let made = local("made");

    let mut call_arguments = TokenStream::new();
    let mut find_receiver = None;
    let mut clone_receiver = None;
    if let Some(self_type) = &tool.self_type
        && tool.signature.receiver().is_some()
    {
        let receiver = receiver(&binder, self_type, &unit_value(self_type));
        find_receiver = Some(quote!(let #this = #receiver;));
        clone_receiver = Some(quote!(let #this = ::toolnexus::__private::present(&#this)?;));
        call_arguments.extend(quote!(&#this,));
    }

    let mut slots = Vec::new();
    let mut declarations = Vec::new();
    let mut values = Vec::new();
    for (position, param) in tool.params.iter().enumerate() {
        let slot = local(&format!("slot{position}"));
        declarations.push(declare_param(tool, param, &binder, &slot));
        values.push(pass_as(&param.input.ty, &slot));
        slots.push(slot);
    }
    call_arguments.extend(quote!(#(#values),*));

    let context_check = tool.durable.as_ref().map(|key| require_context(tool, key));
    let spec = spec(tool);
    let returns = returns(tool);
    let has_schema = local("_has_schema");
    let start_call = start_call(tool, &call_arguments, &returns);
    let made_type = match tool.kind {
        Kind::Tool => quote!(FnTool),
        Kind::Resource => quote!(Resource),
        Kind::Prompt => quote!(Prompt),
    };
    let wrapped = wrap(tool, &made);
    quote! {
        fn __toolnexus_make(
            #binder: &mut ::toolnexus::__private::Binder<'_>
        ) -> ::core::option::Option<::toolnexus::#made_type> {
            use ::toolnexus::__private::{PlainShape as _, ResultShape as _};
            #context_check
            #(#declarations)*
            #find_receiver
            let #made = #binder.finish(#spec, #returns, move |#arguments, #cx, #has_schema| {
                #(let #slots = #slots.take(#arguments, #cx)?;)*
                #clone_receiver
                ::core::result::Result::Ok(#start_call)
            });
            ::core::option::Option::Some(#wrapped)
        }
    }
}

/// Returns an expression for the value that knows the schema of the function's result, and how to
/// convert that result.
fn returns(tool: &Tool) -> TokenStream {
    let (output, span) = match &tool.signature.output {
        ReturnType::Default => (quote!(()), tool.signature.ident.span()),
        ReturnType::Type(_, written) => {
            let output = outside_function(written.to_token_stream(), tool.self_type.as_ref());
            (output, written.span())
        }
    };
    quote_spanned!(span=> (&::toolnexus::__private::Probe::<#output>::NEW).shape().returns())
}

/// Returns an expression for the future of one call. A function that is not `async` may block, so
/// it runs on a thread for blocking work.
fn start_call(tool: &Tool, arguments: &TokenStream, returns: &TokenStream) -> TokenStream {
    let function = function_path(tool);
    let call = quote!(#function(#arguments));
    // Only the result of a tool is published with its schema.
    let is_structured = match tool.kind {
        Kind::Tool => local("_has_schema").to_token_stream(),
        Kind::Resource | Kind::Prompt => quote!(false),
    };
    let span = tool.signature.ident.span();
    if tool.signature.asyncness.is_some() {
        quote_spanned! {span=>
            ::toolnexus::__private::run_async(async move {
                #returns.convert(#call.await, #is_structured)
            })
        }
    } else {
        quote_spanned! {span=>
            ::toolnexus::__private::run_blocking(move || #returns.convert(#call, #is_structured))
        }
    }
}

/// Returns an expression that wraps the `FnTool` in the variable `made` as its kind requires.
fn wrap(tool: &Tool, made: &Ident) -> TokenStream {
    let mut wrapped = match tool.kind {
        Kind::Tool => return quote!(#made),
        Kind::Prompt => quote!(::toolnexus::Prompt::new(#made)),
        Kind::Resource => {
            let uri = &tool.uri;
            quote!(::toolnexus::Resource::new(#uri, #made))
        }
    };
    if let Some(mime_type) = &tool.mime_type {
        wrapped.extend(quote!(.with_mime_type(#mime_type)));
    }
    for param in &tool.params {
        if let Some(complete) = &param.complete {
            let name = &param.name;
            wrapped.extend(quote_spanned!(complete.span()=> .with_completion(#name, #complete)));
        }
    }
    wrapped
}

/// Returns an expression for the `ToolSpec`, to which the binder adds the schemas.
fn spec(tool: &Tool) -> TokenStream {
    let name = &tool.name;
    let description = &tool.description;
    let mut spec = quote!(::toolnexus::ToolSpec::new(#name, #description));
    if let Some(title) = &tool.title {
        spec.extend(quote!(.with_title(#title)));
    }
    for hint in &tool.hints {
        let variant = Ident::new(hint.variant, Span::call_site());
        let value = hint.flag.value;
        spec.extend(quote!(.with_hint(::toolnexus::Hint::#variant, #value)));
    }
    if let Some(timeout_ms) = tool.timeout_ms {
        spec.extend(quote!(.with_timeout(::core::time::Duration::from_millis(#timeout_ms))));
    }
    if tool.long_running {
        spec.extend(quote!(.long_running()));
    }
    if tool.durable.is_some() {
        spec.extend(quote!(.durable()));
    }
    if tool.is_internal {
        spec.extend(quote!(.internal()));
    }
    spec.extend(tool.presentation.clone());
    spec
}

/// Returns a compile-time assertion that a durable tool has a `Context` parameter. The compiler
/// makes this check and the macro does not, so that an alias of `Context` counts.
fn require_context(tool: &Tool, key: &Ident) -> TokenStream {
    const MESSAGE: &str = "a durable tool runs again after a crash, \
        so its effects must be in steps; \
        add a parameter `cx: toolnexus::Context` and use `cx.step`, or remove `durable`";
    let types = tool
        .params
        .iter()
        .map(|param| stored_type(&param.input.ty, tool.self_type.as_ref()));
    quote_spanned! {key.span()=>
        const _: () = ::core::assert!(
            false #(|| <#types as ::toolnexus::__private::Param<_>>::IS_CONTEXT)*,
            #MESSAGE
        );
    }
}

/// Returns the statement that declares a parameter to the binder, and keeps its slot in `slot`.
fn declare_param(tool: &Tool, param: &Param, binder: &Ident, slot: &Ident) -> TokenStream {
    let name = &param.name;
    let description = &param.description;
    let written = &*param.input.ty;
    let stored = stored_type(written, tool.self_type.as_ref());
    // The compiler points here if the type within a `State` cannot be shared.
    let shared = quote_spanned!(written.span()=> _);
    let default = option(param.default.as_ref().map(|default| match default {
        ParamDefault::Value(value) => quote_spanned! {value.span()=>
            ::toolnexus::__private::constant(#value)
        },
        ParamDefault::OfType => quote_spanned! {written.span()=>
            ::toolnexus::__private::constant(<#stored as ::core::default::Default>::default())
        },
    }));
    let bounds = param
        .bounds
        .iter()
        .map(|Bound { name, value }| quote!((#name, ::toolnexus::__private::constant(#value))));
    quote! {
        let #slot = #binder.param::<#stored, #shared>(::toolnexus::__private::ParamSpec {
            name: #name,
            description: #description,
            default: #default,
            bounds: ::std::vec![#(#bounds),*],
        });
    }
}

/// Returns an expression that is `Some` of the value of `self_type` if that is a unit struct.
///
/// An `impl` does not show whether it is, so name resolution decides. The glob import brings in the
/// module's value of that name, which a unit struct has. If there is none, the name refers to the
/// empty function instead, and `unit` returns `None` because its type is another.
fn unit_value(self_type: &Type) -> TokenStream {
    let Some(name) = plain_name(self_type) else {
        return quote!(::core::option::Option::None);
    };
    let name = Ident::new(&name.to_string(), Span::call_site());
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
