//! Which paths below `/a2a/` an agent or a tenant can have.

/// The path of the bridge below `/a2a/`. No other fixed agent's path may start with it.
pub(crate) const BRIDGE_PATH: &str = "tools";

/// Whether a segment starts the path of an operation or a card, or is a dot segment. Such a segment
/// cannot name a tenant.
pub(crate) fn is_reserved(segment: &str) -> bool {
    segment.starts_with("message:")
        || matches!(
            segment,
            "tasks" | "extendedAgentCard" | ".well-known" | "agent-card.json" | "." | ".."
        )
}

/// Whether an agent can be served at `path`, which is not percent-encoded.
pub(crate) fn is_usable(path: &str) -> bool {
    let segments: Vec<_> = path.split('/').collect();
    let is_missing = |segment: &&str| matches!(*segment, "" | "." | "..");
    // The first segment is never read as an operation, so it may be a word such as `tasks`.
    segments[0] != BRIDGE_PATH
        && !segments.iter().any(is_missing)
        && !segments[1..].iter().any(|segment| is_reserved(segment))
}
