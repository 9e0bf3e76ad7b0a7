//! Compares the reference pages with the program: what it has is on its page, and a page names
//! nothing that it lacks.

mod behaviour;
mod command_line;
mod config;
mod limits;
mod merging;
mod metrics;
pub(crate) mod page;
mod routes;
mod statuses;

use std::collections::BTreeSet;
use std::fmt::Debug;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ring::rand::SystemRandom;
use ring::signature::Ed25519KeyPair;

/// Asserts that a page lists exactly what the program has.
#[track_caller]
pub(crate) fn assert_same<T: Ord + Debug>(on_page: &BTreeSet<T>, in_program: &BTreeSet<T>) {
    assert!(!in_program.is_empty(), "nothing was found in the program");
    let missing: Vec<_> = in_program.difference(on_page).collect();
    let invented: Vec<_> = on_page.difference(in_program).collect();
    assert!(
        missing.is_empty() && invented.is_empty(),
        "the page lacks {missing:?}, and the program lacks {invented:?}"
    );
}

pub(crate) fn private_key_in_pem() -> String {
    let key = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap();
    let base64 = STANDARD.encode(key.as_ref());
    format!("-----BEGIN PRIVATE KEY-----\n{base64}\n-----END PRIVATE KEY-----\n")
}
