//! Checks of the manual: its links, and the promises of its pages that no other module tests.

mod links;
pub(crate) mod reference;
