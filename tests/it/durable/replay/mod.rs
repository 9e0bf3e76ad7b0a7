//! What a replay does with the calls, the questions and the output of a handler.
//!
//! A handler that asks a question is run again from its start once that is answered. Most handlers
//! here use only the API of the first release, and are not declared durable.

mod calls;
mod output;
mod questions;
