//! Tells by its keys what a member of a config file is.

use crate::config::tree::{Member, plain};

/// Whether it says how to reach a server.
pub(super) fn is_server(member: &Member) -> bool {
    ["command", "url", "serverUrl", "httpUrl", "uri", "transport"]
        .iter()
        .any(|key| member.get(key).is_some())
}

/// Whether it is another program's setting that only happens to have a `command`, such as a status
/// line.
pub(super) fn is_foreign(member: &Member) -> bool {
    member.key.contains('.') && member.get("args").is_none() && member.get("url").is_none()
        || ["statusLine", "fileSuggestion", "formatter", "terminal"]
            .iter()
            .any(|key| member.is(key))
        || member.get("type").and_then(Member::text) == Some("command")
}

/// Whether it was meant as one, though it may be broken.
pub(super) fn resembles_server(member: &Member) -> bool {
    let is_typo = |inner: &Member| {
        strsim::damerau_levenshtein(
            &plain(&crate::support::messages::clip(&inner.key, 20)),
            "command",
        ) == 1
            && !inner.is("commands")
    };
    is_server(member) || member.get("args").is_some() || member.members().iter().any(is_typo)
}
