//! Tools that make one HTTP request.
//!
//! A hand-written [`HttpTool`] and an operation of an OpenAPI document both become an `Operation`,
//! so that both get the same escaping, validation, credentials and redaction.

pub(super) mod body;
pub(super) mod credential;
pub(super) mod field;
pub(super) mod media_type;
mod multipart;
pub(super) mod numbers;
pub(super) mod operation;
pub(super) mod parameter;
mod reply;
pub(super) mod target;
pub(super) mod template;
pub(super) mod token;
mod tool;

pub use body::HttpBody;
pub use token::ClientCredentials;
pub use tool::HttpTool;
