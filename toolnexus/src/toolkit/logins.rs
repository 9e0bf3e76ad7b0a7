//! What the apps that serve a toolkit add to its logins to MCP servers.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::AuditEvent;
use crate::auth::Caller;
use crate::support::vault::Vault;

/// An app, as the logins of its toolkit need it.
pub(crate) trait LoginHost: Send + Sync {
    /// Where the logins that are under way are kept, and the tokens too if it is shared.
    fn vault(&self) -> Arc<Vault>;

    /// The URL of the app's route for the browser's return, below its public URL if it has one.
    fn public_callback(&self) -> Option<String>;

    /// The URL of that route on the app's own listener, if it has one.
    fn listener_callback(&self) -> Option<String>;

    /// Whether `caller` may make a login that serves everyone.
    fn may_share_login(&self, caller: &Caller) -> bool;

    fn audit(&self, event: &AuditEvent<'_>);
}

/// The apps that serve a toolkit. They hold the toolkit, so it holds them weakly.
#[derive(Default)]
pub(crate) struct LoginHosts(Mutex<Vec<Weak<dyn LoginHost>>>);

impl LoginHosts {
    pub(crate) fn add(&self, host: Weak<dyn LoginHost>) {
        let mut hosts = self.0.lock();
        hosts.retain(|host| host.strong_count() > 0);
        hosts.push(host);
    }

    /// The app through which logins go.
    pub(crate) fn first(&self) -> Option<Arc<dyn LoginHost>> {
        self.all().into_iter().next()
    }

    /// Whether every app lets `caller` make a login that serves everyone.
    pub(crate) fn may_share_login(&self, caller: &Caller) -> bool {
        self.all().iter().all(|host| host.may_share_login(caller))
    }

    fn all(&self) -> Vec<Arc<dyn LoginHost>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
