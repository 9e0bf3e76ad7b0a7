//! One entry of `agents`.

use std::path::Path;

use super::entry::Entry;
use super::report::Report;
use super::tree::Member;
use super::vars::vars_for;
use super::{filter, headers};
use crate::sources::a2a::Peer;

pub(super) fn read(
    name: &str,
    member: &Member,
    path: &Path,
    report: &mut Report<'_>,
) -> Option<Peer> {
    let mut entry = Entry::new("agent", name, member, report);
    let card = member
        .text()
        .map(str::to_owned)
        .or(entry.text(&["card", "url"]).map(|(_, card)| card));
    if card.is_none() {
        entry.fail(
            member.at,
            "it has no `card`; give the URL of the agent's card",
        );
    }
    let mut peer = Peer::new(card.unwrap_or_default())
        .name(name)
        .skills(filter::read(&mut entry));
    (peer.origin, peer.vars, peer.enabled, peer.headers) = (
        entry.origin(),
        vars_for(path),
        entry.enabled(),
        headers::read(&mut entry),
    );
    peer = entry
        .duration(&["timeout"], false)
        .into_iter()
        .fold(peer, Peer::timeout);
    peer = entry
        .duration(&["pollEvery"], false)
        .into_iter()
        .fold(peer, Peer::poll_every);
    peer = entry
        .text(&["tenant"])
        .into_iter()
        .fold(peer, |peer, (_, tenant)| peer.tenant(tenant));
    entry.finish(&["name", "description"]).then_some(peer)
}
