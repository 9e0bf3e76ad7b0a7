//! The errors that several folders share.

mod panics;
mod public;
mod setup;
mod store;

pub(crate) use panics::{catch_panic, panic_message};
pub(crate) use public::PublicMessage;
#[cfg(any(feature = "config", feature = "console"))]
pub(crate) use setup::ConfigReport;
pub(crate) use setup::fail_on_fatal;
pub use setup::{Error, Level, Problem};
pub use store::StoreError;
