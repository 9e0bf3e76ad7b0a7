//! Checks that `docs/reference/macros.md` lists exactly the arguments that each macro takes.
//!
//! A macro answers an unknown argument with the list of those that it knows. That list comes from
//! the parser itself, so a new argument fails here until the page has it.

use std::collections::BTreeSet;

use proc_macro2::TokenStream;
use quote::quote;

use crate::tool::Kind;
use crate::{agent, serve, skill, tool};

/// Returns the names that the compile error in `expansion` advises.
fn advised(expansion: TokenStream) -> BTreeSet<String> {
    let text = expansion.to_string();
    let (_, advice) = text.split_once("; use ").expect(&text);
    let (advice, _) = advice.split_once('"').expect(&text);
    code_spans(advice).map(str::to_owned).collect()
}

fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

fn page() -> String {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/macros.md");
    std::fs::read_to_string(path).expect(path)
}

/// Returns the rows of the first table of arguments below `heading`.
fn rows(heading: &str) -> Vec<String> {
    page()
        .lines()
        .skip_while(|line| !line.ends_with(&format!("## `{heading}`")))
        .skip_while(|line| !line.starts_with("| Argument |"))
        .skip(2)
        .take_while(|line| line.starts_with('|'))
        .map(str::to_owned)
        .collect()
}

/// Returns the names in the first column of that table.
fn documented(heading: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for row in rows(heading) {
        let (first_cell, _) = row.split_once(" | ").expect(&row);
        for span in code_spans(first_cell) {
            names.extend(span.split([' ', '(']).next().map(str::to_owned));
        }
    }
    names
}

fn on_function(kind: Kind, arguments: TokenStream) -> TokenStream {
    tool::run(kind, arguments, quote! { fn f() {} })
}

fn on_struct(arguments: TokenStream) -> TokenStream {
    agent::run(arguments, quote! { struct S; })
}

#[test]
fn the_page_lists_exactly_the_arguments_of_each_macro() {
    let with_param = quote! { fn f(#[param(zzz)] a: u8) {} };
    let constant = quote! { const S: &str = ""; };
    let expansions = [
        ("#[tool]", on_function(Kind::Tool, quote!(zzz))),
        ("icon(…)", on_function(Kind::Tool, quote!(icon(zzz)))),
        ("ui(…)", on_function(Kind::Tool, quote!(ui(zzz)))),
        ("#[param]", tool::run(Kind::Tool, quote!(), with_param)),
        ("#[resource]", on_function(Kind::Resource, quote!(zzz))),
        ("#[prompt]", on_function(Kind::Prompt, quote!(zzz))),
        ("#[skill]", skill::run(quote!(zzz), constant)),
        ("#[agent]", on_struct(quote!(zzz))),
        ("serve!()", serve::run(quote!(zzz))),
    ];

    for (heading, expansion) in expansions {
        assert_eq!(documented(heading), advised(expansion), "{heading}");
    }
}

#[test]
fn the_row_of_a_nested_list_names_each_of_its_words() {
    let permissions = on_function(Kind::Tool, quote!(ui(permissions(zzz))));
    let provider = on_struct(quote!(provider(zzz)));

    for (heading, start, expansion) in [
        ("ui(…)", "| `permissions(", permissions),
        ("#[agent]", "| `provider(", provider),
    ] {
        let rows = rows(heading);
        let row = rows.iter().find(|row| row.starts_with(start)).expect(start);
        for word in advised(expansion) {
            assert!(row.contains(&word), "no `{word}` in: {row}");
        }
    }
}

#[test]
fn the_page_has_a_section_for_each_macro() {
    let page = page();

    for function in include_str!("lib.rs").split("\npub fn ").skip(1) {
        let (name, _) = function.split_once('(').unwrap();
        let headings = [format!("\n## `#[{name}]`\n"), format!("\n## `{name}!()`\n")];
        assert!(headings.iter().any(|it| page.contains(it)), "{name}");
    }
}
