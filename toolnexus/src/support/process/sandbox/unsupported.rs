//! Refuses to start a confined child on a system that has no sandbox.

use super::{Command, Confinement};

pub(in crate::support::process) enum Resources {}

pub(in crate::support::process) fn confine(
    _: Command,
    _: &Confinement,
    _: &str,
) -> Result<(Command, Resources), String> {
    Err("it needs bubblewrap, on Linux for x86-64 or ARM64".into())
}

pub(crate) fn warnings(_: &Confinement) -> Vec<String> {
    Vec::new()
}
