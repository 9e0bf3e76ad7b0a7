//! `#[skill]`, on a constant that holds the instructions or stands for a SKILL.md.

mod expand;
mod file;
mod parse;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;

use crate::errors::{Errors, misplaced};

pub(crate) fn run(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(constant) = syn::parse2::<parse::Constant>(item.clone()) else {
        return misplaced(
            &item,
            "`#[skill]` goes on a constant, as in `const NAME: &str = \"instructions\";`",
        );
    };
    let mut errors = Errors::default();
    let skill = parse::skill(arguments, constant, &mut errors);
    let file = validate::skill(&skill, &mut errors);
    let items = expand::items(&skill.constant, file.as_ref());
    let registration = errors.or_expand(|| expand::registration(&skill, file.as_ref()));
    quote!(#items #registration)
}
