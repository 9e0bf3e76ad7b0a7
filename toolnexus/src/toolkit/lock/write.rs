//! Records a toolkit's tools in its lock file.

use super::file::{LockFile, MAX_FILE_BYTES};
use std::path::PathBuf;
use std::sync::Arc;

use super::check::{compare_source, compare_tools};
use super::{Lock, LockSettings, NO_LOCK};
use crate::support::error::Error;
use crate::support::files;
use crate::support::messages::{did_you_mean, quoted};
use crate::toolkit::{SourceState, Toolkit};

/// What writing the lock file has done.
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "nobody prints it"))]
pub(crate) struct Written {
    pub(crate) path: PathBuf,
    /// Each difference from the earlier file.
    pub(crate) changes: Vec<String>,
    /// Why each source that could not be recorded was not.
    pub(crate) failures: Vec<String>,
}

impl Toolkit {
    /// Records the definition of every tool in the toolkit's [lock
    /// file](crate::ToolkitBuilder::lock), as the command `lock` does, and serves them from then
    /// on.
    ///
    /// Wait until the toolkit is [ready](Self::ready) first. What the file has of sources that this
    /// toolkit lacks is kept. This blocks while it writes the file.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] if no lock file is set or it cannot be written, or if a source is
    /// down. The file then keeps what it had of that source, and has the others as they are now.
    pub fn write_lock(&self) -> Result<(), Error> {
        let failures = self.write_lock_of(&[], true)?.failures;
        if failures.is_empty() {
            return Ok(());
        }
        Err(Error::setup(failures.join("; ")))
    }

    /// Records the sources whose names are in `only`, or everything if that is empty. Unless it
    /// `keeps_absent`, the file loses the sources that the toolkit does not have.
    pub(crate) fn write_lock_of(
        &self,
        only: &[String],
        keeps_absent: bool,
    ) -> Result<Written, Error> {
        let lock = self.shared.contents.lock().lock.clone();
        let lock = lock.ok_or_else(|| Error::setup(NO_LOCK))?;
        // Someone else may have written the file since it was read.
        let settings = LockSettings {
            path: Some(lock.path.clone()),
            except: lock.except.clone(),
        };
        let earlier = settings.read().map_err(Error::setup)?;
        let earlier = earlier.as_ref().unwrap_or(&lock);
        let (file, written) = self
            .record(earlier, only, keeps_absent)
            .map_err(Error::setup)?;

        let text = file.to_text();
        let path = written.path.display();
        if self.shared.redactor.has_secret(&text) {
            return Err(Error::setup(format!(
                "a definition holds a secret from the config, so {path} is not written; \
                 leave its source out with `lock.except`, or list the value in `redact.except`"
            )));
        }
        // A file that cannot be read again would stop the next start.
        if text.len() as u64 > MAX_FILE_BYTES || LockFile::parse(&text).is_err() {
            return Err(Error::setup(format!(
                "the definitions are too large or nest too deeply, so {path} is not written; \
                 leave their source out with `lock.except`"
            )));
        }
        files::replace(&written.path, &text)
            .map_err(|error| Error::setup(format!("cannot write {path}: {error}")))?;

        let lock = Lock {
            exists: true,
            file,
            ..Lock::clone(&lock)
        };
        self.shared.change(|it| it.replace_lock(Some(lock)));
        Ok(written)
    }

    /// Returns the next contents of the file.
    fn record(
        &self,
        earlier: &Lock,
        only: &[String],
        keeps_absent: bool,
    ) -> Result<(LockFile, Written), String> {
        let contents = self.shared.contents.lock();
        let mut sources = self.listed_sources(&contents, earlier);
        let names: Vec<_> = sources.iter().map(|(slot, _)| &*slot.status.name).collect();
        if let Some(unknown) = only.iter().find(|name| !names.contains(&name.as_str())) {
            let hint = did_you_mean(unknown, names);
            return Err(format!(
                "no source called {} is locked{hint}",
                quoted(unknown)
            ));
        }

        let mut changes = Vec::new();
        let mut failures = Vec::new();
        let mut file = LockFile::default();
        if keeps_absent || !only.is_empty() {
            file.clone_from(&earlier.file);
        }
        if only.is_empty() {
            file.tools = contents.own_definitions();
            let differences = compare_tools(&earlier.file.tools, &file.tools).into_iter();
            changes.extend(differences.map(|it| format!("this program {it}")));
        } else {
            sources.retain(|(slot, _)| only.contains(&slot.status.name));
        }

        for (slot, listed) in sources {
            let status = &slot.status;
            let label = status.label();
            let locked = earlier.source(slot).cloned();
            let recorded = match listed {
                Some(listed) if listed.tools.is_empty() && slot.may_list_more() => {
                    failures.push(format!(
                        "{label} lists its tools only for a caller; run `lock --caller NAME` for \
                         one who has logged in, or leave it out with `lock.except`"
                    ));
                    locked
                }
                Some(listed) => {
                    let differences = compare_source(&locked.unwrap_or_default(), &listed);
                    changes.extend(differences.iter().map(|it| format!("{label} {it}")));
                    Some(Arc::new(listed))
                }
                None if status.state == SourceState::Disabled => locked,
                None => {
                    let cause = status.error.as_deref().unwrap_or("it has not connected");
                    failures.push(format!("{label} is not recorded anew: {cause}"));
                    locked
                }
            };
            let sources = file.sources_mut(status.source);
            sources.extend(recorded.map(|it| (status.name.clone(), it)));
        }

        let written = Written {
            path: earlier.path.clone(),
            changes: if earlier.exists { changes } else { Vec::new() },
            failures,
        };
        Ok((file, written))
    }
}
