//! What the console shows of a toolkit's sources beyond their status: why they have last failed,
//! who has logged in to them, and which of their tools are withheld.

use std::sync::Arc;

use serde::Serialize;

use super::per_caller::{CallerSessions, OwnLists};
use super::status::Failure;
use super::withheld::Cause;
use super::{Slot, SourceStatus, Toolkit};

/// The most callers of one server that are shown.
const MAX_CALLERS: usize = 100;
/// The most withheld tools that are shown. Before `lock` has ever run, that is every tool.
const MAX_WITHHELD: usize = 200;

/// One source, as an operator sees it.
pub(crate) struct Inspected {
    pub(crate) status: SourceStatus,
    pub(crate) last_failure: Option<Failure>,
    sessions: Option<Arc<dyn CallerSessions>>,
}

/// How one caller stands with a server that has a session for each.
#[derive(Serialize)]
pub(crate) struct Account {
    caller: Option<String>,
    login: LoginState,
    /// Why their session could not be opened.
    pub(crate) error: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum LoginState {
    LoggedIn,
    /// The server has refused them, for lack of a login or because theirs has expired.
    NeedsLogin,
    /// The server has let them in without a login.
    NoneNeeded,
    /// They have no login, and the server has not asked for one yet.
    NoneYet,
}

#[derive(PartialEq, Serialize)]
pub(crate) struct WithheldTool {
    name: String,
    /// The end of a sentence that starts with "It is withheld because".
    cause: String,
    /// How its definition differs from the lock file.
    difference: Option<String>,
}

impl Inspected {
    fn of(slot: &Slot) -> Self {
        let sessions = slot.sessions.clone();
        let of_a_caller = sessions.as_ref().and_then(|it| it.last_failure());
        let failures = slot.last_failure.clone().into_iter().chain(of_a_caller);
        Self {
            status: slot.current_status(),
            last_failure: failures.max_by_key(|failure| failure.at),
            sessions,
        }
    }

    pub(crate) fn is_per_caller(&self) -> bool {
        self.sessions.is_some()
    }

    /// Returns the accounts of `callers`, and with `adds_recent` also those of whoever has lately
    /// used the server. A login is stored under a hash, so the stored ones cannot be listed.
    pub(crate) async fn accounts(
        &self,
        callers: &[Option<String>],
        adds_recent: bool,
    ) -> Vec<Account> {
        let Some(sessions) = &self.sessions else {
            return Vec::new();
        };
        let recent = sessions.recent_callers(usize::MAX);
        // The program's own listing has no name, and is no caller's.
        let others = recent.iter().map(|(name, _)| name);
        let others = others.filter(|name| adds_recent && name.is_some());

        let mut accounts: Vec<Account> = Vec::new();
        for caller in callers.iter().chain(others) {
            if accounts.len() == MAX_CALLERS {
                break;
            }
            if accounts.iter().all(|account| account.caller != *caller) {
                let lists = recent.iter().find(|(name, _)| name == caller);
                let lists = lists.map(|(_, lists)| lists.clone()).unwrap_or_default();
                let has_login = sessions.has_login(caller.as_deref()).await;
                accounts.push(Account::new(caller.clone(), lists, has_login));
            }
        }
        accounts.sort_by(|left, right| left.caller.cmp(&right.caller));
        accounts
    }
}

impl Account {
    fn new(caller: Option<String>, lists: OwnLists, has_login: Option<bool>) -> Self {
        let needs_login = lists.login_tool.is_some();
        let login = match has_login {
            _ if needs_login => LoginState::NeedsLogin,
            Some(true) => LoginState::LoggedIn,
            Some(false) if lists.listing.is_none() => LoginState::NoneYet,
            Some(false) | None => LoginState::NoneNeeded,
        };
        Self {
            caller,
            login,
            error: lists.error.filter(|_| !needs_login),
        }
    }
}

impl Toolkit {
    pub(crate) fn inspect_sources(&self) -> Vec<Inspected> {
        let contents = self.shared.contents.lock();
        contents.sources.iter().map(Inspected::of).collect()
    }

    /// Returns the withheld tools that this view would show, with only what a call of them says.
    pub(crate) fn withheld_from_caller(&self) -> Vec<WithheldTool> {
        let catalog = self.catalog();
        let withheld = catalog.withheld.iter().take(MAX_WITHHELD);
        withheld
            .map(|withheld| WithheldTool {
                name: withheld.spec.name().to_owned(),
                cause: withheld.cause.as_str().to_owned(),
                difference: None,
            })
            .collect()
    }

    /// Returns the tools that are withheld from anyone, each with what is wrong.
    pub(crate) fn withheld_in_full(&self) -> Vec<WithheldTool> {
        let mut tools = Vec::new();
        for withheld in &self.catalog().withheld {
            if let Cause::Override(mistake) = &withheld.cause {
                tools.push(WithheldTool {
                    name: withheld.spec.old_name().to_owned(),
                    cause: format!("its override {mistake}"),
                    difference: None,
                });
            }
        }
        #[cfg(feature = "client")]
        self.add_withheld_by_lock(&mut tools);
        tools.truncate(MAX_WITHHELD);
        tools
    }

    #[cfg(feature = "client")]
    fn add_withheld_by_lock(&self, tools: &mut Vec<WithheldTool>) {
        let contents = self.shared.contents.lock();
        let Some(lock) = &contents.lock else { return };
        for slot in &contents.sources {
            // A server may show one caller a changed tool that it shows nobody else.
            let callers = slot
                .sessions
                .iter()
                .flat_map(|it| it.recent_callers(MAX_CALLERS));
            let mut listings: Vec<_> = callers.filter_map(|(_, own)| own.listing).collect();
            listings.sort_by_key(|listing| listing.id);
            listings.dedup_by_key(|listing| listing.id);

            for tool in slot
                .tools
                .iter()
                .chain(listings.iter().flat_map(|it| &it.tools))
            {
                if tools.len() >= MAX_WITHHELD {
                    return;
                }
                let Some((is_locked, difference)) = lock.difference(slot, tool.spec()) else {
                    continue;
                };
                let verb = if is_locked { "changed" } else { "added" };
                let withheld = WithheldTool {
                    name: tool.spec().name().to_owned(),
                    cause: format!("{} has {verb} it since it was locked", slot.status.label()),
                    difference: Some(difference),
                };
                if !tools.contains(&withheld) {
                    tools.push(withheld);
                }
            }
        }
    }
}
