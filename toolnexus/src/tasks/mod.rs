//! Tasks: work that continues without the connection that started it.
//!
//! A task can outlive its request and its process, and several replicas may act on it at once: one
//! runs it while another cancels it and a third streams it. So no process holds a task's state. The
//! state is an append-only log of events in a store, and every change is a compare-and-swap on the
//! length of that log. That one mechanism orders competing writers, gives every stream and webhook
//! the same events, and holds the journal from which interrupted work is replayed.
//!
//! - [`model`] defines the stored data: the record and its events.
//! - [`store`] defines the storage traits, and implements them in memory and in SQL.
//! - [`runtime`] runs tasks on top of a store, for A2A and MCP alike.

pub(crate) mod model;
pub(crate) mod runtime;
pub(crate) mod store;
