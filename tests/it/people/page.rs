//! The names that the page on the gateway gives for Rust.

use crate::manual::reference::page::{Page, code_in};

#[test]
fn each_builder_that_the_page_names_is_in_the_public_api() {
    let listing = include_str!("../../api/public.txt");
    let has = |owner: &str, item: &str| {
        let mut lines = listing.lines().filter_map(|line| line.split_once(": "));
        lines.any(|(path, line)| path.ends_with(owner) && line.contains(item))
    };

    for row in Page::reference("gateway").rows(&["Config", "Builder"]) {
        // A method without a type belongs to the type that was named last.
        let mut owner = "";
        for name in code_in(row.cell(1)) {
            let (of_type, method) = name.split_once("::").unwrap_or((owner, name));
            if method.starts_with(char::is_uppercase) {
                assert!(has(name, ""), "{name}");
            } else {
                owner = of_type;
                let signatures = [format!("fn {method}("), format!("fn {method}<")];
                assert!(signatures.iter().any(|it| has(owner, it)), "{name}");
            }
        }
    }
}
