//! The sessions of legacy clients on streamable HTTP. They exist in this process only.
//!
//! No connection keeps such a session alive, and many clients never delete theirs. So they are
//! weighed, and the least recently used are ended when they outgrow their part of `storedBytes`.

use std::sync::Arc;

use parking_lot::Mutex;

use super::session::Session;
use crate::support::limits::{Limits, Stored, millis};
use crate::support::lru::Lru;

/// The memory of a session with no subscriptions, and of its place in the table.
const SESSION_BYTES: usize = 896;

pub(super) struct Sessions(Mutex<Lru<String, Arc<Session>>>);

impl Sessions {
    pub(super) fn new(limits: &Limits) -> Self {
        Self(Mutex::new(Lru::new(
            limits.stored_items,
            limits.stored(Stored::Sessions),
            millis(limits.retention_ms),
        )))
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Session>> {
        self.0.lock().get(id).cloned()
    }

    pub(super) fn remove(&self, id: &str) {
        self.0.lock().take(id);
    }

    /// Keeps `session` under `id`, or weighs it again if it is there. A session that has ended in
    /// the meantime is not brought back.
    pub(super) fn keep(&self, id: &str, session: &Arc<Session>) {
        let caller = &session.caller;
        let bytes = SESSION_BYTES + caller.heap_size() + session.subscriptions.lock().heap_size();

        let mut sessions = self.0.lock();
        if session.ended.is_cancelled() {
            return;
        }
        let name = caller.account_name();
        for (_, evicted) in sessions.insert_for(name, id.to_owned(), session.clone(), bytes) {
            evicted.ended.cancel();
        }
    }
}
