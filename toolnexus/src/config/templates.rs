//! Looks through the values of a block for the variables that they read.

use super::tree::{Member, Node};
use crate::support::vars::{Vars, names_in};

/// The keys of the objects in which every value is a secret, whatever its own key is.
const SECRET_MAPS: [&str; 2] = ["tokens", "credentials"];

/// Records the secrets that `member` reads, even if it is turned off or broken. Another server may
/// still inherit its variables.
pub(super) fn note_secrets(member: &Member, vars: &Vars) {
    note_secrets_at(&member.key, member, vars);
}

fn note_secrets_at(place: &str, member: &Member, vars: &Vars) {
    match &member.node {
        Node::Text(template) => vars.note_secrets_in(place, template),
        Node::List(items) => {
            let words: Vec<_> = items.iter().filter_map(Member::text).collect();
            vars.note_secrets_in_command(&words);
            items.iter().for_each(|it| note_secrets_at(place, it, vars));
        }
        Node::Map(members) => {
            let has_only_secrets = SECRET_MAPS.iter().any(|key| member.is(key));
            for inner in members {
                let place = if has_only_secrets {
                    "secret"
                } else {
                    &inner.key
                };
                note_secrets_at(place, inner, vars);
            }
        }
        Node::Null | Node::Bool(_) | Node::Number(_) => {}
    }
}

/// Returns the names of the environment variables that `member` reads.
pub(super) fn variables(member: &Member) -> Vec<String> {
    let inner = member.members().iter().chain(member.items());
    let mut names = member.text().map(names_in).unwrap_or_default();
    names.extend(inner.flat_map(variables));
    names
}
