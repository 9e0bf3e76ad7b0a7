//! Remembers what one server has listed for each caller.
//!
//! A caller's lists outlive their session. Otherwise the end of an idle session would be announced
//! as a change, and the client's next listing would open the session again.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::McpServer;
use super::listing::Lists;
use super::sessions::Sessions;
use crate::support::budget::CallerName;
use crate::support::heap_size::Footprint;
use crate::support::ids::fingerprint;
use crate::support::limits::{Limits, Stored, millis};
use crate::support::lru::Lru;
use crate::toolkit::{Listing, OwnLists};

const FINGERPRINT_BYTES: usize = 32;

/// Tells apart the callers who must not share a session.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CallerKey {
    pub(super) name: Option<String>,
    /// A hash of the forwarded headers that may name another account, if any were sent.
    pub(super) headers: Option<String>,
    /// Whether the session has the program's own credentials, and not those from a request.
    pub(super) acts_as_program: bool,
}

impl CallerKey {
    fn account_name(&self) -> CallerName {
        self.name.as_deref().map(Into::into)
    }
}

pub(super) struct CallerLists {
    /// Each caller's lists, with the size of their listing.
    by_caller: Lru<CallerKey, (OwnLists, usize)>,
    /// The listings that some caller has, by the hash of their contents.
    by_contents: HashMap<String, Weak<Listing>>,
    listings_made: u64,
    pub(super) first: Option<Arc<Listing>>,
}

impl CallerLists {
    pub(super) fn new(limits: &Limits) -> Self {
        let retention = millis(limits.retention_ms);
        Self {
            by_caller: Lru::new(
                limits.stored_items,
                limits.stored(Stored::Sessions),
                retention,
            ),
            by_contents: HashMap::new(),
            listings_made: 0,
            first: None,
        }
    }

    pub(super) fn get(&mut self, key: &CallerKey) -> OwnLists {
        let entry = self.by_caller.get(key);
        entry.map(|(own, _)| own.clone()).unwrap_or_default()
    }

    /// The lists of each caller by name, the most recently used first.
    #[cfg(feature = "console")]
    pub(super) fn recent(&self) -> impl Iterator<Item = (Option<String>, OwnLists)> {
        let entries = self.by_caller.latest_entries();
        entries.map(|(key, (own, _))| (key.name.clone(), own.clone()))
    }

    /// Records what a caller's session has listed, and returns whether they are shown anything new.
    pub(super) fn listed(
        &mut self,
        key: &CallerKey,
        lists: Lists,
        server: &McpServer,
        sessions: &Arc<dyn Sessions>,
    ) -> bool {
        let json = lists.to_json();
        let bytes = Footprint::of_json(json.as_bytes()).parsed();
        let hash = fingerprint(&[json.as_bytes()], FINGERPRINT_BYTES);
        let known = self.by_contents.get(&hash).and_then(Weak::upgrade);
        let listing = known.unwrap_or_else(|| {
            let mut connected = lists.into_connected(server, sessions);
            connected.skip_overlong_names();
            self.listings_made += 1;
            let listing = Arc::new(Listing {
                id: self.listings_made,
                tools: connected.tools,
                primitives: connected.primitives,
                instructions: connected.instructions,
            });
            self.by_contents.retain(|_, other| other.strong_count() > 0);
            self.by_contents.insert(hash, Arc::downgrade(&listing));
            listing
        });

        self.first.get_or_insert_with(|| listing.clone());
        let before = self.get(key);
        let is_same = before.listing.is_some_and(|old| old.id == listing.id);
        let own = OwnLists {
            listing: Some(listing),
            ..OwnLists::default()
        };
        self.by_caller
            .insert_for(key.account_name(), key.clone(), (own, bytes), bytes);
        !is_same || before.login_tool.is_some()
    }

    /// Changes a caller's entry other than by a new listing.
    pub(super) fn edit(&mut self, key: &CallerKey, edit: impl FnOnce(&mut OwnLists)) {
        let (mut own, bytes) = self.by_caller.take(key).unwrap_or_default();
        edit(&mut own);
        self.by_caller
            .insert_for(key.account_name(), key.clone(), (own, bytes), bytes);
    }
}
