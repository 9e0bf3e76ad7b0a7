//! What a tool may not be, where the tokens alone can tell. Types are the compiler's to check.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Expr, GenericParam, ItemImpl, Lit, ReceiverKind, Safety, Type, UnOp};

use super::Kind;
use super::parse::{Param, Tool};
use crate::errors::Errors;

pub(super) fn block(
    block: &ItemImpl,
    arguments: &TokenStream,
    tools: &[Tool],
    errors: &mut Errors,
) {
    if !arguments.is_empty() {
        errors.add(
            arguments,
            "`#[tool]` on an `impl` takes no arguments; put them on the method's own `#[tool]`",
        );
    }
    if let Some((name, _)) = &block.trait_ {
        errors.add(
            name,
            "a trait's method cannot be a tool; call it from a method in a plain `impl`",
        );
    } else if !block.generics.params.is_empty() {
        errors.add(
            &block.generics,
            "an `impl` with tools cannot be generic; write it for one concrete type",
        );
    } else if tools.is_empty() {
        errors.add(
            &block.self_ty,
            "no method here is a tool; put `#[tool]` on each one that should be",
        );
    }
    for (position, tool) in tools
        .iter()
        .enumerate()
        .filter(|(_, tool)| tool.conditions.is_empty())
    {
        if tools[..position]
            .iter()
            .any(|earlier| (earlier.kind, earlier.name.value()) == (tool.kind, tool.name.value()))
        {
            errors.add(
                &tool.name,
                "another tool in this `impl` has this name; give one another with `name = \"…\"`",
            );
        }
    }
}

pub(super) fn tool(tool: &Tool, errors: &mut Errors) {
    let name = tool.name.value();
    if name.is_empty()
        || name.len() > 128
        || !name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    {
        errors.add(
            &tool.name,
            "a tool's name has 1 to 128 ASCII letters, digits, `_`, `-` and `.`; give such a `name = \"…\"`",
        );
    }
    let stated = |variant| tool.hints.iter().find(|hint| hint.1 == variant && hint.2);
    if let (Some(_), Some((key, ..))) = (stated("ReadOnly"), stated("Destructive")) {
        errors.add(
            key,
            "a tool cannot be both `read_only` and `destructive`; remove one",
        );
    }
    if let Some(key) = &tool.durable {
        if tool.kind != Kind::Tool {
            errors.add(
                key,
                "only a tool's call can run as a task; remove `durable`, or make this a `#[tool]`",
            );
        } else if tool.signature.asyncness.is_none() {
            errors.add(
                tool.signature.fn_token,
                "a durable tool awaits its steps; write `async fn`",
            );
        }
    }
    signature(tool, errors);
    if tool.kind == Kind::Resource {
        uri(tool, errors);
    }
    for complete in tool
        .params
        .iter()
        .filter_map(|param| param.complete.as_ref())
        .filter(|_| tool.kind == Kind::Tool)
    {
        errors.add(
            complete,
            "MCP completes only the arguments of prompts and resources; remove `complete`",
        );
    }
    for (position, own) in tool.params.iter().enumerate() {
        param(own, errors);
        let is_taken = |name: &&syn::LitStr| {
            tool.params[..position].iter().any(|earlier| {
                earlier
                    .name
                    .as_ref()
                    .is_some_and(|other| other.value() == name.value())
            })
        };
        if let Some(name) = own
            .name
            .as_ref()
            .filter(|name| !name.value().is_empty())
            .filter(is_taken)
        {
            errors.add(
                name,
                "another parameter has this name; change one with `#[param(rename = \"…\")]`",
            );
        }
    }
}

fn uri(resource: &Tool, errors: &mut Errors) {
    let Some(uri) = &resource.uri else {
        if errors.is_empty() {
            errors.add(
                &resource.signature.ident,
                "a resource needs its URI, as in `#[resource(uri = \"notes://{id}\")]`",
            );
        }
        return;
    };
    let text = uri.value();
    if !text.contains(':')
        || text.contains(char::is_whitespace)
        || text.matches('{').count() != text.matches('}').count()
    {
        return errors.add(
            uri,
            "a URI has a scheme, no spaces and closed braces, as in \"notes://{id}\"",
        );
    }
    let expressions = text
        .split('{')
        .skip(1)
        .filter_map(|rest| rest.split('}').next());
    for variable in
        expressions.flat_map(|expression| expression.trim_start_matches(['+', '?', '&']).split(','))
    {
        if !resource
            .params
            .iter()
            .filter_map(|param| param.name.as_ref())
            .any(|name| name.value() == variable)
        {
            errors.add(
                uri,
                format!("no parameter takes `{{{variable}}}`; add one called `{variable}`"),
            );
        }
    }
}

fn signature(tool: &Tool, errors: &mut Errors) {
    let signature = &tool.signature;
    if let Safety::Unsafe(token) = &signature.safety {
        errors.add(
            token,
            "a tool cannot be `unsafe`, since anyone may call it; wrap it in a safe function",
        );
    }
    if let Some(generic) = signature
        .generics
        .params
        .iter()
        .find(|generic| !matches!(generic, GenericParam::Lifetime(_)))
    {
        errors.add(
            generic,
            "a tool cannot be generic, since it has one schema; use concrete types",
        );
    }
    if let Some(token) = find_impl(signature.output.to_token_stream()) {
        errors.add(
            token,
            "a tool's result needs a concrete type for its schema; name the type, and write `async fn` for a future",
        );
    }
    match signature.receiver() {
        Some(receiver) if tool.self_type.is_none() => errors.add(
            receiver,
            format!(
                "a method needs `#[{}]` on its `impl` as well; add it there",
                tool.kind.attribute()
            ),
        ),
        Some(receiver) if !matches!(receiver.kind, ReceiverKind::Reference(_, _, None)) => {
            errors.add(
                receiver,
                "a tool's calls run side by side, so it takes `&self`; keep what changes in a `Mutex` or an atomic",
            );
        }
        _ => {}
    }
}

fn param(param: &Param, errors: &mut Errors) {
    if param.name.is_none() {
        errors.add(
            &param.input.pat,
            "this parameter has no name for the schema; use a plain name, or add `#[param(rename = \"…\")]`",
        );
    }
    if let Some(token) = find_impl(param.input.ty.to_token_stream()) {
        errors.add(
            token,
            "a parameter needs a concrete type for its schema; name the type",
        );
    }
    if matches!(&*param.input.ty, Type::Reference(reference) if reference.mutability.is_some()) {
        errors.add(
            &param.input.ty,
            "a parameter cannot be `&mut`; take it by value, or share a `Mutex` as `State<T>`",
        );
    }
    for (low, high) in [("min", "max"), ("min_len", "max_len")] {
        let bound = |name| {
            param
                .bounds
                .iter()
                .find(|(bound, _)| *bound == name)
                .map(|(_, value)| value)
        };
        if let Some((least, most)) = bound(low).zip(bound(high))
            && number(least)
                .zip(number(most))
                .is_some_and(|(least, most)| least > most)
        {
            errors.add(
                most,
                format!("`{high}` is below `{low}`, so no value fits; swap them"),
            );
        }
    }
    for (bound, value) in &param.bounds {
        if matches!(value, Expr::Lit(_)) && number(value).is_none() {
            errors.add(
                value,
                format!("`{bound}` takes a number, as in `{bound} = 1`"),
            );
        }
    }
}

fn number(expr: &Expr) -> Option<f64> {
    match expr {
        Expr::Unary(negated) if matches!(negated.op, UnOp::Neg(_)) => {
            number(&negated.expr).map(|value| -value)
        }
        Expr::Lit(literal) => match &literal.lit {
            Lit::Int(value) => value.base10_parse().ok(),
            Lit::Float(value) => value.base10_parse().ok(),
            _ => None,
        },
        _ => None,
    }
}

fn find_impl(tokens: TokenStream) -> Option<TokenTree> {
    tokens.into_iter().find_map(|token| match &token {
        TokenTree::Ident(word) if word == "impl" => Some(token),
        TokenTree::Group(group) => find_impl(group.stream()),
        _ => None,
    })
}
