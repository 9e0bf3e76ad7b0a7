//! Tools that are one HTTP request: written by hand, or from an OpenAPI document.

pub(super) mod body;
pub(super) mod operation;
pub(super) mod parameter;
pub(super) mod template;
mod tool;

pub use body::HttpBody;
pub use tool::HttpTool;
