//! Finds or builds the catalog that a `Toolkit` value shows to its caller.

use std::sync::Arc;

use super::access::Grant;
use super::per_caller::CallerLists;
use super::{Access, Catalog, Contents, Toolkit};

/// The most catalogs that one view caches. There is one for each combination of rules, and the
/// scopes of callers can select very many combinations.
const MAX_CACHED_CATALOGS: usize = 256;

/// Tells apart the callers who are shown different things by one view.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct CatalogKey {
    /// The indices of the caller's access rules, or `None` if no rules apply.
    rules: Option<Vec<usize>>,
    /// Identifies what the caller's own sessions have listed.
    lists: Vec<(usize, Option<u64>, bool)>,
    endpoint: Option<Arc<str>>,
}

/// What a catalog depends on, beside the toolkit's contents and the view.
pub(super) struct CallerState {
    /// The rules of the app, if one serves the toolkit.
    pub(super) access: Option<Arc<Access>>,
    pub(super) grant: Grant,
    pub(super) lists: CallerLists,
    key: CatalogKey,
}

impl Toolkit {
    /// Returns a snapshot of what this view shows.
    ///
    /// It is rebuilt on first use after a change rather than at each change, so that registering
    /// many tools takes linear time.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        let generation = *self.shared.generation.borrow();
        let (access, rules) = self.rules();
        let mut key = CatalogKey {
            rules,
            lists: Vec::new(),
            endpoint: self.endpoint.clone(),
        };
        if self.has_caller_sessions() {
            let contents = self.shared.contents.lock();
            key.lists = CallerLists::of(self.caller.as_ref(), &contents).key();
        }
        if let Some(catalog) = self.view.cached_catalogs.read().get(&key)
            && catalog.is_current(generation, access.as_ref())
        {
            return catalog.clone();
        }

        let mut cached = self.view.cached_catalogs.write();
        let contents = self.shared.contents.lock();
        // The rules change only under the lock of the contents, so they are read again.
        let state = self.caller_state(&contents);
        let key = state.key.clone();
        let previous = cached.remove(&key);
        let catalog = Catalog::build(&contents, &self.view, state, &self.shared, previous);

        // The catalog for no caller stays, since the next one logs only the clashes that it lacks.
        cached.retain(|key, other| {
            other.generation == catalog.generation || *key == CatalogKey::default()
        });
        if cached.len() >= MAX_CACHED_CATALOGS {
            cached.clear();
        }
        let catalog = Arc::new(catalog);
        cached.insert(key, catalog.clone());
        catalog
    }

    /// Returns what this view's caller is shown of `contents`, whose lock must be held.
    pub(super) fn caller_state(&self, contents: &Contents) -> CallerState {
        let (access, rules) = self.rules();
        let grant = match &access {
            Some(access) => access.grant(rules.as_deref(), self.endpoint.as_deref()),
            None => Grant::default(),
        };
        let lists = CallerLists::of(self.caller.as_ref(), contents);
        let key = CatalogKey {
            rules,
            lists: lists.key(),
            endpoint: self.endpoint.clone(),
        };
        CallerState {
            access,
            grant,
            lists,
            key,
        }
    }

    /// Returns the current rules of the app, and the indices of those that apply to the caller.
    fn rules(&self) -> (Option<Arc<Access>>, Option<Vec<usize>>) {
        let access = self.access.as_ref().map(|live| live.read().clone());
        let rules = match (&access, &self.caller) {
            (Some(access), Some(caller)) => access.rules_for(caller),
            _ => None,
        };
        (access, rules)
    }
}
