//! Applies changes in the config files to a toolkit that is in use.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::config::{self, Config, Fingerprints};
use crate::support::error::{Error, Problem, fail_on_fatal};
use crate::tool::Source;
use crate::toolkit::{SourceState, Toolkit};

/// How often the config files are checked for changes.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The configs of a toolkit, and what is needed to tell how they have changed.
#[derive(Default)]
pub(super) struct ConfigState {
    configs: Vec<Config>,
    /// The fingerprints of the entries as they were last applied. The lock is held throughout a
    /// reload, so that reloads do not overlap.
    fingerprints: Mutex<Fingerprints>,
    /// The stamps of the files from before they were first read, so that an edit made during
    /// start-up is noticed.
    initial_stamps: Vec<Option<FileStamp>>,
}

impl ConfigState {
    /// Reads the configs for the first time.
    pub(super) fn load(
        configs: Vec<Config>,
        problems: &mut Vec<Problem>,
    ) -> (Arc<Self>, config::Loaded) {
        let initial_stamps = file_stamps(&configs);
        let loaded = config::load(&configs, problems);
        let state = Self {
            configs,
            fingerprints: Mutex::new(loaded.fingerprints.clone()),
            initial_stamps,
        };
        (Arc::new(state), loaded)
    }
}

/// The metadata by which a change to a file is noticed.
#[derive(Clone, Copy, PartialEq, Eq)]
struct FileStamp {
    modified: SystemTime,
    size: u64,
}

impl FileStamp {
    /// Returns `None` if `path` is missing or is not a regular file.
    fn of(path: &Path) -> Option<Self> {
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

/// Returns a stamp for each config that is given as a path.
fn file_stamps(configs: &[Config]) -> Vec<Option<FileStamp>> {
    configs
        .iter()
        .filter_map(Config::path)
        .map(FileStamp::of)
        .collect()
}

impl Toolkit {
    /// Reads the config files again, and applies their changes to the MCP servers and A2A peers.
    ///
    /// The toolkit also does this by itself whenever one of the files changes. Calls in flight
    /// finish on their old connections, and sources that have failed are retried at once. If a
    /// single entry is broken, its source keeps running as it was. Changes to the `toolnexus`,
    /// `a2a` and `mcpServer` blocks take effect at the next start.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] if a file is missing, empty or not a regular file, or if it has a
    /// fatal problem such as a syntax error. Nothing is changed in that case.
    ///
    /// # Panics
    ///
    /// Panics if it has to start a source outside a tokio runtime.
    pub fn reload(&self) -> Result<(), Error> {
        let state = self.app_inputs().config_state;
        let mut applied = state.fingerprints.lock();

        // An editor empties a file as it saves it, and a pipe can be read only once.
        let has_content = |stamp: &Option<FileStamp>| stamp.is_some_and(|stamp| stamp.size > 0);
        if !file_stamps(&state.configs).iter().all(has_content) {
            return Err(Error::setup("a config file is missing or empty"));
        }

        let mut problems = Vec::new();
        let mut loaded = config::load(&state.configs, &mut problems);
        fail_on_fatal(problems)?;

        if applied.settings != loaded.fingerprints.settings {
            applied.settings.clone_from(&loaded.fingerprints.settings);
            tracing::warn!(
                "changes under `toolnexus`, `a2a` and `mcpServer` take effect at the next start"
            );
        }

        for name in self.reconcile(
            Source::Mcp,
            &mut applied.servers,
            &loaded.fingerprints.servers,
        ) {
            if let Some(server) = loaded.servers.remove(&name)
                && (!server.enabled || server.verify().is_ok())
            {
                self.add_server(server);
            }
        }
        for name in self.reconcile(Source::A2a, &mut applied.peers, &loaded.fingerprints.peers) {
            if let Some(peer) = loaded.peers.remove(&name)
                && (!peer.enabled || peer.verify().is_ok())
            {
                self.add_peer(peer);
            }
        }
        Ok(())
    }

    /// Compares the fingerprints, by name, of one kind of source, and updates `applied`.
    ///
    /// Removes the sources whose entries are gone. Returns the sorted names of those that have to
    /// be started, because they are new, have changed or have failed.
    fn reconcile(
        &self,
        source: Source,
        applied: &mut HashMap<String, String>,
        current: &HashMap<String, String>,
    ) -> Vec<String> {
        // A source that was added in code has never had an entry, so it stays.
        self.detach(|status| {
            status.source == source
                && applied.contains_key(&status.name)
                && !current.contains_key(&status.name)
        });

        let failed: HashSet<_> = self
            .status()
            .into_iter()
            .filter(|status| status.source == source && status.state == SourceState::Failed)
            .map(|status| status.name)
            .collect();

        let mut to_start = Vec::new();
        for (name, fingerprint) in current {
            if applied.get(name) != Some(fingerprint) || failed.contains(name) {
                to_start.push(name.clone());
            }
        }
        to_start.sort();

        applied.clone_from(current);
        to_start
    }

    /// Reloads the configs and logs the result, for callers that have nobody to return it to.
    pub(crate) fn reload_and_log(&self) {
        match self.reload() {
            Ok(()) => tracing::info!("the config has been read again"),
            Err(error) => tracing::error!("the old config stays: {error}"),
        }
    }

    /// Spawns a task that reloads the config files when they change, until the toolkit is closed.
    ///
    /// The task polls. Unlike file system notifications, that also notices a file that is replaced
    /// through a symlink, and one on a network drive.
    pub(super) fn watch_configs(&self) {
        let state = self.app_inputs().config_state;
        let has_regular_file = state.initial_stamps.iter().any(Option::is_some);
        if !has_regular_file {
            return;
        }

        let upgrade = self.downgrade();
        tokio::spawn(async move {
            let mut last_loaded = state.initial_stamps.clone();
            let mut last_polled = state.initial_stamps.clone();
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                let Some(toolkit) = upgrade() else { return };

                // A file may still be being written, so it is read only once two polls agree.
                let current = file_stamps(&state.configs);
                if current == last_polled && current != last_loaded {
                    last_loaded.clone_from(&current);
                    toolkit.reload_and_log();
                }
                last_polled = current;
            }
        });
    }
}
