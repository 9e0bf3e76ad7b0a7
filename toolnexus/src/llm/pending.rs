//! A run that waits for a person.

use serde::{Deserialize, Serialize};

use super::store::Key;
use super::transcript::{interrupted, new_call_id, result_mut};
use super::{Message, Part, Role, ToolCall, ToolResult, Usage};
use crate::tool::{Answer, AnswerError, Request, Suspension};

/// All that is needed to go on with a run once a person has answered, in this process or another.
///
/// Keep it where callers cannot change it: it holds the calls that an answer approves.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pending(pub(super) Box<Paused>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Paused {
    pub(super) conversation: Option<Key>,
    pub(super) first: Job,
    pub(super) others: Vec<Job>,
    pub(super) request: Request,
    pub(super) messages: Vec<Message>,
    pub(super) tally: Tally,
}

/// A call that has no result yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) call: ToolCall,
    pub(super) suspension: Option<Suspension>,
    /// It waits for an answer, and must not run until there is one.
    pub(super) waiting: bool,
}

/// What a run has done so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) turns: u32,
    pub(super) usage: Usage,
    pub(super) call_ids: Vec<String>,
    pub(super) text: String,
    /// Its calls that a summary has taken the place of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) retired: Vec<(ToolCall, ToolResult)>,
}

impl Tally {
    /// The calls of this run in `messages`, each with its result.
    pub(super) fn calls_in(&self, messages: &[Message]) -> Vec<(ToolCall, ToolResult)> {
        let own: std::collections::HashSet<_> = self.call_ids.iter().collect();
        let calls = messages.iter().flat_map(Message::calls).zip(messages.iter().flat_map(Message::results));
        calls.filter(|(call, _)| own.contains(&call.id)).map(|(call, result)| (call.clone(), result.clone())).collect()
    }
}

impl Pending {
    /// The first question.
    pub fn request(&self) -> &Request {
        &self.0.request
    }

    /// Every open question. They can be answered in any order.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        let jobs = std::iter::once(&self.0.first).chain(&self.0.others);
        jobs.filter_map(|job| job.suspension.as_ref()).flat_map(Suspension::requests)
    }
}

impl Job {
    /// The name and the arguments, of the real tool if the call goes through the search.
    pub(super) fn real_call(&self, toolkit: &crate::toolkit::Toolkit) -> (String, serde_json::Value) {
        let (mut name, mut arguments) = (self.call.name.clone(), self.call.arguments.clone());
        toolkit.unwrap_call(&mut name, &mut arguments);
        (name, arguments)
    }

    fn request_id(&self) -> Option<&str> {
        self.suspension.as_ref().map(|suspension| suspension.request().id())
    }
}

/// Records `answer`, and makes `messages` end with the calls that are still open.
pub(super) fn reopen(mut jobs: Vec<Job>, answer: Answer, messages: &mut Vec<Message>) -> Result<Vec<Job>, AnswerError> {
    // A stored conversation knows if a question has been answered already. That must not work twice.
    jobs.retain(|job| {
        result_mut(messages, &job.call.id).is_none_or(|result| result.waiting_on.as_deref() == job.request_id())
    });
    let asked = jobs.iter_mut().find_map(|job| {
        let suspension =
            job.suspension.as_mut().filter(|asked| asked.requests().any(|request| request.id() == answer.id()))?;
        job.waiting = false;
        Some(suspension)
    });
    asked.ok_or_else(|| AnswerError::WrongId(answer.id().to_owned()))?.answer(answer)?;

    let is_last = |job: &Job| messages.last().is_some_and(|last| last.results().any(|result| result.id == job.call.id));
    if !jobs.iter().all(is_last) {
        // The talk has moved on, and a result must directly follow its call: so the call is made anew.
        for job in &mut jobs {
            if let Some(old) = result_mut(messages, &job.call.id) {
                *old = ToolResult::new(&job.call.id, "This call waited for a person, and goes on further down.");
            }
            job.call.id = new_call_id();
        }
        messages.push(Message::new(Role::Assistant, jobs.iter().map(|job| job.call.clone().into()).collect()));
        messages.push(Message::new(Role::Tool, jobs.iter().map(|job| Part::Result(placeholder(job))).collect()));
    }
    for job in &jobs {
        if let Some(result) = result_mut(messages, &job.call.id) {
            *result = placeholder(job);
        }
    }
    Ok(jobs)
}

/// What the transcript says of a call that has not ended.
pub(super) fn placeholder(job: &Job) -> ToolResult {
    match job.suspension.as_ref().filter(|_| job.waiting).map(Suspension::request) {
        Some(request) => ToolResult {
            waiting_on: Some(request.id().to_owned()),
            ..ToolResult::new(
                &job.call.id,
                format!("This call has not finished. It waits for a person to answer: {}", request.prompt()),
            )
        },
        None => interrupted(&job.call),
    }
}
