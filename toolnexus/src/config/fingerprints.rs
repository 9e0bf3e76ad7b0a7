//! The hashes by which a reload tells what an edit has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::tree::Member;
use crate::support::ids::fingerprint;

const FINGERPRINT_BYTES: usize = 16;

/// The settings that say what callers may use.
const RULES: [&str; 5] = [
    "toolnexus.access",
    "toolnexus.approval",
    "toolnexus.overrides",
    "toolnexus.endpoints",
    "mcpServer.tools",
];
/// The other settings that a reload applies.
const OTHER_POLICY: [&str; 6] = [
    "toolnexus.auth",
    "toolnexus.lock",
    "toolnexus.redact",
    "toolnexus.operators",
    "toolnexus.limits.requestsPerSecond",
    "toolnexus.limits.requestBurst",
];
/// The settings that say what there is to use, but that a reload does not apply.
const FIXED_TOOLS: [&str; 7] = [
    "toolnexus.http",
    "toolnexus.openapi",
    "toolnexus.subagents",
    "toolnexus.builtins",
    "toolnexus.skills",
    "builtins",
    "a2a",
];

/// The fingerprints of all the entries and settings of the configs.
///
/// Broken entries have one too, so that they are not mistaken for entries that were deleted.
#[derive(Default, Clone)]
pub(crate) struct Fingerprints {
    pub(crate) servers: HashMap<String, String>,
    pub(crate) peers: HashMap<String, String>,
    /// For each server, that of the settings which say what a caller gets of it, and as whom.
    pub(crate) server_limits: HashMap<String, String>,
    /// For each server, that of the settings which confine its process.
    pub(crate) confinements: HashMap<String, String>,
    /// By the dotted name of each setting, those of its values in all the files.
    settings: BTreeMap<String, Vec<String>>,
}

/// The names of the settings that differ between two readings of the configs.
pub(crate) struct Changed<'a>(BTreeSet<&'a str>);

impl Fingerprints {
    /// Records a block of settings from the file at `path`.
    pub(super) fn add_block(&mut self, block: &Member, path: &Path) {
        let name = ["toolnexus", "mcpServer", "builtins", "a2a"]
            .into_iter()
            .find(|name| block.is(name))
            .unwrap_or(&block.key);
        self.add_setting(name.to_owned(), block, path);
    }

    fn add_setting(&mut self, name: String, member: &Member, path: &Path) {
        // A reload applies only some members of these.
        if member.is_map() && matches!(&*name, "toolnexus" | "toolnexus.limits" | "mcpServer") {
            for inner in member.members().iter().filter(|inner| !inner.is_comment()) {
                self.add_setting(format!("{name}.{}", inner.key), inner, path);
            }
        } else {
            self.settings
                .entry(name)
                .or_default()
                .push(hash(member, path, ""));
        }
    }

    pub(crate) fn settings_changed_since<'a>(&'a self, earlier: &'a Self) -> Changed<'a> {
        let names = self.settings.keys().chain(earlier.settings.keys());
        let differs = |name: &&String| self.settings.get(*name) != earlier.settings.get(*name);
        Changed(names.filter(differs).map(String::as_str).collect())
    }
}

impl Changed<'_> {
    /// Whether what callers may use, or what needs approval, has changed.
    pub(crate) fn has_rules(&self) -> bool {
        self.0.iter().any(|name| RULES.contains(name))
    }

    /// Whether that has changed, or who may call and with which roles.
    pub(crate) fn has_rules_or_callers(&self) -> bool {
        self.has_rules() || self.0.contains("toolnexus.auth")
    }

    /// The changed settings that take effect only at the next start, as a list for a message.
    pub(crate) fn needing_restart(&self) -> Option<String> {
        self.list(|name| !RULES.contains(&name) && !OTHER_POLICY.contains(&name))
    }

    /// Those among them that add or remove tools or agents, as a list for a message.
    pub(crate) fn fixed_tools(&self) -> Option<String> {
        self.list(|name| FIXED_TOOLS.contains(&name))
    }

    fn list(&self, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let wanted = self.0.iter().filter(|name| is_wanted(name));
        let names: Vec<_> = wanted.map(|name| format!("`{name}`")).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }
}

/// Hashes an entry or a setting together with the path of its file, and with `more` that it depends
/// on.
pub(super) fn hash(member: &Member, path: &Path, more: &str) -> String {
    let json = member.to_value().to_string();
    let parts = [
        path.as_os_str().as_encoded_bytes(),
        json.as_bytes(),
        more.as_bytes(),
    ];
    fingerprint(&parts, FINGERPRINT_BYTES)
}
