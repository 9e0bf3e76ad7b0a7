//! Reads a tool's attributes, and removes those that the compiler would refuse.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens as _, quote};
use syn::ext::IdentExt as _;
use syn::{Attribute, Expr, FnArg, LitStr, Meta, Pat, PatType, Signature, Type};

use super::{Kind, icons, meta, ui};
use crate::arguments::{Arguments, Flag, Form};
use crate::errors::Errors;
use crate::generated::{description, is_doc};

/// The argument for each hint, and its variant of `toolnexus::Hint`.
const HINTS: [(&str, &str); 4] = [
    ("read_only", "ReadOnly"),
    ("destructive", "Destructive"),
    ("idempotent", "Idempotent"),
    ("open_world", "OpenWorld"),
];

pub(super) struct Tool {
    pub(super) kind: Kind,
    pub(super) uri: Option<LitStr>,
    pub(super) mime_type: Option<LitStr>,
    pub(super) signature: Signature,
    /// The type of the `impl`, for a method.
    pub(super) self_type: Option<Type>,
    /// The `#[cfg]` attributes. Those of a method have not been applied when the macro on its
    /// `impl` runs, so the generated code has to repeat them.
    pub(super) cfgs: Vec<Attribute>,
    pub(super) name: LitStr,
    pub(super) title: Option<LitStr>,
    pub(super) description: TokenStream,
    pub(super) hints: Vec<Hint>,
    pub(super) timeout_ms: Option<u64>,
    pub(super) long_running: bool,
    pub(super) is_internal: bool,
    /// The argument `durable`, if it is given and true.
    pub(super) durable: Option<Ident>,
    /// The calls of `ToolSpec`'s methods for the arguments `icon`, `meta` and `ui`.
    pub(super) presentation: TokenStream,
    pub(super) params: Vec<Param>,
}

pub(super) struct Hint {
    /// The variant of `toolnexus::Hint`.
    pub(super) variant: &'static str,
    pub(super) flag: Flag,
}

pub(super) struct Param {
    pub(super) input: PatType,
    /// The name in the schema, if the pattern or `rename` gives one. It is empty for `_`.
    pub(super) name: Option<LitStr>,
    pub(super) description: TokenStream,
    pub(super) default: Option<ParamDefault>,
    pub(super) bounds: Vec<Bound>,
    /// The function that suggests values for this parameter.
    pub(super) complete: Option<Expr>,
}

pub(super) enum ParamDefault {
    /// `#[param(default)]`, which uses the type's `Default`.
    OfType,
    /// `#[param(default = 10)]`.
    Value(Box<Expr>),
}

/// A limit on a parameter, such as `min = 1`.
pub(super) struct Bound {
    pub(super) name: &'static str,
    pub(super) value: Expr,
}

/// Removes `#[tool]`, `#[resource]` or `#[prompt]` from the attributes of a method, and returns its
/// kind and its arguments.
pub(super) fn take_attribute(
    attributes: &mut Vec<Attribute>,
    errors: &mut Errors,
) -> Option<(Kind, TokenStream)> {
    let mut taken = attributes.extract_if(.., |attribute| kind_of(attribute).is_some());
    let first = taken.next()?;
    for extra in taken {
        errors.add(
            extra,
            "a method is one tool, resource or prompt; remove this attribute",
        );
    }
    Some((kind_of(&first)?, arguments_of(first)))
}

fn kind_of(attribute: &Attribute) -> Option<Kind> {
    let name = &attribute.path().segments.last()?.ident;
    Kind::ALL.into_iter().find(|kind| name == kind.attribute())
}

fn arguments_of(attribute: Attribute) -> TokenStream {
    match attribute.meta {
        Meta::List(list) => list.tokens,
        Meta::NameValue(pair) => pair.value.into_token_stream(),
        Meta::Path(_) => TokenStream::new(),
    }
}

pub(super) fn tool(
    kind: Kind,
    tokens: TokenStream,
    attributes: &[Attribute],
    signature: &mut Signature,
    self_type: Option<&Type>,
    errors: &mut Errors,
) -> Tool {
    // An error for an unknown argument lists the known ones in the order in which they are read.
    let mut arguments = Arguments::new(tokens, errors);
    let name = arguments.string("name", "add");
    let title = arguments.string("title", "Add numbers");
    let explicit_description = arguments.string("description", "Add two integers.");
    let mut uri = None;
    let mut mime_type = None;
    let mut hints = Vec::new();
    match kind {
        Kind::Tool => hints = take_hints(&mut arguments),
        Kind::Resource => {
            uri = arguments.string("uri", "notes://{id}");
            mime_type = arguments.string("mime_type", "text/markdown");
        }
        Kind::Prompt => {}
    }
    let timeout_ms = take_timeout(&mut arguments);
    let long_running = kind == Kind::Tool && arguments.is_enabled("long_running");
    let durable = take_durable(kind, &mut arguments);
    let is_internal = kind == Kind::Tool && arguments.is_enabled("internal");
    let mut presentation = icons::take(&mut arguments);
    presentation.extend(meta::take(&mut arguments));
    if kind == Kind::Tool {
        presentation.extend(ui::take(&mut arguments));
    }
    arguments.finish();

    let mut params = Vec::new();
    for input in &mut signature.inputs {
        if let FnArg::Typed(input) = input {
            params.push(param(input, errors));
        }
    }
    let cfgs = attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("cfg"))
        .cloned()
        .collect();

    Tool {
        kind,
        uri,
        mime_type,
        signature: signature.clone(),
        self_type: self_type.cloned(),
        cfgs,
        name: name.unwrap_or_else(|| name_of(&signature.ident)),
        title,
        description: description(explicit_description.as_ref(), attributes),
        hints,
        timeout_ms,
        long_running,
        is_internal,
        durable,
        presentation,
        params,
    }
}

fn take_hints(arguments: &mut Arguments<'_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for (name, variant) in HINTS {
        if let Some(flag) = arguments.flag(name) {
            hints.push(Hint { variant, flag });
        }
    }
    hints
}

fn take_timeout(arguments: &mut Arguments<'_>) -> Option<u64> {
    let text = arguments.string("timeout", "30s")?;
    let timeout_ms = milliseconds(&text.value());
    if timeout_ms.is_none() {
        arguments.errors.add(
            text,
            "a timeout is a number above zero with its unit, \
             as in \"500ms\", \"30s\", \"5m\" or \"1h\"",
        );
    }
    timeout_ms
}

/// Parses a duration such as `1.5s`. Returns `None` if it is malformed or not above zero.
fn milliseconds(duration: &str) -> Option<u64> {
    let unit_start = duration.find(char::is_alphabetic)?;
    let (count, unit) = duration.split_at(unit_start);
    let count: f64 = count.trim().parse().ok()?;
    let unit_ms = match unit {
        "ms" => 1.0,
        "s" => 1000.0,
        "m" => 60_000.0,
        "h" => 3_600_000.0,
        _ => return None,
    };
    let total_ms = (count * unit_ms).round() as u64;
    (total_ms > 0).then_some(total_ms)
}

fn take_durable(kind: Kind, arguments: &mut Arguments<'_>) -> Option<Ident> {
    // A resource or a prompt reads `durable` only if it is given. That keeps it out of their list
    // of known arguments, and still lets validation explain why they cannot have it.
    if kind != Kind::Tool && !arguments.has("durable") {
        return None;
    }
    let flag = arguments.flag("durable")?;
    flag.value.then_some(flag.key)
}

/// Reads a parameter, and removes its doc comments and its `#[param]` attributes.
fn param(input: &mut PatType, errors: &mut Errors) -> Param {
    let docs: Vec<_> = input
        .attrs
        .extract_if(.., |attribute| is_doc(attribute))
        .collect();
    let lists = input
        .attrs
        .extract_if(.., |attribute| attribute.path().is_ident("param"))
        .map(arguments_of)
        .filter(|list| !list.is_empty());

    let mut arguments = Arguments::new(quote!(#(#lists),*), errors);
    let default = take_default(&mut arguments);
    let rename = arguments.string("rename", "userId");
    let mut bounds = Vec::new();
    for name in ["min", "max", "min_len", "max_len"] {
        if let Some(value) = arguments.value(name, "1") {
            bounds.push(Bound { name, value });
        }
    }
    let complete = arguments.value("complete", "suggest");
    arguments.finish();

    Param {
        input: input.clone(),
        name: rename.or_else(|| name_in(&input.pat)),
        description: description(None, &docs),
        default,
        bounds,
        complete,
    }
}

fn take_default(arguments: &mut Arguments<'_>) -> Option<ParamDefault> {
    let argument = arguments.take("default")?;
    if matches!(argument.form, Form::Flag) {
        return Some(ParamDefault::OfType);
    }
    let value = arguments.value_of(argument, "10")?;
    Some(ParamDefault::Value(Box::new(value)))
}

fn name_of(ident: &Ident) -> LitStr {
    LitStr::new(&ident.unraw().to_string(), ident.span())
}

fn name_in(pattern: &Pat) -> Option<LitStr> {
    match pattern {
        Pat::Ident(binding) => Some(name_of(&binding.ident)),
        Pat::Wild(wild) => Some(LitStr::new("", wild.underscore_token.span)),
        // A wrapper such as `State(db): State<Db>` has the name inside it.
        Pat::TupleStruct(wrapper) if wrapper.elems.len() == 1 => name_in(&wrapper.elems[0]),
        _ => None,
    }
}
