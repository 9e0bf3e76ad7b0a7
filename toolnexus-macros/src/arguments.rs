//! The arguments of a macro: `flag`, `name = value` and `list(a, b)`.

use proc_macro2::{Ident, TokenStream};
use syn::ext::IdentExt as _;
use syn::parse::{Parse, ParseStream, Parser as _};
use syn::punctuated::Punctuated;
use syn::{Expr, ExprLit, Lit, LitStr, Token};

use crate::errors::Errors;

pub(crate) struct Argument {
    pub(crate) key: Ident,
    pub(crate) form: Form,
}

pub(crate) enum Form {
    Flag,
    Value(Box<Expr>),
    List(TokenStream),
}

impl Parse for Argument {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let key = input.call(Ident::parse_any).map_err(|error| {
            syn::Error::new(
                error.span(),
                "each argument has a name, as in `name = \"…\"`",
            )
        })?;
        let form = if input.parse::<Option<Token![=]>>()?.is_some() {
            Form::Value(input.parse()?)
        } else if input.peek(syn::token::Paren) {
            let content;
            syn::parenthesized!(content in input);
            Form::List(content.parse()?)
        } else {
            Form::Flag
        };
        Ok(Self { key, form })
    }
}

/// Each getter takes its argument out, and reports one that has the wrong form.
pub(crate) struct Arguments<'e> {
    given: Vec<Argument>,
    known: Vec<&'static str>,
    pub(crate) errors: &'e mut Errors,
}

impl<'e> Arguments<'e> {
    pub(crate) fn new(tokens: TokenStream, errors: &'e mut Errors) -> Self {
        let given = errors.keep(Punctuated::<Argument, Token![,]>::parse_terminated.parse2(tokens));
        Self {
            given: given.into_iter().flatten().collect(),
            known: Vec::new(),
            errors,
        }
    }

    pub(crate) fn all(&mut self, name: &'static str) -> Vec<Argument> {
        self.known.push(name);
        self.given
            .extract_if(.., |argument| argument.key == name)
            .collect()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.given.iter().any(|argument| argument.key == name)
    }

    pub(crate) fn take(&mut self, name: &'static str) -> Option<Argument> {
        let mut given = self.all(name).into_iter();
        let first = given.next();
        given.for_each(|again| {
            self.errors
                .add(again.key, format!("`{name}` is given twice; remove one"))
        });
        first
    }

    pub(crate) fn value_of(&mut self, argument: Argument, example: &str) -> Option<Expr> {
        let Form::Value(value) = argument.form else {
            self.errors.add(
                &argument.key,
                format!("write `{} = {example}`", argument.key),
            );
            return None;
        };
        Some(*value)
    }

    pub(crate) fn value(&mut self, name: &'static str, example: &str) -> Option<Expr> {
        self.take(name)
            .and_then(|argument| self.value_of(argument, example))
    }

    pub(crate) fn string(&mut self, name: &'static str, example: &str) -> Option<LitStr> {
        let value = self.value(name, &format!("\"{example}\""))?;
        let text = as_string(&value);
        if text.is_none() {
            self.errors.add(
                value,
                format!("`{name}` takes a string, as in `{name} = \"{example}\"`"),
            );
        }
        text
    }

    /// `name`, or `name = true` or `false`, with its key.
    pub(crate) fn flag(&mut self, name: &'static str) -> Option<(Ident, bool)> {
        let Argument { key, form } = self.take(name)?;
        let value = if let Form::Value(value) = &form {
            Some(&**value)
        } else {
            None
        };
        match (&form, value) {
            (Form::Flag, _) => return Some((key, true)),
            (
                _,
                Some(Expr::Lit(ExprLit {
                    lit: Lit::Bool(flag),
                    ..
                })),
            ) => return Some((key, flag.value)),
            _ => self
                .errors
                .add(key, format!("write `{name}` alone, or `{name} = false`")),
        }
        None
    }

    pub(crate) fn tokens(
        &mut self,
        name: &'static str,
        example: &str,
    ) -> Option<(Ident, TokenStream)> {
        let Argument { key, form } = self.take(name)?;
        let Form::List(tokens) = form else {
            self.errors.add(key, format!("write `{name}({example})`"));
            return None;
        };
        Some((key, tokens))
    }

    pub(crate) fn list(&mut self, name: &'static str, example: &str) -> Vec<Expr> {
        let items = self
            .tokens(name, example)
            .map(|(_, tokens)| Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens));
        items
            .and_then(|items| self.errors.keep(items))
            .into_iter()
            .flatten()
            .collect()
    }

    pub(crate) fn strings(&mut self, name: &'static str, example: &str) -> Vec<LitStr> {
        let items = self.list(name, &format!("\"{example}\""));
        for item in items.iter().filter(|item| as_string(item).is_none()) {
            self.errors.add(
                item,
                format!("`{name}` takes strings, as in `{name}(\"{example}\")`"),
            );
        }
        items.iter().filter_map(as_string).collect()
    }

    /// Reports each argument that no getter took.
    pub(crate) fn finish(self) {
        for Argument { key, .. } in self.given {
            let word = key.to_string();
            let is_near = |name: &&&str| {
                strsim::normalized_damerau_levenshtein(name, &word.to_lowercase()) >= 0.6
                    || word.starts_with(**name)
            };
            let cure = match self.known.iter().find(is_near) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("use `{}`", self.known.join("`, `")),
            };
            self.errors
                .add(key, format!("unknown argument `{word}`; {cure}"));
        }
    }
}

pub(crate) fn as_string(expr: &Expr) -> Option<LitStr> {
    match expr {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text.clone()),
        // What a `macro_rules!` passes on.
        Expr::Group(group) => as_string(&group.expr),
        _ => None,
    }
}
