//! The lock file, which records the definition of every tool.
//!
//! It has two jobs. A source's description and schemas are instructions to a model, so a tool whose
//! definition is not the one that someone has reviewed is withheld. The program's own tools are
//! trusted, but their callers rely on them, so the file is their contract.
//!
//! The file is applied when a view builds its catalog. That covers each caller's own lists, and an
//! edit to the file takes effect without a new connection.

mod check;
mod difference;
mod file;
mod write;

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use file::LockFile;
pub(crate) use file::LockedSource;

use super::per_caller::{CallerLists, ShownSource};
use super::withheld::{Cause, Withheld};
use super::{Contents, Shared, Slot, Toolkit};
use crate::auth::Caller;
use crate::support::messages::quoted;
use crate::support::names::matches_any;
use crate::support::protected::protect_config;
use crate::tool::{Source, ToolError, ToolSpec};

pub(crate) const NO_LOCK: &str = "no lock file is set; name one with `toolnexus.lock` or `--lock`";

/// How many withheld tools one line of the log names.
const MAX_LOGGED_NAMES: usize = 10;

/// Where the lock file is, and what it leaves alone.
#[derive(Clone, Default)]
pub(crate) struct LockSettings {
    pub(crate) path: Option<PathBuf>,
    /// Patterns for the names of the sources that are not locked.
    pub(crate) except: Vec<String>,
}

impl LockSettings {
    #[cfg(feature = "config")]
    pub(crate) fn and(self, later: Self) -> Self {
        Self {
            path: later.path.or(self.path),
            except: [self.except, later.except].concat(),
        }
    }

    /// Reads the file, if one is set. One that does not exist has no tools.
    pub(crate) fn read(self) -> Result<Option<Lock>, String> {
        let Some(path) = self.path else {
            return Ok(None);
        };
        protect_config(&path);
        let file = LockFile::read(&path)
            .map_err(|cause| format!("the lock file {}: {cause}", path.display()))?;
        Ok(Some(Lock {
            path,
            except: self.except,
            exists: file.is_some(),
            file: file.unwrap_or_default(),
        }))
    }
}

/// A lock file as it was last read.
#[derive(Clone, PartialEq)]
pub(crate) struct Lock {
    path: PathBuf,
    except: Vec<String>,
    exists: bool,
    file: LockFile,
}

impl Lock {
    fn covers(&self, slot: &Slot) -> bool {
        !matches_any(&self.except, &slot.status.name)
    }

    /// Returns what the file has of a source.
    pub(super) fn source(&self, slot: &Slot) -> Option<&Arc<LockedSource>> {
        let sources = self.file.sources(slot.status.source);
        sources.get(&slot.status.name).filter(|_| self.covers(slot))
    }

    /// Whether a tool of the source in `slot` may be served.
    fn allows(&self, slot: &Slot, spec: &ToolSpec) -> bool {
        let Some(key) = key_of(spec).filter(|_| self.covers(slot)) else {
            return true;
        };
        let locked = self.source(slot).and_then(|source| source.tools.get(key));
        locked.is_some_and(|locked| difference::is_same(locked, spec))
    }

    /// Takes the tools that are new or changed out of `source`. Its instructions are those in the
    /// file, whatever it says now.
    pub(super) fn withhold<'a>(&'a self, source: &mut ShownSource<'a>) {
        let slot = source.slot;
        if !self.covers(slot) {
            return;
        }
        source.instructions = self.source(slot).and_then(|it| it.instructions.as_ref());

        let tools = source.tools.iter().cloned();
        let (served, withheld): (Vec<_>, Vec<_>) =
            tools.partition(|tool| self.allows(slot, tool.spec()));
        source.tools = served.into();
        source.withheld.extend(withheld.iter().map(|tool| Withheld {
            spec: tool.spec().clone(),
            cause: Cause::Lock,
        }));
    }

    fn withheld<'a>(&'a self, slot: &'a Slot) -> impl Iterator<Item = &'a ToolSpec> {
        let specs = slot.tools.iter().map(|tool| tool.spec());
        specs.filter(move |spec| !self.allows(slot, spec))
    }

    /// If a tool of the source in `slot` is withheld, returns whether the file has it at all, and
    /// the lines that show how it differs.
    #[cfg(feature = "console")]
    pub(super) fn difference(&self, slot: &Slot, spec: &ToolSpec) -> Option<(bool, String)> {
        let key = key_of(spec).filter(|_| !self.allows(slot, spec))?;
        let locked = self.source(slot).and_then(|source| source.tools.get(key));
        let listed = difference::definition_of(spec);
        let lines = difference::describe(locked.unwrap_or(&Default::default()), &listed)?;
        Some((locked.is_some(), lines))
    }

    /// Whether the source in `slot` lists a tool of the file with another definition.
    pub(super) fn has_changed_tool(&self, slot: &Slot) -> bool {
        let is_locked = |key| {
            self.source(slot)
                .is_some_and(|it| it.tools.contains_key(key))
        };
        self.withheld(slot).filter_map(key_of).any(is_locked)
    }

    /// Logs the names of the tools of a source that are withheld, if there are any.
    pub(super) fn warn_of_withheld(&self, slot: &Slot) {
        let withheld: Vec<_> = self.withheld(slot).collect();
        if withheld.is_empty() {
            return;
        }
        let logged = withheld.iter().take(MAX_LOGGED_NAMES);
        let mut names: Vec<_> = logged.map(|spec| quoted(spec.name())).collect();
        if withheld.len() > names.len() {
            names.push(format!("and {} more", withheld.len() - names.len()));
        }
        tracing::warn!(
            "{} has tools that are withheld, since they are not as {} has them: {}; \
             `check` shows the differences, and `lock` accepts them",
            slot.status.label(),
            self.path.display(),
            names.join(", ")
        );
    }
}

/// Returns the key of a source's tool in the file. An MCP server's own name for it is used, so that
/// the prefix can change. The tool for logging in has none, since this program defines it.
fn key_of(spec: &ToolSpec) -> Option<&str> {
    match spec.source() {
        Source::Mcp => spec.remote_name.as_deref(),
        _ => Some(spec.name()),
    }
}

impl Contents {
    pub(super) fn replace_lock(&mut self, lock: Option<Lock>) {
        if self.lock.as_deref() == lock.as_ref() {
            return;
        }
        if let Some(lock) = &lock {
            self.sources.iter().for_each(|it| lock.warn_of_withheld(it));
        }
        self.lock = lock.map(Arc::new);
    }
}

/// Checks a call against the lock file once its MCP server is connected.
///
/// A call may start its server, or wait for it to restart. What it has looked up is then from
/// before the server has said what it is now.
#[derive(Clone)]
pub(crate) struct LockCheck(Weak<Shared>);

impl Toolkit {
    pub(crate) fn lock_check(&self) -> LockCheck {
        LockCheck(Arc::downgrade(&self.shared))
    }

    /// Whether the peer called `name` has a skill that is not as the lock file has it.
    pub(crate) fn withholds_skill_of(&self, name: &str) -> bool {
        let contents = self.shared.contents.lock();
        let Some(lock) = &contents.lock else {
            return false;
        };
        let mut slots = contents.sources.iter();
        let peer = slots.find(|it| it.status.source == Source::A2a && it.status.name == name);
        peer.is_some_and(|slot| lock.withheld(slot).next().is_some())
    }
}

impl LockCheck {
    /// Fails if `server` no longer lists the tool `spec` for `caller` as it is locked.
    pub(crate) fn check(
        &self,
        server: &str,
        spec: &ToolSpec,
        caller: &Caller,
    ) -> Result<(), ToolError> {
        let shared = self.0.upgrade();
        let Some(shared) = shared.filter(|shared| shared.has_lock.load(Ordering::Relaxed)) else {
            return Ok(());
        };
        let contents = shared.contents.lock();
        let Some(lock) = &contents.lock else {
            return Ok(());
        };
        let is_server =
            |slot: &Slot| slot.status.source == Source::Mcp && slot.status.name == server;
        let index = contents.sources.iter().position(is_server);
        let Some(index) = index.filter(|&index| lock.covers(&contents.sources[index])) else {
            return Ok(());
        };

        let lists = CallerLists::of(Some(caller), &contents);
        let source = &lists.sources(&contents)[index];
        let mut listed = source.tools().map(|tool| tool.spec());
        match listed.find(|listed| key_of(listed) == key_of(spec)) {
            Some(listed) if lock.allows(source.slot, listed) => Ok(()),
            _ => Err(Cause::Lock.to_error(spec.name())),
        }
    }
}
