//! Tasks: work that goes on without the connection that started it.

pub(crate) mod model;
pub(crate) mod runtime;
pub(crate) mod store;
