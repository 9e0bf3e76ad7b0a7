//! Reads a tool's attributes, and takes out those that the compiler would refuse.

use proc_macro2::{Ident, TokenStream};
use syn::ext::IdentExt as _;
use syn::{Attribute, Expr, FnArg, LitStr, Meta, Pat, PatType, Signature, Type};

use super::Kind;
use crate::arguments::{Arguments, Form};
use crate::errors::Errors;
use crate::generated::{description, is_doc};

/// Each hint's argument, and its variant of `Hint`.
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
    pub(super) self_type: Option<Type>,
    /// A method's `cfg`s have not been applied yet.
    pub(super) conditions: Vec<Attribute>,
    pub(super) name: LitStr,
    pub(super) title: Option<LitStr>,
    pub(super) description: TokenStream,
    pub(super) hints: Vec<(Ident, &'static str, bool)>,
    pub(super) timeout_ms: Option<u64>,
    pub(super) long_running: bool,
    /// The argument `durable`, if it is given and true.
    pub(super) durable: Option<Ident>,
    pub(super) params: Vec<Param>,
}

pub(super) struct Param {
    pub(super) input: PatType,
    /// Its name on the wire, if its pattern or `rename` gives one. That of `_` is empty.
    pub(super) name: Option<LitStr>,
    pub(super) description: TokenStream,
    pub(super) default: Option<Form>,
    pub(super) bounds: Vec<(&'static str, Expr)>,
    pub(super) complete: Option<Expr>,
}

/// Takes `#[tool]` or one of its kin off a method, and gives its arguments.
pub(super) fn take_marker(
    attributes: &mut Vec<Attribute>,
    errors: &mut Errors,
) -> Option<(Kind, TokenStream)> {
    let kind_of = |attribute: &Attribute| {
        Kind::ALL.into_iter().find(|kind| {
            attribute
                .path()
                .segments
                .last()
                .is_some_and(|last| last.ident == kind.attribute())
        })
    };
    let mut markers = attributes.extract_if(.., |attribute| kind_of(attribute).is_some());
    let first = markers.next()?;
    markers.for_each(|again| {
        errors.add(
            again,
            "a method is one tool, resource or prompt; remove this attribute",
        )
    });
    Some((kind_of(&first)?, inside(first)))
}

fn inside(attribute: Attribute) -> TokenStream {
    match attribute.meta {
        Meta::List(list) => list.tokens,
        Meta::NameValue(pair) => quote::ToTokens::into_token_stream(pair.value),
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
    let mut arguments = Arguments::new(tokens, errors);
    let name = arguments
        .string("name", "add")
        .unwrap_or_else(|| name_of(&signature.ident));
    let (title, stated) = (
        arguments.string("title", "Add numbers"),
        arguments.string("description", "Add two integers."),
    );
    let [uri, mime_type] =
        [("uri", "notes://{id}"), ("mime_type", "text/markdown")].map(|(name, example)| {
            (kind == Kind::Resource)
                .then(|| arguments.string(name, example))
                .flatten()
        });
    let hints = HINTS
        .into_iter()
        .filter(|_| kind == Kind::Tool)
        .filter_map(|(name, variant)| {
            arguments
                .flag(name)
                .map(|(key, value)| (key, variant, value))
        })
        .collect();
    let timeout_ms = arguments
        .string("timeout", "30s")
        .and_then(|text| arguments.errors.keep(milliseconds(&text)));
    let long_running = kind == Kind::Tool
        && arguments
            .flag("long_running")
            .is_some_and(|(_, value)| value);
    // Only a tool is told of it as a choice, but the others are told why they cannot have it.
    let is_read = kind == Kind::Tool || arguments.has("durable");
    let durable = is_read
        .then(|| arguments.flag("durable"))
        .flatten()
        .and_then(|(key, value)| value.then_some(key));
    arguments.finish();
    let typed = signature.inputs.iter_mut().filter_map(|input| {
        if let FnArg::Typed(typed) = input {
            Some(typed)
        } else {
            None
        }
    });
    Tool {
        kind,
        uri,
        mime_type,
        params: typed.map(|input| param(input, errors)).collect(),
        signature: signature.clone(),
        self_type: self_type.cloned(),
        conditions: attributes
            .iter()
            .filter(|attribute| attribute.path().is_ident("cfg"))
            .cloned()
            .collect(),
        description: description(stated.as_ref(), attributes),
        name,
        title,
        hints,
        timeout_ms,
        long_running,
        durable,
    }
}

fn param(input: &mut PatType, errors: &mut Errors) -> Param {
    let docs: Vec<_> = input
        .attrs
        .extract_if(.., |attribute| is_doc(attribute))
        .collect();
    let lists = input
        .attrs
        .extract_if(.., |attribute| attribute.path().is_ident("param"))
        .map(inside)
        .filter(|list| !list.is_empty());
    let mut arguments = Arguments::new(quote::quote!(#(#lists),*), errors);
    let default = arguments
        .take("default")
        .and_then(|argument| match argument.form {
            Form::Flag => Some(Form::Flag),
            _ => arguments
                .value_of(argument, "10")
                .map(|value| Form::Value(value.into())),
        });
    let name = arguments
        .string("rename", "userId")
        .or_else(|| name_in(&input.pat));
    let bounds = ["min", "max", "min_len", "max_len"]
        .into_iter()
        .filter_map(|bound| Some((bound, arguments.value(bound, "1")?)))
        .collect();
    let complete = arguments.value("complete", "suggest");
    arguments.finish();
    Param {
        complete,
        input: input.clone(),
        name,
        description: description(None, &docs),
        default,
        bounds,
    }
}

fn name_of(ident: &Ident) -> LitStr {
    LitStr::new(&ident.unraw().to_string(), ident.span())
}

fn name_in(pattern: &Pat) -> Option<LitStr> {
    match pattern {
        Pat::Ident(binding) => Some(name_of(&binding.ident)),
        Pat::Wild(wild) => Some(LitStr::new("", wild.underscore_token.span)),
        // As in `State(db): State<Db>`.
        Pat::TupleStruct(wrapper) if wrapper.elems.len() == 1 => name_in(&wrapper.elems[0]),
        _ => None,
    }
}

fn milliseconds(text: &LitStr) -> syn::Result<u64> {
    let value = text.value();
    let (count, unit) = value.split_at(value.find(char::is_alphabetic).unwrap_or(value.len()));
    let scale = [("ms", 1.0), ("s", 1e3), ("m", 6e4), ("h", 3.6e6)]
        .into_iter()
        .find(|(name, _)| *name == unit);
    let time = count
        .trim()
        .parse::<f64>()
        .ok()
        .zip(scale)
        .map(|(count, (_, scale))| (count * scale).round() as u64);
    time.filter(|time| *time > 0).ok_or_else(|| {
        syn::Error::new(
            text.span(),
            "a timeout is a number above zero with its unit, as in \"500ms\", \"30s\", \"5m\" or \"1h\"",
        )
    })
}
