//! The errors that several folders share.

mod panics;
mod setup;
mod store;

pub(crate) use panics::{panic_message, shield};
pub(crate) use setup::settle;
pub use setup::{Error, Level, Problem};
pub use store::StoreError;
