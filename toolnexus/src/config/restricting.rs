//! Tells whether a key that this program does not know may restrict something in another host.

use heck::ToSnakeCase as _;

use super::entry::is_near_miss;
use super::tree::{Member, normalize};

/// An unknown key with one of these words in it probably restricts something.
const RESTRICTING_WORDS: &str = "allowed allowlist approval approvals blacklist block blocked \
    blocklist confirm confirmation denied deny denylist disallow disallowed exclude excluded \
    permission permissions readonly restrict restricted restrictions sandbox sandboxed whitelist";

/// So does one that is about tools and starts with one of these, or with one of [`EXCLUDING`].
const INCLUDING: [&str; 2] = ["allowed", "available"];

/// A key that starts with one of these and is about tools names those to leave out.
const EXCLUDING: [&str; 7] = [
    "blacklist",
    "block",
    "denied",
    "deny",
    "disable",
    "disallow",
    "exclude",
];

/// A key that starts with one of these words lifts a restriction, as `autoConfirm` does.
const LIFTING_WORDS: [&str; 6] = ["auto", "bypass", "disable", "no", "skip", "without"];

/// Whether ignoring an unknown member might allow what its author has forbidden.
pub(super) fn seems_to_restrict(member: &Member) -> bool {
    let is_set = match member.text() {
        Some(text) => !member.is_off() && !matches!(text, "" | "never"),
        None => !member.items().is_empty() || !member.members().is_empty(),
    };
    is_set && has_restricting_name(&member.key)
}

/// Whether an unknown key seems to list the tools to leave out. The known key that is spelt most
/// like `disallowedTools` is `allowedTools`, which would do the opposite.
pub(super) fn seems_to_exclude_tools(key: &str) -> bool {
    let joined = normalize(key);
    joined.contains("tool") && EXCLUDING.iter().any(|word| joined.starts_with(word))
}

fn has_restricting_name(key: &str) -> bool {
    let joined = normalize(key);
    // A key is often commented out with a leading underscore.
    if key.starts_with('_') || joined.ends_with("reason") || joined.starts_with("alwaysallow") {
        return false;
    }
    let filters = ["includeTools", "enabled_tools", "excludeTools"];
    if filters.iter().any(|name| is_near_miss(key, name))
        || seems_to_exclude_tools(key)
        || joined.contains("tool") && INCLUDING.iter().any(|word| joined.starts_with(word))
    {
        return true;
    }

    let snake_case = key.to_snake_case().replace("read_only", "readonly");
    let words: Vec<_> = snake_case.split('_').collect();
    let restricts = |word: &&str| RESTRICTING_WORDS.split(' ').any(|it| it == *word);
    words.iter().any(restricts) && !LIFTING_WORDS.contains(&words[0])
}
