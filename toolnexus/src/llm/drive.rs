//! The loop itself. It first replays the turns that its journal has, and then asks the model for
//! more.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::Instrument as _;

use super::calls::{Fresh, Turn};
use super::client::paragraphs;
use super::history::{History, Identity};
use super::pending::Paused;
use super::record::{End, Record, RecordedTurn, call_key};
use super::run::Plan;
use super::store::Key;
use super::transcript::admit;
use super::typed::Wanted;
use super::{
    Failure, Limit, Message, Meter, ModelError, ModelRequest, Part, Pending, Role, RunError,
    RunResult, Status, TextSink, ToolCall, ToolResult, Usage, long_output,
};
use crate::support::messages::quoted;
use crate::support::trace;
use crate::tool::journal::{Carrier, Entry, Fact, Journal, Log, State, Waits};
use crate::tool::{Answer, AnswerError, Context, Suspension};
use crate::toolkit::Toolkit;

/// What a run starts from, beside its journal.
#[derive(Clone)]
pub(super) struct Beginning {
    pub(super) conversation: Option<Key>,
    pub(super) history: Vec<Message>,
    /// A run of format version 1 has its prompt in its history.
    pub(super) prompt: Option<Message>,
    pub(super) resumed: Option<Resumed>,
}

/// The run goes on from a `Pending`.
#[derive(Clone)]
pub(super) struct Resumed {
    pub(super) answer: Option<Answer>,
}

/// Where the loop has stopped.
pub(super) enum Stop {
    Done,
    Waiting(Waits),
    Incomplete(Limit),
}

pub(super) struct Driver<'a> {
    pub(super) plan: &'a Plan,
    /// That of the run's calls. Its token is cancelled by the caller or by the time limit.
    pub(super) cx: Context,
    pub(super) record: Record,
    pub(super) history: History,
    pub(super) meter: Arc<Meter>,
    /// The calls of the run, each with its result so far.
    pub(super) calls: Vec<(ToolCall, ToolResult)>,
    /// The text of the latest reply.
    text: String,
    /// How an earlier run has ended it. This one then only replays.
    pub(super) end: Option<End>,
    /// It is replayed only to clean up.
    is_given_up: bool,
}

/// Runs the loop on a journal of its own, which a `Pending` carries.
pub(super) async fn drive_alone(
    plan: Plan,
    mut beginning: Beginning,
    entries: Vec<Entry>,
) -> Result<RunResult, RunError> {
    let log = Log::new(Carrier::Caller, entries);
    log.set_limit(plan.toolkit.settings().limits.journal_bytes);
    let cx = Context::new(
        plan.caller.clone(),
        plan.cancellation.clone(),
        Journal::new(log.clone()),
    );
    let mut driver = Driver::new(&plan, &cx);
    let status = driver.drive(&mut beginning).await.map(|stop| match stop {
        Stop::Done => Status::Done,
        Stop::Incomplete(limit) => Status::Incomplete(limit),
        // Such a journal sleeps in this process, so what the run waits for is a person.
        Stop::Waiting(waits) => Status::Pending(Pending(Box::new(Paused {
            conversation: beginning.conversation,
            history: driver.history.base().to_vec(),
            prompt: beginning.prompt,
            suspension: Suspension::new(waits, log.entries()),
        }))),
    });
    driver.into_result(status)
}

impl<'a> Driver<'a> {
    /// `cx` has the run's journal, and a token that cancels the run.
    pub(super) fn new(plan: &'a Plan, cx: &Context) -> Self {
        let record = Record(cx.journal.clone());
        let meter = Meter::new(&plan.client, plan.budget.clone());
        let (turns, usage) = record.spent();
        meter.restore(turns, usage);
        let mut cx = Context::new(
            plan.caller.clone(),
            cx.cancellation().child_token(),
            cx.journal.clone(),
        );
        if !plan.attended {
            cx = cx.unattended();
        }
        cx.delegation.run = Some(meter.clone());
        let is_given_up = cx.journal.is_unwinding();
        let end = record.end();
        Self {
            plan,
            cx,
            record,
            history: History::default(),
            meter,
            calls: Vec::new(),
            text: String::new(),
            end,
            is_given_up,
        }
    }

    /// Takes the run as far as it can go. The history is taken out of `beginning`.
    pub(super) async fn drive(&mut self, beginning: &mut Beginning) -> Result<Stop, Failure> {
        let plan = self.plan;
        let stop = self.cx.cancellation().clone();
        let has_timed_out = AtomicBool::new(false);
        let limits = async {
            let timeout = async {
                match plan.client.timeout {
                    Some(limit) => tokio::time::sleep(limit).await,
                    None => std::future::pending().await,
                }
            };
            let timed_out = plan.cancellation.run_until_cancelled(timeout).await;
            has_timed_out.store(
                timed_out.is_some() && !stop.is_cancelled(),
                Ordering::Relaxed,
            );
            stop.cancel();
            std::future::pending().await
        };
        let mut stopped = {
            let running = pin!(self.run(beginning));
            tokio::select! {
                biased;
                never = limits => never,
                stopped = running.instrument(trace::run()) => stopped,
            }
        };
        if let Ok(Stop::Incomplete(limit @ Limit::Cancelled)) = &mut stopped
            && has_timed_out.into_inner()
        {
            *limit = Limit::Time;
        }
        stopped
    }

    pub(super) fn into_result(
        self,
        status: Result<Status, Failure>,
    ) -> Result<RunResult, RunError> {
        let messages = self.history.into_messages();
        let (turns, usage) = self.meter.read();
        match status {
            Ok(status) => Ok(RunResult {
                text: self.text,
                status,
                messages,
                calls: self.calls,
                turns,
                usage,
            }),
            Err(failure) => Err(RunError { failure, messages }),
        }
    }

    async fn run(&mut self, beginning: &mut Beginning) -> Result<Stop, Failure> {
        let mut recorded = self.record.replies().into_iter();
        if !self.open(beginning, recorded.as_slice()).await? {
            return Ok(Stop::Incomplete(Limit::Cancelled));
        }
        let mut note = None;
        let mut was_cut = false;
        let mut corrections = 0;
        let mut number = 0;
        loop {
            number += 1;
            let turn = match recorded.next() {
                Some(reply) => self.replay_turn(reply, note),
                None => match self.new_turn(number, note).await? {
                    Ok(turn) => turn,
                    Err(limit) => return Ok(Stop::Incomplete(limit)),
                },
            };
            let has_calls = !turn.calls.is_empty();
            // A later reply shows that this turn was saved, and that all its calls have ended.
            if let Some(stop) = self.execute(number, &turn, recorded.len() == 0).await? {
                return Ok(stop);
            }

            let cut_before = std::mem::replace(&mut was_cut, turn.dropped.is_some());
            let unfit = || {
                self.plan
                    .wanted
                    .as_ref()
                    .and_then(|wanted| (wanted.check)(wanted, &self.text).err())
            };
            note = match &turn.dropped {
                Some(_) if cut_before && !has_calls => return Ok(Stop::Incomplete(Limit::Output)),
                Some(name) => Some(format!(
                    "Your call to {} was cut off or was not valid JSON, and was not run. Make it again, shorter if you can.",
                    quoted(name)
                )),
                None if has_calls => None,
                None if turn.cut_off => return Ok(Stop::Incomplete(Limit::Output)),
                None => match unfit().filter(|_| corrections < Wanted::RETRIES) {
                    Some(cause) => {
                        corrections += 1;
                        Some(format!(
                            "That does not fit the schema: {cause}. Answer again, with only the JSON."
                        ))
                    }
                    None => return Ok(Stop::Done),
                },
            };
        }
    }

    /// Loads the conversation, and adds the prompt or the answer. Returns false if the run is
    /// stopped first.
    async fn open(
        &mut self,
        beginning: &mut Beginning,
        replies: &[RecordedTurn],
    ) -> Result<bool, Failure> {
        let journal = &self.cx.journal;
        let conversations = &self.plan.client.conversations;
        let mut held = None;
        let stored = match &beginning.conversation {
            None => Vec::new(),
            Some(key) if self.end.is_some() => {
                conversations.store.load(&key.scope, &key.id).await?
            }
            // The undos of a task must not wait for whoever has the conversation now.
            Some(_) if self.is_given_up && beginning.resumed.is_none() => Vec::new(),
            Some(key) => match self
                .cx
                .cancellation()
                .run_until_cancelled(conversations.hold(key.clone()))
                .await
            {
                Some(hold) => held.insert(hold?).load().await?,
                // What the journal has must still be replayed, to be cleaned up.
                None if !replies.is_empty() => Vec::new(),
                None => return Ok(false),
            },
        };
        let opening = self.record.opening();
        let identity = Identity {
            tag: beginning
                .conversation
                .as_ref()
                .map(|_| journal.derive("tag", 8)),
            prompt: beginning.prompt.as_ref(),
            replies,
            opening: opening.as_ref(),
            has_ended: self.end.is_some(),
        };
        self.history = History::new(
            held,
            stored,
            std::mem::take(&mut beginning.history),
            &identity,
        );
        match (opening, &beginning.prompt) {
            (Some(opening), _) => {
                self.calls = [
                    opening.retired,
                    self.history.calls_in_base(&opening.call_ids),
                ]
                .concat()
            }
            (None, Some(prompt)) => self.history.push(prompt.clone()),
            (None, None) => {}
        }
        if let Some(Resumed { answer }) = beginning.resumed.take() {
            self.resume(replies, answer)?;
        }
        Ok(true)
    }

    /// Records the answer to a `Pending`. A copy of that may have been resumed already, which only
    /// its stored conversation knows. No call goes on twice for that.
    fn resume(&self, replies: &[RecordedTurn], answer: Option<Answer>) -> Result<(), AnswerError> {
        let journal = &self.cx.journal;
        let stored = self.history.stored_results();
        let mut open = Waits::default();
        let mut closed = None;
        for (position, call) in replies
            .last()
            .into_iter()
            .flat_map(|reply| reply.message.calls())
            .enumerate()
        {
            let key = call_key(replies.len(), position);
            let State::Paused(_, waits) = journal.state(&key) else {
                continue;
            };
            let asked = waits.requests.first().map(|request| request.id());
            match stored
                .get(call.id.as_str())
                .filter(|result| result.waiting_on.as_deref() != asked)
            {
                Some(result) => {
                    self.record.set_result(&key, result);
                    closed = asked.map(str::to_owned);
                }
                None => open.add(&waits),
            }
        }
        let Some(answer) = answer else {
            return closed
                .filter(|_| open.is_empty())
                .map_or(Ok(()), |id| Err(AnswerError::WrongId(id)));
        };
        open.check(&answer, journal.log().clock().now())?;
        journal.append(Fact::Answered { answer, by: None });
        Ok(())
    }

    fn replay_turn(&mut self, mut reply: RecordedTurn, note: Option<String>) -> Turn {
        self.add_note(note);
        if let Some(summary) = &reply.summary {
            self.history.replay_summary(summary);
        }
        // Another run may have used the id of one of its calls since.
        admit(&mut reply.message, false, self.history.messages());
        self.add_reply(reply, None)
    }

    /// Asks the model for the reply of this number, unless a limit stops the run.
    async fn new_turn(
        &mut self,
        number: usize,
        note: Option<String>,
    ) -> Result<Result<Turn, Limit>, ModelError> {
        match self.end.clone() {
            Some(End::Incomplete(limit)) => return Ok(Err(limit)),
            Some(End::Failed { message, status }) => {
                let mut error = ModelError::new(message);
                error.status = status;
                return Err(error);
            }
            // The code now wants another answer than the one that the run ended with.
            Some(End::Done) => return Ok(Err(Limit::Journal)),
            None => {}
        }
        if let Some(limit) = self.obstacle().await {
            return Ok(Err(limit));
        }
        let meter = self.meter.clone();
        let paid = match meter.take_turn() {
            Ok(paid) => paid,
            Err(limit) => return Ok(Err(limit)),
        };
        self.add_note(note);
        let (shown, toolkit) = self.shown();
        let stop = self.cx.cancellation().clone();
        let Some(completed) = stop
            .run_until_cancelled(pin!(self.complete(shown, &toolkit)))
            .await
        else {
            return Ok(Err(Limit::Cancelled));
        };
        let Some((reply, usage)) = completed? else {
            return Ok(Err(Limit::Tokens));
        };
        paid.keep();
        self.meter.add(usage);
        self.record.spend(1, usage);
        self.record.add_reply(number, &reply);
        // The journal comes first: a conversation must never have what a replay would not find
        // again.
        self.cx.journal.commit().await;
        Ok(Ok(self.add_reply(reply, Some(Fresh { toolkit, usage }))))
    }

    /// Waits until the run may begin new work, or gives the reason why it may not.
    pub(super) async fn obstacle(&self) -> Option<Limit> {
        let journal = &self.cx.journal;
        if self.cx.is_cancelled() || self.is_given_up {
            return Some(Limit::Cancelled);
        }
        (!journal.admit().await).then_some(Limit::Journal)
    }

    fn add_note(&mut self, note: Option<String>) {
        if let Some(note) = note {
            self.history.push(Message::user(note));
        }
    }

    fn add_reply(&mut self, reply: RecordedTurn, fresh: Option<Fresh>) -> Turn {
        let RecordedTurn {
            message,
            cut_off,
            dropped,
            ..
        } = reply;
        let calls = message.calls().cloned().collect();
        self.text = message.text();
        // Providers refuse a message that is empty, or is reasoning alone.
        if message
            .parts
            .iter()
            .any(|part| !matches!(part, Part::Reasoning(_)))
        {
            self.history.push(Message {
                role: Role::Assistant,
                ..message
            });
        }
        Turn {
            calls,
            cut_off,
            dropped: dropped.into_iter().next(),
            fresh,
        }
    }

    /// What the model is to see of the transcript, and the toolkit that can read on where that is
    /// cut short.
    pub(super) fn shown(&self) -> (Vec<Message>, Toolkit) {
        let mut shown = self.history.messages().to_vec();
        let toolkit = long_output::shorten(
            &mut shown,
            self.plan.client.output_chars,
            &self.plan.toolkit,
        );
        (shown, toolkit)
    }

    /// The model's next reply to `messages`, unless summing them up has used the last of the
    /// tokens.
    async fn complete(
        &mut self,
        mut messages: Vec<Message>,
        toolkit: &Toolkit,
    ) -> Result<Option<(RecordedTurn, Usage)>, ModelError> {
        let plan = self.plan;
        let summary = match plan.client.compact_above {
            Some(tokens) => Box::pin(self.compact(&mut messages, tokens)).await?,
            None => None,
        };
        if !self.meter.has_tokens() {
            return Ok(None);
        }
        let catalog = toolkit.catalog();
        let format = plan
            .wanted
            .as_ref()
            .map(Wanted::instructions)
            .unwrap_or_default();
        let system = paragraphs([&plan.client.system, catalog.skills_prompt(), &format]);
        let mut text = TextSink {
            events: plan.events.clone(),
            used: false,
        };
        let mut completion = plan
            .exchange(
                ModelRequest {
                    system,
                    messages,
                    catalog,
                },
                &mut text,
            )
            .await?;
        let dropped = admit(
            &mut completion.message,
            completion.cut_off,
            self.history.messages(),
        );
        Ok(Some((
            RecordedTurn {
                message: completion.message,
                cut_off: completion.cut_off,
                dropped,
                summary,
            },
            completion.usage,
        )))
    }
}
