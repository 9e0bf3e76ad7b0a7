//! The keys of `_meta`, and which of them a gateway passes on.

/// The key under which a server gives its name and version.
pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

/// The key that names the subscription which a notification belongs to.
pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// The key that names the task of the revision 2025-11-25 which a message is about.
pub(crate) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// The member of a task's `_meta` that holds the approval by someone else for which it waits.
pub(crate) const AWAITED_APPROVAL: &str = "toolnexus/awaitedApproval";

/// The member of a progress report's `_meta` that names the task behind a call which waits for such
/// an approval. A gateway then polls that task, and need not hold the call open.
pub(crate) const WAITING_TASK: &str = "toolnexus/waitingTask";

/// Whether a member of a request's `_meta` is for whoever finally handles the request, as `baggage`
/// and the keys of vendors are. The protocol's own keys describe one hop, and each hop sets them.
pub(crate) fn is_end_to_end(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, _)) => {
            let second_label = prefix.split('.').nth(1);
            !matches!(second_label, Some("modelcontextprotocol" | "mcp"))
        }
        None => !matches!(key, "progressToken" | "traceparent" | "tracestate"),
    }
}
