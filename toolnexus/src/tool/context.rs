//! What a running tool knows of its call, and how it reaches the caller.

use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::arguments::decode;
use super::form::typed_value;
use super::{Abilities, Answer, Audience, Request, RequestKind, Suspension, Unanswered};
use crate::auth::Caller;
use crate::schema;
use crate::text::{fingerprint, new_id};

/// Answers that one call may use up. A tool whose prompt changes on each run would ask for ever.
const MAX_ANSWERS: usize = 64;
/// Answers that may fail to fit one question.
const MAX_ATTEMPTS: usize = 3;

/// One call's link to its caller: who they are, cancellation, progress and questions.
///
/// Take it as a parameter of a tool. `Context::default()` is an anonymous call, good for tests. Use
/// a new one for each call.
///
/// # Questions run the tool again
///
/// [`approve`](Self::approve) and [`ask`](Self::ask) do not block. Without an answer they suspend
/// the call, and once there is one **the tool runs again from its first line**, this time getting
/// the answer. So ask first and act afterwards, and ask the same words on each run: an answer
/// counts only for the very question it was given to.
#[derive(Clone, Default)]
pub struct Context {
    caller: Caller,
    cancellation: CancellationToken,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub(crate) audience: Audience,
    dialogue: Arc<Mutex<Dialogue>>,
}

#[derive(Default)]
struct Dialogue {
    salt: Option<String>,
    answers: Vec<Answer>,
    open: Vec<Request>,
    memo: Option<Value>,
    asked: usize,
    /// How many questions the run before this one came to.
    asked_before: usize,
    wants_task: bool,
    /// The answers to the approvals that the run before left open, until they are audited.
    decided: Vec<Answer>,
}

/// How far a call has come.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Work done so far, in any unit. It should grow with each report.
    pub done: f64,
    /// All the work, if known.
    pub total: Option<f64>,
    /// What is going on. It may be empty.
    pub message: String,
    /// The call has become a task on the server behind the tool.
    pub(crate) of_task: bool,
}

impl Context {
    pub(crate) fn new(caller: Caller, cancellation: CancellationToken) -> Self {
        Self { caller, cancellation, on_progress: None, audience: Audience::default(), dialogue: Arc::default() }
    }

    /// Sets who is calling.
    #[must_use]
    pub fn with_caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Lets `token` cancel the call.
    #[must_use]
    pub fn with_cancellation(self, token: CancellationToken) -> Self {
        Self { cancellation: token, ..self }
    }

    /// Receives the tool's progress reports. The callback must not block.
    #[must_use]
    pub fn with_progress(self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(callback)), ..self }
    }

    /// Says that nobody can answer a question, so MCP servers are not invited to ask one.
    #[must_use]
    pub fn unattended(self) -> Self {
        Self { audience: Audience { abilities: Abilities::default(), ..self.audience }, ..self }
    }

    /// Continues a suspended call. Make that call again with the same arguments.
    #[must_use]
    pub fn resuming(self, suspension: Suspension) -> Self {
        let approvals = suspension.requests().filter(|request| request.kind() == RequestKind::Approval);
        let decided = approvals
            .filter_map(|request| suspension.answers.iter().rfind(|answer| answer.id() == request.id).cloned())
            .collect();
        let Suspension { answers, memo, salt, asked, .. } = suspension;
        let dialogue =
            Dialogue { salt: Some(salt), answers, memo, asked_before: asked, decided, ..Dialogue::default() };
        Self { dialogue: Arc::new(Mutex::new(dialogue)), ..self }
    }

    /// Who is calling.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Whether the caller has given up or the time has run out.
    ///
    /// An async tool is simply dropped at that point. A sync tool must look.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Waits until the call is cancelled.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    /// The token behind [`is_cancelled`](Self::is_cancelled), to hand to work started elsewhere.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    /// Tells the caller how far the work has come, if they want to know.
    pub fn progress(&self, done: impl Into<f64>, total: Option<f64>, message: impl Into<String>) {
        if self.on_progress.is_some() {
            self.report(Progress { done: done.into(), total, message: message.into(), of_task: false });
        }
    }

    pub(crate) fn report(&self, progress: Progress) {
        if let Some(report) = &self.on_progress {
            report(progress);
        }
    }

    /// Goes on only once a person has said yes.
    pub fn approve(&self, prompt: impl Into<String>) -> Result<(), Unanswered> {
        self.request(Request::new(RequestKind::Approval, prompt)).map(drop)
    }

    /// Asks a person for a value. An answer that does not fit is asked for again, twice at most.
    ///
    /// Never ask for a secret this way: the answer passes through clients, models and stores.
    pub fn ask<T: DeserializeOwned + JsonSchema>(&self, prompt: impl Into<String>) -> Result<T, Unanswered> {
        let request = Request::new(RequestKind::Input, prompt).with_data(json!({ "schema": schema::input_of::<T>() }));
        self.converse(request, |answer| {
            let data = answer.data().unwrap_or(&Value::Null);
            decode(data, "")
                .or_else(|cause| data.as_str().and_then(typed_value).map_or(Err(cause), |typed| decode(&typed, "")))
        })
    }

    /// Goes on only as a task, where the caller is an MCP client of 2026-07-28 or later.
    ///
    /// The tool runs again inside the new task, with the answers so far. A client that cannot follow
    /// a task gets the protocol's error. For any other caller this does nothing.
    pub fn require_task(&self) -> Result<(), Unanswered> {
        if !self.audience.is_outside_task {
            return Ok(());
        }
        let mut dialogue = self.dialogue.lock();
        dialogue.wants_task = true;
        Err(dialogue.open(Request::new(RequestKind::Approval, "Go on as a task?")))
    }

    /// Puts any kind of request to a person, and gives their answer if it was not a no.
    pub fn request(&self, request: Request) -> Result<Answer, Unanswered> {
        self.converse(request, |answer| Ok(answer.clone()))
    }

    pub(super) fn converse<T>(
        &self,
        mut request: Request,
        read: impl Fn(&Answer) -> Result<T, String>,
    ) -> Result<T, Unanswered> {
        let mut dialogue = self.dialogue.lock();
        dialogue.asked += 1;
        let identity = format!("{} {:?} {}", dialogue.asked, request.kind(), request.prompt);
        request.id = fingerprint(&[dialogue.salt.get_or_insert_with(new_id).as_bytes(), identity.as_bytes()], 12);

        let given: Vec<_> = dialogue.answers.iter().filter(|answer| answer.id() == request.id).collect();
        if let Some(answer) = given.last() {
            if !answer.is_ok() {
                return Err(Unanswered::Declined { prompt: request.prompt, reason: answer.reason().map(Into::into) });
            }
            let cause = match read(answer) {
                Ok(value) => return Ok(value),
                Err(cause) => cause,
            };
            request.prompt = format!("{} (That answer did not fit: {cause}.)", request.prompt);
            if given.len() >= MAX_ATTEMPTS {
                return Err(Unanswered::Unusable(request.prompt));
            }
        }
        Err(dialogue.open(request))
    }

    /// The questions that this run left open, if any.
    pub(crate) fn suspension(&self) -> Option<Suspension> {
        let dialogue = self.dialogue.lock();
        let (request, more) = dialogue.open.split_first()?;
        Some(Suspension {
            request: request.clone(),
            more: more.to_vec(),
            answers: dialogue.answers.clone(),
            memo: dialogue.memo.clone(),
            salt: dialogue.salt.clone().unwrap_or_else(new_id),
            asked: dialogue.asked,
        })
    }

    pub(crate) fn take_decisions(&self) -> Vec<Answer> {
        std::mem::take(&mut self.dialogue.lock().decided)
    }

    /// Whether the code now running already ran before the last question.
    pub(crate) fn is_replaying(&self) -> bool {
        let dialogue = self.dialogue.lock();
        dialogue.asked < dialogue.asked_before
    }
}

/// For work that goes on from where it stopped and must not run again, such as an upstream call.
impl Context {
    /// Whether the run stopped at [`Context::require_task`].
    pub(crate) fn wants_task(&self) -> bool {
        self.dialogue.lock().wants_task
    }

    /// Suspends on `request`, whose id is kept. The next run gets `memo` from [`Context::recall`].
    pub(crate) fn suspend(&self, request: Request, memo: &impl serde::Serialize) -> Unanswered {
        self.remember(memo);
        self.put(request)
    }

    pub(crate) fn put(&self, request: Request) -> Unanswered {
        self.dialogue.lock().open(request)
    }

    /// Lets the run end after all, since nobody can answer what it asked.
    pub(crate) fn withdraw_questions(&self) {
        self.dialogue.lock().open.clear();
    }

    pub(crate) fn remember(&self, memo: &impl serde::Serialize) {
        self.dialogue.lock().memo = Some(crate::jsonrpc::to_value(memo));
    }

    /// The memo of the run before, which can be taken once.
    pub(crate) fn recall<T: DeserializeOwned>(&self) -> Option<T> {
        let mut dialogue = self.dialogue.lock();
        let memo = T::deserialize(dialogue.memo.as_ref()?).ok()?;
        dialogue.memo = None;
        Some(memo)
    }

    pub(crate) fn answer_to(&self, request: &Request) -> Option<Answer> {
        self.dialogue.lock().answers.iter().rfind(|answer| answer.id() == request.id).cloned()
    }
}

impl Dialogue {
    fn open(&mut self, request: Request) -> Unanswered {
        if self.answers.len() + self.open.len() >= MAX_ANSWERS {
            return Unanswered::Unusable(format!(
                "the call asked more than {MAX_ANSWERS} questions; a prompt must be the same on each run"
            ));
        }
        self.open.push(request);
        Unanswered::Pending
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("caller", &self.caller).finish_non_exhaustive()
    }
}
