//! Tools, skills and agents that the tests serve, in their own process and through the `fixture`
//! binary.
//!
//! The doc comment of an annotated item is the description that clients get, and tests compare it.

pub mod agents;
pub mod load;
pub mod offers;
pub mod office;
mod purchasing;
pub mod released;
pub mod store;
pub mod tools;

#[cfg(doctest)]
mod guides;
