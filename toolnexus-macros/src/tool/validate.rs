//! Reports the mistakes in a tool that its tokens alone can show. The compiler checks the types.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Expr, GenericParam, ItemImpl, Lit, ReceiverKind, Safety, Type, UnOp};

use super::parse::{Param, Tool};
use super::{Kind, uri_template};
use crate::errors::Errors;

pub(super) fn impl_block(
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

    for (position, tool) in tools.iter().enumerate() {
        let is_duplicate = tools[..position]
            .iter()
            .any(|earlier| earlier.kind == tool.kind && earlier.name.value() == tool.name.value());
        // Two methods may share a name if a `#[cfg]` leaves only one of them in the build.
        if is_duplicate && tool.cfgs.is_empty() {
            errors.add(
                &tool.name,
                "another tool in this `impl` has this name; give one another with `name = \"…\"`",
            );
        }
    }
}

pub(super) fn tool(tool: &Tool, errors: &mut Errors) {
    check_name(tool, errors);
    check_hints(tool, errors);
    check_durable(tool, errors);
    check_signature(tool, errors);
    match tool.kind {
        Kind::Tool => check_no_completions(tool, errors),
        Kind::Resource => check_uri(tool, errors),
        Kind::Prompt => {}
    }
    for (position, param) in tool.params.iter().enumerate() {
        check_param(param, errors);
        check_bounds(param, errors);
        check_name_is_unique(param, &tool.params[..position], errors);
    }
}

fn check_name(tool: &Tool, errors: &mut Errors) {
    let name = tool.name.value();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if name.is_empty() || name.len() > 128 || !name.chars().all(is_allowed) {
        errors.add(
            &tool.name,
            "a tool's name has 1 to 128 ASCII letters, digits, `_`, `-` and `.`; \
             give such a `name = \"…\"`",
        );
    }
}

fn check_hints(tool: &Tool, errors: &mut Errors) {
    if enabled_hint(tool, "ReadOnly").is_some()
        && let Some(destructive) = enabled_hint(tool, "Destructive")
    {
        errors.add(
            destructive,
            "a tool cannot be both `read_only` and `destructive`; remove one",
        );
    }
}

/// Returns the key of a hint's argument, if it is given and true.
fn enabled_hint<'a>(tool: &'a Tool, variant: &str) -> Option<&'a Ident> {
    let hint = tool.hints.iter().find(|hint| hint.variant == variant)?;
    hint.flag.value.then_some(&hint.flag.key)
}

fn check_durable(tool: &Tool, errors: &mut Errors) {
    let Some(key) = &tool.durable else { return };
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

fn check_signature(tool: &Tool, errors: &mut Errors) {
    let signature = &tool.signature;
    if let Safety::Unsafe(token) = &signature.safety {
        errors.add(
            token,
            "a tool cannot be `unsafe`, since anyone may call it; wrap it in a safe function",
        );
    }
    let mut generics = signature.generics.params.iter();
    if let Some(generic) = generics.find(|generic| !matches!(generic, GenericParam::Lifetime(_))) {
        errors.add(
            generic,
            "a tool cannot be generic, since it has one schema; use concrete types",
        );
    }
    if let Some(token) = find_impl_keyword(signature.output.to_token_stream()) {
        errors.add(
            token,
            "a tool's result needs a concrete type for its schema; \
             name the type, and write `async fn` for a future",
        );
    }

    let Some(receiver) = signature.receiver() else {
        return;
    };
    let is_shared_reference = matches!(receiver.kind, ReceiverKind::Reference(_, _, None));
    if tool.self_type.is_none() {
        let attribute = tool.kind.attribute();
        errors.add(
            receiver,
            format!("a method needs `#[{attribute}]` on its `impl` as well; add it there"),
        );
    } else if !is_shared_reference {
        errors.add(
            receiver,
            "a tool's calls run side by side, so it takes `&self`; \
             keep what changes in a `Mutex` or an atomic",
        );
    }
}

fn check_no_completions(tool: &Tool, errors: &mut Errors) {
    for param in &tool.params {
        if let Some(complete) = &param.complete {
            errors.add(
                complete,
                "MCP completes only the arguments of prompts and resources; remove `complete`",
            );
        }
    }
}

fn check_uri(resource: &Tool, errors: &mut Errors) {
    let Some(uri) = &resource.uri else {
        // An earlier error may be about a misspelt `uri`, and one mistake gives one message.
        if errors.is_empty() {
            errors.add(
                &resource.signature.ident,
                "a resource needs its URI, as in `#[resource(uri = \"notes://{id}\")]`",
            );
        }
        return;
    };

    let text = uri.value();
    let has_balanced_braces = text.matches('{').count() == text.matches('}').count();
    if !text.contains(':') || text.contains(char::is_whitespace) || !has_balanced_braces {
        errors.add(
            uri,
            "a URI has a scheme, no spaces and closed braces, as in \"notes://{id}\"",
        );
        return;
    }

    let variables = match uri_template::variables(&text) {
        Ok(variables) => variables,
        Err(message) => return errors.add(uri, message),
    };
    for variable in variables {
        if !has_param_named(&resource.params, variable) {
            errors.add(
                uri,
                format!("no parameter takes `{{{variable}}}`; add one called `{variable}`"),
            );
        }
    }
}

fn has_param_named(params: &[Param], name: &str) -> bool {
    params
        .iter()
        .filter_map(|param| param.name.as_ref())
        .any(|candidate| candidate.value() == name)
}

fn check_name_is_unique(param: &Param, earlier: &[Param], errors: &mut Errors) {
    let Some(name) = &param.name else { return };
    let is_wildcard = name.value().is_empty();
    if !is_wildcard && has_param_named(earlier, &name.value()) {
        errors.add(
            name,
            "another parameter has this name; change one with `#[param(rename = \"…\")]`",
        );
    }
}

fn check_param(param: &Param, errors: &mut Errors) {
    if param.name.is_none() {
        errors.add(
            &param.input.pat,
            "this parameter has no name for the schema; \
             use a plain name, or add `#[param(rename = \"…\")]`",
        );
    }
    if let Some(token) = find_impl_keyword(param.input.ty.to_token_stream()) {
        errors.add(
            token,
            "a parameter needs a concrete type for its schema; name the type",
        );
    }
    if let Type::Reference(reference) = &*param.input.ty
        && reference.mutability.is_some()
    {
        errors.add(
            &param.input.ty,
            "a parameter cannot be `&mut`; take it by value, or share a `Mutex` as `State<T>`",
        );
    }
}

fn check_bounds(param: &Param, errors: &mut Errors) {
    for (min_name, max_name) in [("min", "max"), ("min_len", "max_len")] {
        if let Some(min) = find_bound(param, min_name)
            && let Some(max) = find_bound(param, max_name)
            && let Some(min_number) = as_number(min)
            && let Some(max_number) = as_number(max)
            && min_number > max_number
        {
            errors.add(
                max,
                format!("`{max_name}` is below `{min_name}`, so no value fits; swap them"),
            );
        }
    }
    for bound in &param.bounds {
        if matches!(bound.value, Expr::Lit(_)) && as_number(&bound.value).is_none() {
            let name = bound.name;
            let message = format!("`{name}` takes a number, as in `{name} = 1`");
            errors.add(&bound.value, message);
        }
    }
}

fn find_bound<'a>(param: &'a Param, name: &str) -> Option<&'a Expr> {
    let bound = param.bounds.iter().find(|bound| bound.name == name)?;
    Some(&bound.value)
}

/// Returns the value of a numeric literal, which may be negated.
fn as_number(expr: &Expr) -> Option<f64> {
    match expr {
        Expr::Unary(negated) if matches!(negated.op, UnOp::Neg(_)) => {
            as_number(&negated.expr).map(|value| -value)
        }
        Expr::Lit(literal) => match &literal.lit {
            Lit::Int(value) => value.base10_parse().ok(),
            Lit::Float(value) => value.base10_parse().ok(),
            _ => None,
        },
        _ => None,
    }
}

/// Finds the `impl` of an `impl Trait` at any depth of a type.
fn find_impl_keyword(tokens: TokenStream) -> Option<TokenTree> {
    tokens.into_iter().find_map(|token| match &token {
        TokenTree::Ident(word) if word == "impl" => Some(token),
        TokenTree::Group(group) => find_impl_keyword(group.stream()),
        _ => None,
    })
}
