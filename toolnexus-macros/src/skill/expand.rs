//! The code that embeds and registers a skill.

use heck::ToKebabCase as _;
use proc_macro2::TokenStream;
use quote::quote;
use syn::LitStr;

use super::file::SkillFile;
use super::parse::{Constant, Skill};
use crate::generated::{Registration, description, option};

/// Returns the constant, and an empty type of the same name. A constant has no `TypeId`, so the
/// type is what identifies the skill in `#[agent(skills(NAME))]`.
pub(super) fn items(constant: &Constant, file: Option<&SkillFile>) -> TokenStream {
    let Constant {
        attributes,
        visibility,
        ident,
        written_type,
        value,
    } = constant;
    let value = if let Some(value) = value {
        quote!(#value)
    } else if let Some(file) = file {
        let path = file.path.to_string_lossy();
        quote!(::core::include_str!(#path))
    } else {
        // An error has been reported. The placeholder keeps each use of the constant from adding
        // another.
        quote!("")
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

pub(super) fn registration(skill: &Skill, file: Option<&SkillFile>) -> TokenStream {
    let ident = &skill.constant.ident;
    let name = if let Some(name) = &skill.name {
        name.value()
    } else if let Some(file) = file {
        file.name.clone()
    } else {
        ident.to_string().to_kebab_case()
    };
    let base = match file {
        Some(file) => embedded_skill(skill, file),
        None => {
            let description = description(skill.description.as_ref(), &skill.constant.attributes);
            quote!(::toolnexus::Skill::new(#name, #description, #ident))
        }
    };

    let tags = &skill.tags;
    let examples = &skill.examples;
    let make_function = quote! {
        fn __toolnexus_make() -> ::core::result::Result<::toolnexus::Skill, ::std::string::String> {
            ::core::result::Result::Ok(
                #base.with_tags::<&str>([#(#tags),*]).with_examples::<&str>([#(#examples),*])
            )
        }
    };
    let registration = Registration {
        ident,
        name,
        id: quote!(::toolnexus::__private::skill_id::<#ident>()),
        make_variant: "Skill",
        make_function,
    };
    registration.expand()
}

/// Returns an expression for a skill whose SKILL.md and resources are embedded in the program.
fn embedded_skill(skill: &Skill, file: &SkillFile) -> TokenStream {
    let ident = &skill.constant.ident;
    let folder_name = &file.folder_name;
    let explicit_name = option(skill.name.as_ref().map(LitStr::value));
    let mut embedded = quote!(::toolnexus::Skill::embedded(#ident, #folder_name, #explicit_name)?);
    for resource in &skill.resources {
        let written = resource.value();
        let name = written.trim_start_matches("./");
        let path = file.path.with_file_name(name);
        let path = path.to_string_lossy();
        embedded.extend(quote!(.with_file(#name, ::core::include_bytes!(#path).as_slice())));
    }
    embedded
}
