//! MCP: the server, the host, and the two together as a gateway.
//!
//! A *legacy* client speaks a revision up to 2025-11-25: it opens a session with `initialize`, and
//! the server sends it questions as requests. A *modern* client speaks 2026-07-28: it has no
//! session, gets questions as results, and repeats its request with the answers.

// Helpers.
mod authorization_server;
mod client;
mod requests;
mod scripted;
mod setup;

// Tests.
mod apps;
mod bare_names;
mod differential;
mod elicitation;
mod freshness;
mod gateway;
mod healing;
mod host;
mod issuer;
mod legacy_tasks;
mod login;
mod names;
mod notifications;
mod offers;
mod redirects;
mod relaying;
mod reload;
mod resuming;
mod revisions;
mod routing;
mod schedules;
mod server;
mod splicing;
mod stdio;
pub(crate) mod tasks;
pub(crate) mod transports;
mod unasked;

pub(crate) use client::Client;
pub(crate) use requests::{accept, call, initialize, legacy, modern, result, text_of};
pub(crate) use setup::everything;
