//! Notices that a config file, or a file with one of its secrets, has changed.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::task::spawn_blocking;

use crate::toolkit::Toolkit;

/// How often the files are checked for changes.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The metadata by which a change to a file is noticed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FileStamp {
    modified: SystemTime,
    pub(super) size: u64,
}

impl FileStamp {
    /// Returns `None` if `path` is missing or is not a regular file.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let metadata = std::fs::metadata(path).ok()?;
        if !metadata.is_file() {
            return None;
        }
        Some(Self {
            modified: metadata.modified().ok()?,
            size: metadata.len(),
        })
    }
}

/// Some files, each with its stamp at one moment.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Stamps(pub(super) Vec<(PathBuf, Option<FileStamp>)>);

impl Stamps {
    pub(super) fn of<T: AsRef<Path>>(paths: impl IntoIterator<Item = T>) -> Self {
        let stamp = |path: T| (path.as_ref().to_owned(), FileStamp::of(path.as_ref()));
        Self(paths.into_iter().map(stamp).collect())
    }

    /// Returns the stamps that the same files have now.
    pub(super) fn renewed(&self) -> Self {
        Self::of(self.0.iter().map(|(path, _)| path))
    }
}

impl Toolkit {
    /// Spawns a task that reloads the config files when they change, until the toolkit is closed.
    ///
    /// The task polls. Unlike file system notifications, that also notices a file that is replaced
    /// through a symlink, and one on a network drive.
    pub(in crate::app) fn watch_configs(&self) {
        let state = self.app_inputs().config_state;
        let mut last_polled = state.last_read.lock().clone();
        let has_regular_file = last_polled.0.iter().any(|(_, stamp)| stamp.is_some());
        if !has_regular_file {
            return;
        }

        let upgrade = self.downgrade();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                let last_read = state.last_read.lock().clone();
                let polling = spawn_blocking(move || (last_read.renewed(), last_read));
                let Ok((current, last_read)) = polling.await else {
                    return;
                };
                let Some(toolkit) = upgrade() else { return };

                // A file may still be being written, so it is read only once two polls agree.
                if current == last_polled && current != last_read {
                    toolkit.reload_and_log().await;
                }
                last_polled = current;
            }
        });
    }
}
