//! A2A: the server, the client and the bridge, over each binding and dialect.

mod bridge;
mod cancellation;
mod cards;
mod common;
mod custom_store;
mod duplicates;
mod extensions;
mod lifecycle;
mod limits;
mod listing;
mod messages;
mod negotiation;
mod peers;
mod push;
mod questions;
mod routing;
mod streams;
mod wire;

pub(crate) use common::client::task;
pub(crate) use common::events::outline;
