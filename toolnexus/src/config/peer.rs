//! Reads one entry of `agents` as an A2A peer.

use std::path::Path;

use super::duration::{self, Unit};
use super::entry::Entry;
use super::report::Report;
use super::tree::{Member, Node};
use super::vars::vars_for;
use super::{filter, headers};
use crate::sources::a2a::Peer;
use crate::support::names::kebab_case;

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

    if let Some(timeout) = duration::read(&mut entry, &["timeout"], Unit::Milliseconds, &peer.vars)
    {
        peer = peer.timeout(timeout);
    }
    if let Some(interval) =
        duration::read(&mut entry, &["pollEvery"], Unit::Milliseconds, &peer.vars)
    {
        peer = peer.poll_every(interval);
    }
    if let Some(tenant) = entry.text(&["tenant"]) {
        peer = peer.tenant(tenant);
    }

    if let Some(member) = entry.take(&["extensions"]) {
        peer.extensions = entry.list(member);
    }
    peer.served_path = read_served_path(name, &mut entry);
    peer.card_keys = read_card_keys(&mut entry);

    let is_usable = entry.finish(&IGNORED_KEYS);
    is_usable.then_some(peer)
}

/// Reads `serve`, which is a path, or `true` for the entry's name in kebab case.
fn read_served_path(name: &str, entry: &mut Entry<'_, '_, '_>) -> Option<String> {
    let member = entry.take(&["serve"])?;
    if let Some(is_served) = member.flag() {
        return is_served.then(|| kebab_case(name));
    }
    let path = member.text();
    if path.is_none() {
        entry.fail_type(member, "`true`, `false` or a path");
    }
    Some(path?.trim().trim_matches('/').to_owned())
}

/// Reads `verifyKeys`, which is one key or a list. A key is a string, or a JSON Web Key or a set of
/// them as an object.
///
/// A mistake here would leave the card unchecked, so it fails the entry and is never ignored.
fn read_card_keys(entry: &mut Entry<'_, '_, '_>) -> Vec<String> {
    let mut keys = Vec::new();
    for member in entry.take_all(&["verifyKeys"]) {
        let items = match &member.node {
            Node::List(items) => items,
            _ => std::slice::from_ref(member),
        };
        if items.is_empty() {
            entry.fail_type(member, "a key, or a list with at least one key");
        }
        for item in items {
            keys.push(match item.text() {
                Some(text) => text.to_owned(),
                None => item.to_value().to_string(),
            });
        }
    }
    entry.fail_near_misses("verifyKeys");
    keys
}
