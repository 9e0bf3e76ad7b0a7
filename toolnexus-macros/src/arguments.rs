//! The arguments of a macro: `flag`, `name = value` and `list(a, b)`.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens as _;
use syn::ext::IdentExt as _;
use syn::parse::{Parse, ParseStream, Parser as _};
use syn::punctuated::Punctuated;
use syn::{Expr, Lit, LitStr, Token, Type};

use crate::errors::Errors;

pub(crate) struct Argument {
    pub(crate) key: Ident,
    pub(crate) form: Form,
}

/// What follows the key of an argument.
pub(crate) enum Form {
    /// Nothing, as in `read_only`.
    Flag,
    /// A value, as in `name = "add"`.
    Value(Box<Expr>),
    /// Tokens in parentheses, as in `tags("a", "b")`.
    List(TokenStream),
}

/// An argument that is written as `name`, `name = true` or `name = false`.
pub(crate) struct Flag {
    pub(crate) key: Ident,
    pub(crate) value: bool,
}

impl Parse for Argument {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let key = input.call(Ident::parse_any).map_err(|error| {
            let message = "each argument has a name, as in `name = \"…\"`";
            syn::Error::new(error.span(), message)
        })?;
        let form = if input.parse::<Option<Token![=]>>()?.is_some() {
            Form::Value(Box::new(value(input)?))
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

/// Parses an expression, or a type such as `Vec<Line>` that is none.
fn value(input: ParseStream<'_>) -> syn::Result<Expr> {
    let as_type = input.fork();
    let is_only_type = input.fork().parse::<Expr>().is_err()
        && as_type.parse::<Type>().is_ok()
        && (as_type.is_empty() || as_type.peek(Token![,]));
    if is_only_type {
        return Ok(Expr::Verbatim(input.parse::<Type>()?.into_token_stream()));
    }
    input.parse()
}

/// The arguments that have not been read yet.
///
/// Each getter removes its argument. If the argument has the wrong form, the getter reports an
/// error that shows its `example`, and acts as if the argument were absent.
pub(crate) struct Arguments<'e> {
    given: Vec<Argument>,
    /// The names that getters have asked for, which are suggested for an unknown argument.
    known: Vec<&'static str>,
    pub(crate) errors: &'e mut Errors,
}

impl<'e> Arguments<'e> {
    pub(crate) fn new(tokens: TokenStream, errors: &'e mut Errors) -> Self {
        let given = errors.ok_or_report(comma_separated(tokens));
        Self {
            given: given.unwrap_or_default(),
            known: Vec::new(),
            errors,
        }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.given.iter().any(|argument| argument.key == name)
    }

    /// Takes an argument that may be repeated, in any form.
    pub(crate) fn take_all(&mut self, name: &'static str) -> Vec<Argument> {
        self.known.push(name);
        self.given
            .extract_if(.., |argument| argument.key == name)
            .collect()
    }

    /// Takes an argument in any form, and reports each repetition of it.
    pub(crate) fn take(&mut self, name: &'static str) -> Option<Argument> {
        let mut given = self.take_all(name).into_iter();
        let first = given.next();
        for repeated in given {
            let message = format!("`{name}` is given twice; remove one");
            self.errors.add(repeated.key, message);
        }
        first
    }

    /// Returns the value of an argument that has already been taken.
    pub(crate) fn value_of(&mut self, argument: Argument, example: &str) -> Option<Expr> {
        let Form::Value(value) = argument.form else {
            let message = format!("write `{} = {example}`", argument.key);
            self.errors.add(&argument.key, message);
            return None;
        };
        Some(*value)
    }

    /// Takes `name = expression`.
    pub(crate) fn value(&mut self, name: &'static str, example: &str) -> Option<Expr> {
        let argument = self.take(name)?;
        self.value_of(argument, example)
    }

    /// Takes each `name = expression`, for an argument that may be repeated.
    pub(crate) fn values(&mut self, name: &'static str, example: &str) -> Vec<Expr> {
        self.take_all(name)
            .into_iter()
            .filter_map(|argument| self.value_of(argument, example))
            .collect()
    }

    /// Takes `name = "text"`.
    pub(crate) fn string(&mut self, name: &'static str, example: &str) -> Option<LitStr> {
        let value = self.value(name, &format!("\"{example}\""))?;
        let text = as_string(&value);
        if text.is_none() {
            let message = format!("`{name}` takes a string, as in `{name} = \"{example}\"`");
            self.errors.add(value, message);
        }
        text
    }

    /// Takes `name = "word"`, and returns the variant that `choices` pairs with that word.
    pub(crate) fn choice(&mut self, name: &'static str, choices: &[(&str, &str)]) -> Option<Ident> {
        let given = self.string(name, choices[0].0)?;
        let Some((_, variant)) = choices.iter().find(|(word, _)| given.value() == *word) else {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            let message = format!("`{name}` is one of \"{}\"", words.join("\", \""));
            self.errors.add(given, message);
            return None;
        };
        Some(Ident::new(variant, given.span()))
    }

    /// Takes `name`, `name = true` or `name = false`.
    pub(crate) fn flag(&mut self, name: &'static str) -> Option<Flag> {
        let Argument { key, form } = self.take(name)?;
        let value = match &form {
            Form::Flag => Some(true),
            Form::Value(value) => as_bool(value),
            Form::List(_) => None,
        };
        let Some(value) = value else {
            let message = format!("write `{name}` alone, or `{name} = false`");
            self.errors.add(key, message);
            return None;
        };
        Some(Flag { key, value })
    }

    /// Takes a flag, and returns true if it is given and is not `false`.
    pub(crate) fn is_enabled(&mut self, name: &'static str) -> bool {
        self.flag(name).is_some_and(|flag| flag.value)
    }

    /// Takes `name(…)`, and returns its key and the tokens in its parentheses.
    pub(crate) fn parenthesized(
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

    /// Takes `name(expression, …)`.
    pub(crate) fn list(&mut self, name: &'static str, example: &str) -> Vec<Expr> {
        let Some((_, tokens)) = self.parenthesized(name, example) else {
            return Vec::new();
        };
        let items = self.errors.ok_or_report(comma_separated(tokens));
        items.unwrap_or_default()
    }

    /// Takes `name("text", …)`.
    pub(crate) fn strings(&mut self, name: &'static str, example: &str) -> Vec<LitStr> {
        let mut strings = Vec::new();
        for item in self.list(name, &format!("\"{example}\"")) {
            if let Some(text) = as_string(&item) {
                strings.push(text);
            } else {
                let message = format!("`{name}` takes strings, as in `{name}(\"{example}\")`");
                self.errors.add(item, message);
            }
        }
        strings
    }

    /// Reports each argument that no getter took.
    pub(crate) fn finish(self) {
        for Argument { key, .. } in self.given {
            let word = key.to_string();
            let advice = match self.known.iter().find(|name| resembles(&word, name)) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("use `{}`", self.known.join("`, `")),
            };
            let message = format!("unknown argument `{word}`; {advice}");
            self.errors.add(key, message);
        }
    }
}

/// Returns true if `word` is likely a misspelling of `name`, or a longer form of it.
fn resembles(word: &str, name: &str) -> bool {
    let similarity = strsim::normalized_damerau_levenshtein(name, &word.to_lowercase());
    similarity >= 0.6 || word.starts_with(name)
}

fn comma_separated<T: Parse>(tokens: TokenStream) -> syn::Result<Vec<T>> {
    let items = Punctuated::<T, Token![,]>::parse_terminated.parse2(tokens)?;
    Ok(items.into_iter().collect())
}

fn as_bool(expr: &Expr) -> Option<bool> {
    if let Expr::Lit(literal) = expr
        && let Lit::Bool(flag) = &literal.lit
    {
        return Some(flag.value);
    }
    None
}

pub(crate) fn as_string(expr: &Expr) -> Option<LitStr> {
    match expr {
        Expr::Lit(literal) => match &literal.lit {
            Lit::Str(text) => Some(text.clone()),
            _ => None,
        },
        // A `macro_rules!` wraps each expression that it passes on in an invisible group.
        Expr::Group(group) => as_string(&group.expr),
        _ => None,
    }
}
