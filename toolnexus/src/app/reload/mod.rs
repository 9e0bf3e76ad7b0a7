//! Applies changes in the config files to a toolkit that is in use, and to the apps that serve it.
//!
//! One edit may add a server and the rule that denies it, so a part of an edit can be worse than
//! none. A reload therefore first builds and checks everything, and only then applies it, in an
//! order in which no step allows what neither the old config nor the new one does:
//!
//! 1. The sources that are gone, or that change along with the rules, are taken away.
//! 2. The access rules, the approval rules, the overrides and the lock are replaced, as one change.
//! 3. The tokens are replaced, which ends the streams of those who have lost theirs.
//! 4. The sources that are new or have changed are started.

mod watch;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use watch::Stamps;

use super::warnings::{self, Served};
use crate::config::settings::Merged;
use crate::config::{self, Config, Fingerprints, Loaded};
use crate::serve::admission::Admission;
use crate::serve::policy::{Policy, PolicyParts};
use crate::support::error::{ConfigReport, Error, Problem, fail_on_fatal};
use crate::support::limits::Limits;
use crate::support::protected::protect_config;
use crate::tool::Source;
use crate::toolkit::{Approval, Shaping, SourceState, Toolkit};

const EMPTIED_RULE: &str = "an access rule has an empty list of `callers` or `scopes`, which \
    restricts nobody; remove the rule, or that key if it is to hold for all";

/// The configs of a toolkit, and what is needed to apply them again.
#[derive(Default)]
pub(super) struct ConfigState {
    configs: Vec<Config>,
    pub(super) code: FromCode,
    /// The fingerprints at start-up, when the settings that are never reloaded were read.
    at_start: Fingerprints,
    /// The files as they were before they were last read, so that an edit made during a reading is
    /// noticed.
    last_read: Mutex<Stamps>,
    /// The lock is held throughout a reload, so that reloads do not overlap.
    applied: Mutex<Applied>,
    pub(super) report: Arc<Mutex<ConfigReport>>,
}

/// The settings from code and from the command line, with which those of the configs are combined.
#[derive(Default)]
pub(super) struct FromCode {
    pub(super) limits: Limits,
    pub(super) approval: Approval,
    pub(super) shaping: Shaping,
    pub(super) lock_flag: Option<PathBuf>,
}

impl FromCode {
    pub(super) fn shaping_with(&self, loaded: &Loaded) -> Shaping {
        let mut shaping = self.shaping.clone().and(loaded.settings.shaping.clone());
        shaping.lock.path = self.lock_flag.clone().or(shaping.lock.path);
        shaping
    }
}

/// What the last reload has applied, and to which apps.
#[derive(Default)]
struct Applied {
    fingerprints: Fingerprints,
    policy: PolicyParts,
    limits: Limits,
    apps: Vec<(Weak<Admission>, Arc<Served>)>,
}

impl ConfigState {
    /// Reads the configs for the first time.
    pub(super) fn load(
        configs: Vec<Config>,
        code: FromCode,
        problems: &mut Vec<Problem>,
    ) -> (Arc<Self>, Loaded) {
        let mut state = Self {
            configs,
            code,
            ..Self::default()
        };
        let earlier_problems = problems.len();
        let loaded = state.read(state.stamp_configs(), problems);
        if loaded.settings.has_emptied_rule {
            problems.push(Problem::warning(EMPTIED_RULE));
        }
        state.report.lock().problems = problems[earlier_problems..].to_vec();
        state.at_start = loaded.fingerprints.clone();
        state.applied = Mutex::new(Applied {
            fingerprints: loaded.fingerprints.clone(),
            policy: loaded.settings.policy.clone(),
            limits: loaded.settings.limits_over(state.code.limits.clone()),
            apps: Vec::new(),
        });
        (Arc::new(state), loaded)
    }

    /// Has `make` build the admission of an app from the configs' current policy and limits, and
    /// applies each later reload to it.
    pub(super) fn add_app(
        &self,
        served: Arc<Served>,
        make: impl FnOnce(&PolicyParts, Option<&Limits>) -> Arc<Admission>,
    ) -> Arc<Admission> {
        let mut applied = self.applied.lock();
        let limits = self.has_configs().then_some(&applied.limits);
        let admission = make(&applied.policy, limits);
        applied.apps.retain(|(app, _)| app.strong_count() > 0);
        applied.apps.push((Arc::downgrade(&admission), served));
        admission
    }

    pub(super) fn has_configs(&self) -> bool {
        !self.configs.is_empty()
    }

    fn stamp_configs(&self) -> Stamps {
        Stamps::of(self.configs.iter().filter_map(Config::path))
    }

    /// Reads the configs, whose files had these `stamps` just before.
    fn read(&self, mut stamps: Stamps, problems: &mut Vec<Problem>) -> Loaded {
        self.configs
            .iter()
            .filter_map(Config::path)
            .for_each(protect_config);
        // A file with a secret is known only once it has been read, unless it was read before.
        let last_read = self.last_read.lock().clone();
        let earlier = last_read.renewed();
        let loaded = config::load(&self.configs, problems);
        let mut files = loaded.secret_files();
        files.extend(self.code.shaping_with(&loaded).lock.path);
        for (path, stamp) in Stamps::of(files).0 {
            let before = earlier.0.iter().find(|(known, _)| *known == path);
            stamps.0.push(before.cloned().unwrap_or((path, stamp)));
        }
        *self.last_read.lock() = stamps;
        loaded
    }

    /// Reads the configs again, and fails if they cannot be applied as a whole. It also returns the
    /// problems that do not keep them from that.
    fn read_again(&self, applied: &Fingerprints) -> Result<(Loaded, Vec<Problem>), Error> {
        // An editor empties a file as it saves it, and a pipe can be read only once.
        let stamps = self.stamp_configs();
        if stamps
            .0
            .iter()
            .any(|(_, stamp)| stamp.is_none_or(|stamp| stamp.size == 0))
        {
            *self.last_read.lock() = stamps;
            return Err(Error::setup("a config file is missing or empty"));
        }

        let mut problems = Vec::new();
        let loaded = self.read(stamps, &mut problems);
        let changed = loaded.fingerprints.settings_changed_since(applied);
        let since_start = loaded.fingerprints.settings_changed_since(&self.at_start);
        if changed.has_rules() {
            if let Some(names) = since_start.fixed_tools() {
                problems.push(Problem::error(format!(
                    "the rules have changed together with {names}, which takes a restart; \
                     restart, or take that change back"
                )));
            }
            if loaded.settings.has_emptied_rule {
                problems.push(Problem::error(EMPTIED_RULE));
            }
        }
        // The new policy was written for the new entries too, and might allow too much without
        // them.
        if changed.has_rules_or_callers() {
            for name in broken_entries(&loaded, applied) {
                problems.push(Problem::error(format!(
                    "the policy has changed together with the entry `{name}`, which cannot be used"
                )));
            }
        }
        fail_on_fatal(problems.clone())?;

        problems.extend(
            since_start
                .needing_restart()
                .map(|names| Problem::warning(at_next_start(&names))),
        );
        Ok((loaded, problems))
    }
}

fn at_next_start(names: &str) -> String {
    format!("the changes to {names} take effect at the next start")
}

/// Returns the names of the entries that have changed and cannot be used.
fn broken_entries<'a>(loaded: &'a Loaded, applied: &Fingerprints) -> Vec<&'a str> {
    let current = &loaded.fingerprints;
    let mut servers = changed_entries(&applied.servers, &current.servers);
    servers.retain(|name| loaded.usable_server(name).is_none());
    let mut peers = changed_entries(&applied.peers, &current.peers);
    peers.retain(|name| loaded.usable_peer(name).is_none());
    [servers, peers].concat()
}

/// Returns the names of the broken entries whose confinement has been edited. Any other broken
/// entry keeps its old form, but these might then run with what their owner has just taken away.
fn outdated_confinements<'a>(loaded: &'a Loaded, applied: &Fingerprints) -> Vec<&'a str> {
    let mut names = changed_entries(&applied.confinements, &loaded.fingerprints.confinements);
    names.retain(|name| loaded.usable_server(name).is_none());
    names
}

/// Returns the fingerprints of what runs once `loaded` is applied. An entry that is broken keeps
/// its old form, and so still counts as changed at the next reload.
fn running_after(loaded: &Loaded, applied: &Fingerprints) -> Fingerprints {
    let mut running = loaded.fingerprints.clone();
    for name in broken_entries(loaded, applied) {
        for (new, old) in [
            (&mut running.servers, &applied.servers),
            (&mut running.peers, &applied.peers),
            (&mut running.server_limits, &applied.server_limits),
        ] {
            new.extend(old.get(name).map(|hash| (name.to_owned(), hash.clone())));
        }
    }
    for name in outdated_confinements(loaded, applied) {
        running.servers.remove(name);
    }
    running
}

/// Returns the sorted names of the entries that are new, or whose fingerprints have changed.
fn changed_entries<'a>(
    applied: &HashMap<String, String>,
    current: &'a HashMap<String, String>,
) -> Vec<&'a str> {
    let changed = current
        .iter()
        .filter(|(name, hash)| applied.get(*name) != Some(hash));
    let mut names: Vec<_> = changed.map(|(name, _)| name.as_str()).collect();
    names.sort_unstable();
    names
}

impl Applied {
    /// Builds the new policy of each app that is still running, or fails if one has a mistake.
    fn next_policies(&self, config: &Merged, limits: &Limits) -> Result<Vec<NextPolicy>, Error> {
        let mut problems = Vec::new();
        let mut policies = Vec::new();
        for (admission, served) in &self.apps {
            if let Some(admission) = admission.upgrade() {
                policies.push(NextPolicy {
                    policy: admission.next_policy(&config.policy, limits, &mut problems),
                    admission,
                    served: served.clone(),
                });
            }
        }
        fail_on_fatal(problems)?;
        Ok(policies)
    }
}

/// The policy that one app is about to get.
struct NextPolicy {
    admission: Arc<Admission>,
    served: Arc<Served>,
    policy: Policy,
}

impl Toolkit {
    /// Reads the config files again, and applies their changes as a whole or not at all.
    ///
    /// That covers the MCP servers, the A2A peers, the approval rules, the overrides, the lock file
    /// and the redaction. For each app that serves the toolkit it also covers `auth`, `access`,
    /// `endpoints`, `operators`, `mcpServer.tools` and the rate limits, and it ends the streams of
    /// the callers who lose their access. Other settings take effect at the next start.
    ///
    /// The toolkit also does this by itself whenever a config file changes, or the lock file, or a
    /// file that one of its secrets is read from. Calls in flight finish on their old connections,
    /// and sources that have failed are retried at once. If a single entry is broken and the rules
    /// are unchanged, its source keeps running as it was, unless the edit is to its sandbox or to
    /// what it inherits.
    ///
    /// It blocks while it reads the files, so async code should call it in `spawn_blocking`.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`], and changes nothing, in these cases:
    ///
    /// - A file is missing, empty or not a regular file, or has a fatal problem such as a syntax
    ///   error or a mistake under `toolnexus`.
    /// - The edit would turn authentication off.
    /// - The rules or the callers change while an edited entry is broken.
    /// - The rules change together with tools that take a restart, or a rule has an empty list of
    ///   callers or scopes.
    ///
    /// # Panics
    ///
    /// Panics if it has to start a source outside a tokio runtime.
    pub fn reload(&self) -> Result<(), Error> {
        let state = self.app_inputs().config_state;
        let mut applied = state.applied.lock();
        if !state.has_configs() {
            return Ok(());
        }

        let result = self.apply_configs(&state, &mut applied);
        let mut report = state.report.lock();
        report.rejected = result
            .as_ref()
            .err()
            .map(|error| (jiff::Timestamp::now(), error.to_string()));
        report.problems = result?;
        Ok(())
    }

    /// Does the work of [`reload`](Self::reload), and returns the problems of the new config.
    fn apply_configs(
        &self,
        state: &ConfigState,
        applied: &mut Applied,
    ) -> Result<Vec<Problem>, Error> {
        let (loaded, problems) = state.read_again(&applied.fingerprints)?;
        let limits = loaded.settings.limits_over(state.code.limits.clone());
        let policies = applied.next_policies(&loaded.settings, &limits)?;
        let shaping = state.code.shaping_with(&loaded).prepare();
        let shaping = shaping.map_err(Error::setup)?;

        let old = &applied.fingerprints;
        let new = &loaded.fingerprints;
        let changed = new.settings_changed_since(old);
        if let Some(names) = changed.needing_restart() {
            tracing::warn!("{}", at_next_start(&names));
        }
        let has_new_policy = changed.has_rules_or_callers();
        let has_new_limits = |name: &str| {
            loaded.usable_server(name).is_some()
                && old.server_limits.get(name) != new.server_limits.get(name)
        };
        let unconfined = outdated_confinements(&loaded, old);
        self.detach(|status| status.source == Source::Mcp && unconfined.contains(&&*status.name));
        let servers = self.take_away(Source::Mcp, &old.servers, &new.servers, |name| {
            has_new_policy || has_new_limits(name)
        });
        let peers = self.take_away(Source::A2a, &old.peers, &new.peers, |_| has_new_policy);

        let approval = state
            .code
            .approval
            .clone()
            .and(loaded.settings.approval.clone());
        self.change_policy(approval, shaping, || {
            for next in &policies {
                next.admission.apply_access(&next.policy);
            }
        });
        let mut apps = Vec::new();
        for next in policies {
            next.admission.apply(next.policy);
            apps.push((next.admission.policy(), next.served));
        }

        for server in servers.iter().filter_map(|name| loaded.usable_server(name)) {
            self.add_server(server.clone());
        }
        for peer in peers.iter().filter_map(|name| loaded.usable_peer(name)) {
            self.add_peer(peer.clone());
        }

        warnings::log_when_ready(self, apps.pop());
        applied.fingerprints = running_after(&loaded, &applied.fingerprints);
        applied.limits = limits;
        applied.policy = loaded.settings.policy;
        Ok(problems)
    }

    /// Removes the sources of one kind whose entries are gone. Returns the sorted names of those
    /// that have to be started, because they are new, have changed or have failed.
    ///
    /// A source that has changed usually serves its old tools until it has connected again. One
    /// that `must_stop` does not, since that could allow what the new config forbids.
    fn take_away(
        &self,
        source: Source,
        applied: &HashMap<String, String>,
        current: &HashMap<String, String>,
        must_stop: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        // A source that was added in code has never had an entry, so it stays.
        self.detach(|status| {
            status.source == source
                && applied.contains_key(&status.name)
                && !current.contains_key(&status.name)
        });

        let mut to_start = Vec::new();
        for name in changed_entries(applied, current) {
            if must_stop(name) {
                self.withdraw(source, name);
            }
            to_start.push(name.to_owned());
        }
        for status in self.status() {
            let has_failed = status.source == source && status.state == SourceState::Failed;
            if has_failed && current.contains_key(&status.name) {
                to_start.push(status.name);
            }
        }
        to_start.sort();
        to_start.dedup();
        to_start
    }

    /// Reloads the configs and logs the result, for callers that have nobody to return it to.
    pub(crate) async fn reload_and_log(self) {
        // This fails only if the runtime is shutting down.
        let Ok(result) = tokio::task::spawn_blocking(move || self.reload()).await else {
            return;
        };
        match result {
            Ok(()) => tracing::info!("the config has been read again"),
            Err(error) => tracing::error!("the old config stays: {error}"),
        }
    }
}
