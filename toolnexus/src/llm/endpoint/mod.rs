//! The built-in provider, which reaches a model over HTTP.
//!
//! The three API styles differ mainly in their JSON. So the HTTP exchange, its timeouts and its
//! errors are written once, and each style is an `Assembler`: a codec that does no I/O, and only
//! writes the body of a request and assembles the reply.

mod anthropic;
mod codec;
mod exchange;
mod failure;
mod keys;
mod openai;
mod request;
mod responses;
mod settings;

pub use settings::{Endpoint, Style};
