//! Tools that make one HTTP request.
//!
//! A hand-written [`HttpTool`] and an operation of an OpenAPI document both become an `Operation`,
//! so that both get the same escaping, validation and redaction.

pub(super) mod body;
pub(super) mod operation;
pub(super) mod parameter;
pub(super) mod template;
mod tool;

pub use body::HttpBody;
pub use tool::HttpTool;
