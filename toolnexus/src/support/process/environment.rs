//! Decides which of this program's environment variables a child gets.

use std::collections::BTreeMap;
use std::ffi::OsString;

use parking_lot::Mutex;

use crate::support::names::matches_any;

/// The variables that a process needs, which a child gets whatever else it inherits.
#[cfg(not(windows))]
const ESSENTIAL: [&str; 2] = ["PATH", "HOME"];
#[cfg(windows)]
const ESSENTIAL: [&str; 10] = [
    "PATH",
    "PATHEXT",
    "COMSPEC",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "USERPROFILE",
    "APPDATA",
    "LOCALAPPDATA",
];

/// The names of the environment variables that hold this program's own secrets, which children do
/// not inherit. It is a global because the environment is one too.
pub(super) static WITHHELD: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Stops children from inheriting the environment variables that `template` reads. A child whose
/// own `env` or `inheritEnv` names one of them still gets it.
#[cfg(feature = "config")]
pub(crate) fn withhold(template: &str) {
    let mut withheld = WITHHELD.lock();
    let names = crate::support::vars::names_in(template);
    withheld.extend(names.into_iter().filter(|name| !is_common(name)));
    withheld.sort();
    withheld.dedup();
}

/// Whether every process has this variable, so that it is nobody's secret.
#[cfg(feature = "config")]
pub(crate) fn is_common(name: &str) -> bool {
    ESSENTIAL.contains(&name) || matches!(name, "HOME" | "USER" | "PWD" | "TMPDIR" | "LANG")
}

/// Which variables a child inherits. In each pattern, `*` stands for any run of characters.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Inheritance {
    /// If this is set, only these and the essential ones.
    pub(crate) only: Option<Vec<String>>,
    pub(crate) never: Vec<String>,
}

impl Inheritance {
    /// Whether the child gets the variable `name`.
    pub(crate) fn passes(&self, name: &str) -> bool {
        // Windows ignores case in the names of variables.
        let is_named =
            |known: &str| known == name || cfg!(windows) && known.eq_ignore_ascii_case(name);
        let only = self.only.as_deref();
        if only.unwrap_or_default().iter().any(|it| is_named(it)) {
            return true;
        }
        let is_wanted = only.is_none_or(|patterns| matches_any(patterns, name));
        (is_wanted || ESSENTIAL.into_iter().any(is_named))
            && !matches_any(&self.never, name)
            && !WITHHELD.lock().iter().any(|it| is_named(it))
    }

    /// Returns the variables that the child inherits.
    pub(super) fn variables(&self) -> BTreeMap<OsString, OsString> {
        let variables = std::env::vars_os();
        variables
            .filter(|(name, _)| self.passes(&name.to_string_lossy()))
            .collect()
    }
}
