//! Checks of the manual: its links, and the promises of its pages that no other module tests.

mod library;
mod links;
mod macros;
mod names;
mod readme;
pub(crate) mod reference;
mod testing;
mod upgrading;
