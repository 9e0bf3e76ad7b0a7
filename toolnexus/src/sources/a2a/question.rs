//! Reads the question of a peer's task, and tells whether the task still waits for it.

use serde::Deserialize as _;
use serde_json::Value;

use crate::support::ids::{fingerprint, new_id};
use crate::support::json::{plain_text, to_value};
use crate::tool::journal::{PeerTask, StatusMark};
use crate::tool::{Request, RequestKind};
use crate::wire::a2a::{Part, Task, TaskState, TaskStatus};

const MARK_HASH_BYTES: usize = 8;

impl StatusMark {
    /// Marks a status by its content. Some peers make up its ids and its time anew for each reply.
    pub(crate) fn of(status: &TaskStatus) -> Self {
        let message = status.message.as_ref().map(|message| {
            let mut parts = to_value(&message.parts);
            parts.sort_all_objects();
            fingerprint(&[parts.to_string().as_bytes()], MARK_HASH_BYTES)
        });
        Self {
            state: status.state,
            message,
        }
    }

    /// Whether `task` has left this status. Some peers send a status message only in a stream.
    pub(crate) fn is_left_by(&self, task: &Task) -> bool {
        let now = Self::of(&task.status);
        let have_messages = now.message.is_some() && self.message.is_some();
        now.state != self.state || (have_messages && now.message != self.message)
    }
}

/// Says what is wrong with a question that a peer may not ask, after the agent's name.
///
/// A client answers these by itself, with its model or its folders, and no person sees them. A2A
/// has neither, so only an MCP server that was granted them may ask.
pub(crate) fn forbidden_request(request: &Request) -> Option<String> {
    let wanted = match request.kind() {
        RequestKind::Sampling => "a reply from the caller's model",
        RequestKind::Roots => "the caller's folders",
        _ => return None,
    };
    Some(format!(
        "asked for {wanted}, which a peer may not; its task is cancelled"
    ))
}

/// Converts the data of an accepting answer to a part that any agent can read.
pub(super) fn plain_answer(data: Option<&Value>) -> Part {
    match data {
        None => "yes".into(),
        Some(object @ Value::Object(_)) => object.clone().into(),
        Some(other) => plain_text(other).into(),
    }
}

/// The journal's record of a toolnexus agent's task that waits for an approval by someone else.
/// `earlier` is that approval as of the last poll.
pub(super) fn awaited_approval(task: &Task, earlier: Option<&Request>) -> Option<Box<PeerTask>> {
    Some(Box::new(PeerTask {
        task_id: task.id.clone(),
        context_id: task.context_id.clone(),
        request: task.question()?.into_remote_approval(earlier)?,
        remote_id: None,
        mark: None,
    }))
}

/// The journal's record of a task that needs input, with the question to ask our caller.
pub(super) fn waiting_task(task: Task) -> PeerTask {
    // A toolnexus agent sends its whole request as data.
    let remote_request = task
        .status
        .message
        .as_ref()
        .and_then(|message| Request::deserialize(message.data()?).ok());
    let remote_id = remote_request.as_ref().map(|request| request.id.clone());

    let mut request = remote_request.unwrap_or_else(|| {
        let kind = match task.state() {
            TaskState::AuthRequired => RequestKind::Authorization,
            _ => RequestKind::Question,
        };
        Request::new(kind, status_text_or(&task, "The agent needs more input."))
    });
    request.id = new_id();
    request.attempt = 0;

    PeerTask {
        mark: Some(StatusMark::of(&task.status)),
        task_id: task.id,
        context_id: task.context_id,
        request,
        remote_id,
    }
}

/// The text of a task's status message, or `default` if it has none.
pub(super) fn status_text_or(task: &Task, default: &str) -> String {
    let text = task.status.text();
    if text.is_empty() {
        return default.to_owned();
    }
    text
}
