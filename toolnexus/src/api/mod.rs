//! The public modules that gather names from several folders. They hold no code.

pub mod a2a;
pub mod durable;
pub mod store;
