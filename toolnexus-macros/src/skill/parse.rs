//! Reads a skill's constant and its arguments.

use proc_macro2::{Ident, TokenStream};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Expr, LitStr, Token, Type, Visibility};

use crate::arguments::Arguments;
use crate::errors::Errors;

/// A constant whose value may be left out.
pub(super) struct Constant {
    pub(super) attributes: Vec<Attribute>,
    pub(super) visibility: Visibility,
    pub(super) ident: Ident,
    pub(super) written_type: Type,
    pub(super) value: Option<Expr>,
}

impl Parse for Constant {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility = input.parse()?;
        input.parse::<Token![const]>()?;
        let ident = input.parse()?;
        input.parse::<Token![:]>()?;
        let written_type = input.parse()?;
        let value = match input.parse::<Option<Token![=]>>()? {
            Some(_) => Some(input.parse()?),
            None => None,
        };
        input.parse::<Token![;]>()?;
        Ok(Self {
            attributes,
            visibility,
            ident,
            written_type,
            value,
        })
    }
}

pub(super) struct Skill {
    pub(super) constant: Constant,
    pub(super) name: Option<LitStr>,
    pub(super) description: Option<LitStr>,
    pub(super) tags: Vec<LitStr>,
    pub(super) examples: Vec<LitStr>,
    pub(super) path: Option<LitStr>,
    pub(super) resources: Vec<LitStr>,
}

pub(super) fn skill(tokens: TokenStream, constant: Constant, errors: &mut Errors) -> Skill {
    let mut arguments = Arguments::new(tokens, errors);
    let skill = Skill {
        constant,
        name: arguments.string("name", "refund"),
        description: arguments.string("description", "Handles a refund."),
        tags: arguments.strings("tags", "billing"),
        examples: arguments.strings("examples", "I want my money back"),
        path: arguments.string("path", "skills/refund/SKILL.md"),
        resources: arguments.strings("resources", "policy.md"),
    };
    arguments.finish();
    skill
}
