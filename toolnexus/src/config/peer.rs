//! Reads one entry of `agents` as an A2A peer.

use std::path::Path;

use super::duration::{self, Unit};
use super::entry::Entry;
use super::report::Report;
use super::tree::Member;
use super::vars::vars_for;
use super::{filter, headers};
use crate::sources::a2a::Peer;

/// Keys that have no effect here, and get no warning.
const IGNORED_KEYS: [&str; 2] = ["name", "description"];

/// Reads the peer called `name`, from an object or from just the URL of its card. Returns `None`
/// if the entry is broken.
pub(super) fn read(
    name: &str,
    member: &Member,
    path: &Path,
    report: &mut Report<'_>,
) -> Option<Peer> {
    let mut entry = Entry::new("agent", name, member, report);
    let card = match member.text() {
        Some(url) => Some(url.to_owned()),
        None => entry.text(&["card", "url"]),
    };
    if card.is_none() {
        entry.fail(
            member.offset,
            "it has no `card`; give the URL of the agent's card",
        );
    }

    let mut peer = Peer::new(card.unwrap_or_default())
        .name(name)
        .skills(filter::read(&mut entry));
    peer.origin = entry.location();
    peer.vars = vars_for(path);
    peer.enabled = entry.enabled();
    peer.headers = headers::read(&mut entry);

    if let Some(timeout) = duration::read(&mut entry, &["timeout"], Unit::Milliseconds) {
        peer = peer.timeout(timeout);
    }
    if let Some(interval) = duration::read(&mut entry, &["pollEvery"], Unit::Milliseconds) {
        peer = peer.poll_every(interval);
    }
    if let Some(tenant) = entry.text(&["tenant"]) {
        peer = peer.tenant(tenant);
    }

    let is_usable = entry.finish(&IGNORED_KEYS);
    is_usable.then_some(peer)
}
