//! Applies a change to the config files while the toolkit is in use.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::config::{self, Config, Prints};
use crate::support::error::{Error, Problem, settle};
use crate::tool::Source;
use crate::toolkit::{SourceState, Toolkit};

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// The configs of a toolkit, and what they said when they were last applied.
#[derive(Default)]
pub(crate) struct Applied {
    configs: Vec<Config>,
    prints: Mutex<Prints>,
    /// The files' times and sizes, from before they were first read.
    stamps: Vec<Option<(SystemTime, u64)>>,
}

fn stamps(configs: &[Config]) -> Vec<Option<(SystemTime, u64)>> {
    let stamp = |path| {
        std::fs::metadata(path)
            .ok()
            .filter(std::fs::Metadata::is_file)
            .and_then(|file| Some((file.modified().ok()?, file.len())))
    };
    configs.iter().filter_map(Config::path).map(stamp).collect()
}

impl Applied {
    pub(super) fn load(
        configs: Vec<Config>,
        problems: &mut Vec<Problem>,
    ) -> (Arc<Self>, config::Loaded) {
        let (stamps, loaded) = (stamps(&configs), config::load(&configs, problems));
        (
            Arc::new(Self {
                configs,
                prints: Mutex::new(loaded.prints.clone()),
                stamps,
            }),
            loaded,
        )
    }
}

impl Toolkit {
    /// Reads the config files again, as happens by itself when one changes, and applies what is new
    /// about servers and peers. Calls in flight finish on the old connection, and sources that have
    /// failed are tried at once.
    ///
    /// A file that is broken changes nothing, and an entry that is broken keeps its old form.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn reload(&self) -> Result<(), Error> {
        let (applied, mut problems) = (self.provisions().applied, Vec::new());
        let mut known = applied.prints.lock();
        // An editor empties a file as it saves it, and a pipe can be read only once.
        if stamps(&applied.configs)
            .iter()
            .any(|stamp| stamp.is_none_or(|(_, size)| size == 0))
        {
            return Err(Error::setup("a config file is missing or empty"));
        }
        let mut loaded = config::load(&applied.configs, &mut problems);
        settle(problems)?;
        if std::mem::replace(&mut known.own, loaded.prints.own.clone()) != loaded.prints.own {
            tracing::warn!(
                "changes under `toolnexus`, `a2a` and `mcpServer` take effect at the next start"
            );
        }
        for name in self.changed(Source::Mcp, &mut known.servers, &loaded.prints.servers) {
            let usable = loaded
                .servers
                .remove(&name)
                .filter(|server| !server.enabled || server.verify().is_ok());
            usable
                .into_iter()
                .for_each(|server| self.add_server(server));
        }
        for name in self.changed(Source::A2a, &mut known.peers, &loaded.prints.peers) {
            let usable = loaded
                .peers
                .remove(&name)
                .filter(|peer| !peer.enabled || peer.verify().is_ok());
            usable.into_iter().for_each(|peer| self.add_peer(peer));
        }
        Ok(())
    }

    /// Drops the sources whose entries have gone, and names those to start anew.
    fn changed(
        &self,
        source: Source,
        known: &mut HashMap<String, String>,
        now: &HashMap<String, String>,
    ) -> Vec<String> {
        self.detach(|status| {
            status.source == source
                && known.contains_key(&status.name)
                && !now.contains_key(&status.name)
        });
        let failed: Vec<_> = self
            .status()
            .into_iter()
            .filter(|status| status.source == source && status.state == SourceState::Failed)
            .collect();
        let is_due = |(name, print): &(&String, &String)| {
            known.get(*name) != Some(*print) || failed.iter().any(|status| status.name == **name)
        };
        let mut due: Vec<_> = now
            .iter()
            .filter(is_due)
            .map(|(name, _)| name.clone())
            .collect();
        due.sort();
        known.clone_from(now);
        due
    }

    pub(crate) fn reload_and_log(&self) {
        match self.reload() {
            Ok(()) => tracing::info!("the config has been read again"),
            Err(error) => tracing::error!("the old config stays: {error}"),
        }
    }

    /// Looks at the files for as long as the toolkit is open. Unlike a notification from the
    /// system, that also sees a file replaced through a symlink, and one on a network drive.
    pub(super) fn watch_configs(&self) {
        let (applied, toolkit) = (self.provisions().applied, self.downgrade());
        if applied.stamps.iter().flatten().next().is_none() {
            return;
        }
        tokio::spawn(async move {
            let (mut read, mut seen) = (applied.stamps.clone(), applied.stamps.clone());
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                let Some(toolkit) = toolkit() else { return };
                // A file that is still being written is left until it has been the same twice.
                if std::mem::replace(&mut seen, stamps(&applied.configs)) == seen && seen != read {
                    read.clone_from(&seen);
                    toolkit.reload_and_log();
                }
            }
        });
    }
}
