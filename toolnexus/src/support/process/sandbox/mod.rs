//! Confines a child with bubblewrap.
//!
//! The child gets namespaces of its own, in which it sees no other process, has no network, and
//! finds the file system read-only. `mounts` opens and hides the paths that its settings name.
//! Namespaces do not cover a Unix socket in the file system, such as Docker's, so `filter` forbids
//! those. A child that may reach some domains does so through the `proxy`.
//!
//! Whatever cannot be enforced is an error, and the child does not start.

#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "unsupported.rs"
)]
mod linux;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

pub(crate) use linux::warnings;
pub(super) use linux::{Resources, confine};

/// The settings of a sandbox, with variables expanded and each path absolute.
#[derive(Default)]
#[allow(dead_code, reason = "only some systems have a sandbox")]
pub(crate) struct Confinement {
    pub(crate) allow_write: Vec<PathBuf>,
    pub(crate) deny_write: Vec<PathBuf>,
    pub(crate) deny_read: Vec<PathBuf>,
    pub(crate) allowed_domains: Vec<String>,
    pub(crate) denied_domains: Vec<String>,
}

/// A program that is about to be started.
pub(super) struct Command {
    pub(super) program: PathBuf,
    pub(super) arguments: Vec<OsString>,
    /// Its whole environment.
    pub(super) env: BTreeMap<OsString, OsString>,
    pub(super) cwd: PathBuf,
}

/// Returns the line of a child's `stderr` in which bubblewrap says why it has failed.
pub(super) fn setup_failure(stderr: &[String]) -> Option<&str> {
    stderr.iter().find_map(|line| line.strip_prefix("bwrap: "))
}
