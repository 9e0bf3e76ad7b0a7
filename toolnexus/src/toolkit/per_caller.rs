//! The sources that have a session for each caller, and so may show each caller different things.
//!
//! Listing never waits for the network, so a caller's catalog has only what their sessions have
//! already listed. Whoever is about to list or call for a caller therefore first awaits
//! [`Toolkit::list_for`] or [`Toolkit::list_if_missing`], which cost nothing without such a source.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;

use super::resources::Primitive;
use super::withheld::Withheld;
use super::{Contents, Slot, Toolkit};
use crate::auth::Caller;
use crate::support::limits::millis;
use crate::tool::Tool;

/// How long a listing waits for a session that has listed or failed before. If it takes longer, the
/// client is notified of the change.
pub(super) const RELIST_WAIT: Duration = Duration::from_secs(1);

/// The sessions of all callers with one server.
#[async_trait]
pub(crate) trait CallerSessions: Send + Sync {
    /// Whether the server may list other tools for a caller than it does for the program.
    #[cfg(feature = "client")]
    fn may_list_more(&self) -> bool;

    /// What the session of `caller` has listed.
    fn lists_of(&self, caller: &Caller) -> OwnLists;

    /// What the first session of any caller has listed.
    fn first_listing(&self) -> Option<Arc<Listing>>;

    /// Opens the session of `caller` if that is needed to know their lists, and waits for them.
    async fn list_for(&self, caller: &Caller);

    /// The lists of the callers who have lately used the server, by name and the latest first.
    #[cfg(feature = "console")]
    fn recent_callers(&self, limit: usize) -> Vec<(Option<String>, OwnLists)>;

    /// Whether tokens are stored for this caller, or `None` if the server takes no login.
    #[cfg(feature = "console")]
    async fn has_login(&self, caller: Option<&str>) -> Option<bool>;

    /// The latest failure of any caller's session.
    #[cfg(feature = "console")]
    fn last_failure(&self) -> Option<super::status::Failure>;
}

/// What one server has listed for one caller.
#[derive(Clone, Default)]
pub(crate) struct OwnLists {
    /// Without one, the caller is shown what the server listed for the program.
    pub(crate) listing: Option<Arc<Listing>>,
    /// Whether the caller is shown nothing without a listing, since the program's is that of
    /// another account.
    pub(crate) hides_shared: bool,
    /// The tool with which the caller logs in, while they need to.
    pub(crate) login_tool: Option<Arc<dyn Tool>>,
    /// Why the latest attempt to open their session failed, if it did.
    pub(crate) error: Option<String>,
}

/// The lists of a server. Callers whose lists are the same share one, and so share a catalog.
pub(crate) struct Listing {
    /// Differs between any two listings of one server, and is never 0.
    pub(crate) id: u64,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) primitives: Vec<Arc<Primitive>>,
    pub(crate) instructions: Option<String>,
}

/// The lists of one caller, each with the index of its source.
#[derive(Default)]
pub(super) struct CallerLists(Vec<(usize, OwnLists)>);

/// One source as one caller sees it.
pub(super) struct ShownSource<'a> {
    pub(super) slot: &'a Slot,
    pub(super) tools: Cow<'a, [Arc<dyn Tool>]>,
    pub(super) primitives: Cow<'a, [Arc<Primitive>]>,
    pub(super) instructions: Option<&'a String>,
    /// The tools that have been taken out of `tools`.
    pub(super) withheld: Vec<Withheld>,
}

impl ShownSource<'_> {
    pub(super) fn tools(&self) -> impl Iterator<Item = &Arc<dyn Tool>> {
        self.tools.iter()
    }

    /// The primitive that reads any URI from this source, if it is an MCP server.
    pub(super) fn reader(&self) -> Option<&Arc<Primitive>> {
        self.primitives
            .iter()
            .rfind(|primitive| !primitive.is_listed)
    }
}

impl CallerLists {
    pub(super) fn of(caller: Option<&Caller>, contents: &Contents) -> Self {
        let program = Caller::default();
        let mut lists = Vec::new();
        for (index, slot) in contents.sources.iter().enumerate() {
            if let Some(sessions) = &slot.sessions {
                let own = sessions.lists_of(caller.unwrap_or(&program));
                if own.listing.is_some() || own.hides_shared || own.login_tool.is_some() {
                    lists.push((index, own));
                }
            }
        }
        Self(lists)
    }

    /// A value that is the same for two callers only if they are shown the same.
    pub(super) fn key(&self) -> Vec<(usize, Option<u64>, bool)> {
        let key_of = |(index, own): &(usize, OwnLists)| {
            let listing = own.listing.as_ref().map(|listing| listing.id);
            let listing = listing.or(own.hides_shared.then_some(0));
            (*index, listing, own.login_tool.is_some())
        };
        self.0.iter().map(key_of).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns each source in `contents`, with the caller's own lists where they have any.
    pub(super) fn sources<'a>(&'a self, contents: &'a Contents) -> Vec<ShownSource<'a>> {
        let shared = |slot: &'a Slot| ShownSource {
            slot,
            tools: Cow::Borrowed(&slot.tools),
            primitives: Cow::Borrowed(&slot.primitives),
            instructions: slot.instructions.as_ref(),
            withheld: Vec::new(),
        };
        let mut sources: Vec<_> = contents.sources.iter().map(shared).collect();

        for (index, own) in &self.0 {
            let source = &mut sources[*index];
            if let Some(listing) = &own.listing {
                source.tools = Cow::Borrowed(&listing.tools);
                source.primitives = Cow::Borrowed(&listing.primitives);
                source.instructions = listing.instructions.as_ref();
            } else if own.hides_shared {
                source.tools = Cow::default();
                source.primitives = Cow::default();
                source.instructions = None;
            }
            if let Some(tool) = &own.login_tool {
                source.tools.to_mut().push(tool.clone());
            }
        }
        sources
    }
}

impl Toolkit {
    pub(super) fn has_caller_sessions(&self) -> bool {
        self.shared.has_caller_sessions.load(Ordering::Relaxed)
    }

    /// Returns this value with the lists of `caller`. One that an app serves already has its
    /// caller.
    pub(crate) fn seen_by(&self, caller: &Caller) -> Cow<'_, Self> {
        if self.has_caller_sessions() && self.caller.is_none() && self.access.is_none() {
            Cow::Owned(self.view_for(caller))
        } else {
            Cow::Borrowed(self)
        }
    }

    /// Brings the lists of `caller` up to date with each server that they may use. It waits no
    /// longer than start-up does.
    pub(crate) async fn list_for(&self, caller: &Caller) {
        if self.has_expiring_lists() {
            Box::pin(self.refresh_expired_lists()).await;
        }
        self.list_own(caller).await;
    }

    /// Brings the lists up to date that `caller` has from sessions of their own.
    pub(crate) async fn list_own(&self, caller: &Caller) {
        if !self.has_caller_sessions() {
            return;
        }
        let first_wait = millis(self.settings().limits.startup_wait_ms);
        let list = async |sessions: Arc<dyn CallerSessions>| {
            let own = sessions.lists_of(caller);
            let is_first = own.listing.is_none() && own.error.is_none();
            let wait = if is_first { first_wait } else { RELIST_WAIT };
            let _ = tokio::time::timeout(wait, sessions.list_for(caller)).await;
        };
        Box::pin(join_all(self.usable_sessions(None).into_iter().map(list))).await;
    }

    /// If `caller` is shown no tool called `name`, asks each server that may have one for them.
    pub(crate) async fn list_if_missing(&self, name: &str, caller: &Caller) {
        let may_appear = self.has_caller_sessions() || self.has_expiring_lists();
        if may_appear && self.seen_by(caller).get(name).is_none() {
            Box::pin(self.refresh_expired_lists()).await;
            for sessions in self.usable_sessions(Some(name)) {
                sessions.list_for(caller).await;
            }
        }
    }

    /// Returns each server that has listed nothing for the program, with what it has listed for the
    /// first of its callers.
    pub(crate) fn first_listings(&self) -> Vec<(String, Option<Arc<Listing>>)> {
        let contents = self.shared.contents.lock();
        let unlisted = contents.sources.iter().filter(|slot| slot.tools.is_empty());
        let first_of = |slot: &Slot| {
            Some((
                slot.status.name.clone(),
                slot.sessions.as_ref()?.first_listing(),
            ))
        };
        unlisted.filter_map(first_of).collect()
    }

    /// Whether a server may have the tool `name` for some caller of this view.
    pub(crate) fn may_list_for_a_caller(&self, name: &str) -> bool {
        self.has_caller_sessions() && !self.usable_sessions(Some(name)).is_empty()
    }

    /// Whether `name` may be one by which a view calls a tool that only this view's caller is
    /// shown.
    pub(crate) fn may_be_a_bare_name(&self, name: &str) -> bool {
        self.has_caller_sessions() && self.get(name).is_none() && !self.may_list_for_a_caller(name)
    }

    /// Says why a server that may have the tool `name` has listed nothing for this view's caller.
    pub(super) fn listing_error(&self, name: &str) -> Option<String> {
        let caller = self
            .caller
            .as_ref()
            .filter(|_| self.has_caller_sessions())?;
        let mut sessions = self.usable_sessions(Some(name)).into_iter();
        sessions.find_map(|sessions| sessions.lists_of(caller).error)
    }

    /// Returns the servers of which this view may show the tool `name`, or else anything. A caller
    /// who may use nothing of a server must not open a session with it, or send it their token.
    fn usable_sessions(&self, name: Option<&str>) -> Vec<Arc<dyn CallerSessions>> {
        let contents = self.shared.contents.lock();
        let state = self.caller_state(&contents);
        let overrides = &contents.overrides;
        let is_usable = |slot: &&Slot| match name {
            Some(name) => {
                let old_name = overrides.old_name(name);
                old_name.starts_with(&slot.prefix) && self.view.allows_name(name, old_name, &state)
            }
            None => self.view.may_show_server(&slot.prefix, overrides, &state),
        };
        let slots = contents.sources.iter().filter(is_usable);
        slots.filter_map(|slot| slot.sessions.clone()).collect()
    }
}
