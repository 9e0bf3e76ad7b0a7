//! The code that embeds and registers a skill.

use heck::ToKebabCase as _;
use proc_macro2::TokenStream;
use quote::quote;

use super::parse::{Constant, Skill};
use super::validate::File;
use crate::generated::{description, register};

/// The constant, and a type of the same name. A constant has no identity that `skills(NAME)` could
/// name.
pub(super) fn items(constant: &Constant, file: Option<&File>) -> TokenStream {
    let Constant {
        attributes,
        visibility,
        ident,
        written_type,
        value,
    } = constant;
    let value = match (value, file.map(|file| file.path.to_string_lossy())) {
        (Some(value), _) => quote!(#value),
        (None, Some(path)) => quote!(::core::include_str!(#path)),
        (None, None) => quote!(""),
    };
    quote! {
        #(#attributes)*
        #visibility const #ident: #written_type = #value;

        #[doc(hidden)]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[derive(::core::fmt::Debug)]
        #visibility enum #ident {}

        impl ::toolnexus::__private::AnnotatedSkill for #ident {}
    }
}

pub(super) fn registration(skill: &Skill, file: Option<&File>) -> TokenStream {
    let Skill {
        constant: Constant {
            ident, attributes, ..
        },
        tags,
        examples,
        ..
    } = skill;
    let stated = skill.name.as_ref().map(syn::LitStr::value);
    let name = stated
        .clone()
        .or(file.map(|file| file.name.clone()))
        .unwrap_or_else(|| ident.to_string().to_kebab_case());
    let base = match file {
        Some(File {
            path, folder_name, ..
        }) => {
            let (stated, names) = (
                stated.iter(),
                skill
                    .resources
                    .iter()
                    .map(|name| name.value().trim_start_matches("./").to_owned()),
            );
            let paths = names
                .clone()
                .map(|name| path.with_file_name(name).to_string_lossy().into_owned());
            quote! {
                ::toolnexus::Skill::embedded(#ident, #folder_name, ::core::option::Option::None #(.or(::core::option::Option::Some(#stated)))*)?
                    #(.with_file(#names, ::core::include_bytes!(#paths).as_slice()))*
            }
        }
        None => {
            let description = description(skill.description.as_ref(), attributes);
            quote!(::toolnexus::Skill::new(#name, #description, #ident))
        }
    };
    let definition = quote! {
        fn __toolnexus_make() -> ::core::result::Result<::toolnexus::Skill, ::std::string::String> {
            ::core::result::Result::Ok(#base.with_tags::<&str>([#(#tags),*]).with_examples::<&str>([#(#examples),*]))
        }
    };
    register(
        ident,
        &name,
        &quote!(::toolnexus::__private::skill_id::<#ident>()),
        "Skill",
        &definition,
    )
}
