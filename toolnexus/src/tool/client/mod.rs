//! The client behind a call: its capabilities, and the requests and notifications that it can be
//! sent.

mod capabilities;
mod notifications;
mod requester;
mod sampling;

pub(crate) use capabilities::{APPS_SETTINGS, Capabilities, TASKS_EXTENSION};
pub use notifications::LogLevel;
pub(crate) use requester::Requester;
