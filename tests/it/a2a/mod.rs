//! A2A: the server, the client and the bridge, over each binding and dialect.

mod bridge;
mod cancellation;
mod cards;
mod common;
mod contexts;
mod custom_store;
mod discovery;
mod duplicates;
mod extensions;
mod files;
mod interop;
mod lifecycle;
mod limits;
mod listing;
mod messages;
mod modes;
mod negotiation;
mod peer_questions;
mod peers;
mod push;
mod push_retries;
mod questions;
mod routing;
mod served;
mod signing;
mod streams;
mod wire;

pub(crate) use common::client::task;
pub(crate) use common::events::outline;
pub(crate) use common::mock_peer::{MockPeer, task_saying, v03_card};
