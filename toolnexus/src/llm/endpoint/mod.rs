//! A model behind HTTP. Each style is a codec: it writes a request, and assembles the reply.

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
