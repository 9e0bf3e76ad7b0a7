//! The built-in provider, which reaches a model over HTTP.
//!
//! The three API styles differ mainly in their JSON. So the HTTP exchange, its timeouts and its
//! errors are written once, and each style is an `Assembler`: a codec that does no I/O, and only
//! writes the body of a request and assembles the reply.
//!
//! Providers that share a style still differ in what they accept. No codec knows a provider: it
//! reads the fields of a [`Profile`], and the table in `profile/table.rs` says which provider has
//! which. Replies and errors need no profile, because every provider's form is read from any host.

mod anthropic;
mod codec;
mod draft;
mod exchange;
mod failure;
mod keys;
mod openai;
pub mod profile;
mod request;
mod responses;
mod settings;

pub use draft::ReasoningEffort;
pub use profile::Profile;
#[cfg(feature = "testing")]
pub(crate) use request::{Interceptor, Outgoing};
pub use settings::{Endpoint, Style};
