//! Finds or builds the catalog that a `Toolkit` value shows to its caller.

use std::sync::Arc;

use super::access::Grant;
use super::{Access, Catalog, Toolkit};

/// The most catalogs that one view caches. There is one for each combination of rules, and the
/// scopes of callers can select very many combinations.
const MAX_CACHED_CATALOGS: usize = 256;

/// Tells apart the callers who are shown different things by one view.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct CatalogKey {
    /// The indices of the caller's access rules, or `None` if no rules apply.
    rules: Option<Vec<usize>>,
}

/// What a catalog depends on, beside the toolkit's contents and the view.
pub(super) struct CallerState {
    /// The rules of the app, if one serves the toolkit.
    pub(super) access: Option<Arc<Access>>,
    /// The caller's rules. `None` means that no rules apply.
    pub(super) grant: Option<Grant>,
}

impl Toolkit {
    /// Returns a snapshot of what this view shows.
    ///
    /// It is rebuilt on first use after a change rather than at each change, so that registering
    /// many tools takes linear time.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        let generation = *self.shared.generation.borrow();
        let (access, key) = self.catalog_key();
        if let Some(catalog) = self.view.cached_catalogs.read().get(&key)
            && catalog.is_current(generation, access.as_ref())
        {
            return catalog.clone();
        }

        let mut cached = self.view.cached_catalogs.write();
        let contents = self.shared.contents.lock();
        // The rules change only under the lock of the contents, so they are read again.
        let (access, key) = self.catalog_key();
        let grant = match (&access, &key.rules) {
            (Some(access), Some(indices)) => Some(access.grant(indices)),
            _ => None,
        };
        let state = CallerState { access, grant };
        let previous = cached.remove(&key);
        let catalog = Catalog::build(&contents, &self.view, state, &self.shared, previous);

        // The catalog for no caller stays, since the next one logs only the clashes that it lacks.
        cached.retain(|key, other| other.generation == catalog.generation || key.rules.is_none());
        if cached.len() >= MAX_CACHED_CATALOGS {
            cached.clear();
        }
        let catalog = Arc::new(catalog);
        cached.insert(key, catalog.clone());
        catalog
    }

    /// Returns the current rules of the app, and the key of the caller's catalog under them.
    fn catalog_key(&self) -> (Option<Arc<Access>>, CatalogKey) {
        let access = self.access.as_ref().map(|live| live.read().clone());
        let rules = match (&access, &self.caller) {
            (Some(access), Some(caller)) => access.rules_for(caller),
            _ => None,
        };
        (access, CatalogKey { rules })
    }
}
