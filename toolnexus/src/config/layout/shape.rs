//! Guesses from its keys what a member of a config file is.
//!
//! A file may be another program's general settings, so a member's position alone does not tell.

use crate::config::tree::{Member, normalize};
use crate::support::messages::clip;

/// Keys are clipped to this length before they are compared, which bounds the cost of a long one.
const MAX_COMPARED_LENGTH: usize = 20;

/// The most edits by which a key can differ from a name and still count as a typo of it.
const MAX_TYPO_EDITS: usize = 2;

/// Whether `member` says how to reach a server.
pub(super) fn is_server(member: &Member) -> bool {
    member.has_any(&["command", "url", "serverUrl", "httpUrl", "uri", "transport"])
}

/// Whether one of the members of `member` is a server.
pub(super) fn contains_server(member: &Member) -> bool {
    member.members().iter().any(is_server)
}

/// Whether `member` was probably meant as a server, even if it is broken.
pub(super) fn resembles_server(member: &Member) -> bool {
    is_server(member) || member.has("args") || member.members().iter().any(is_misspelt_command)
}

/// Whether `member` has so many of a server's keys that it can be nothing else.
pub(super) fn is_clearly_server(member: &Member) -> bool {
    (member.has("command") && member.has("args")) || (member.has("type") && member.has("url"))
}

/// Whether the `root` of a file is itself the entry of one server.
pub(super) fn is_bare_server(root: &Member) -> bool {
    ["command", "url", "serverUrl", "httpUrl"]
        .iter()
        .filter_map(|key| root.get(key))
        .any(|member| !member.is_map())
}

/// Whether `member` is another program's setting that merely happens to have a `command`, such as
/// a status line.
pub(super) fn is_foreign(member: &Member) -> bool {
    let is_dotted_setting = member.key.contains('.') && !member.has_any(&["args", "url"]);
    let is_known_setting = ["statusLine", "fileSuggestion", "formatter", "terminal"]
        .iter()
        .any(|key| member.is(key));
    let has_type_command = member.get("type").and_then(Member::text) == Some("command");
    is_dotted_setting || is_known_setting || has_type_command
}

/// Whether a member of `agents` is an A2A peer. Other programs list agents there too, which are
/// not peers and have no card.
pub(super) fn is_peer(member: &Member) -> bool {
    let is_url = member.text().is_some_and(|text| text.contains("://"));
    is_url || member.has_any(&["card", "url", "headers", "pollEvery"])
}

/// Whether a member of `agents` is one of the settings that Codex and Gemini keep there.
pub(super) fn is_agent_setting(member: &Member) -> bool {
    member.text().is_some() || member.is("overrides") || member.has("config_file")
}

/// Whether the normalized `key` is `name`, or a typo of it.
pub(super) fn is_close_to(key: &str, name: &str) -> bool {
    strsim::damerau_levenshtein(&clip(key, MAX_COMPARED_LENGTH), name) <= MAX_TYPO_EDITS
}

fn is_misspelt_command(member: &Member) -> bool {
    let key = normalize(&clip(&member.key, MAX_COMPARED_LENGTH));
    strsim::damerau_levenshtein(&key, "command") == 1 && !member.is("commands")
}
