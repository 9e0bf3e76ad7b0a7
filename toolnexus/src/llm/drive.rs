//! The loop itself.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracing::Instrument as _;

use super::client::paragraphs;
use super::pending::{Job, Paused, Tally, placeholder, reopen};
use super::run::{Plan, Start};
use super::store::{Held, Key};
use super::transcript::{admit, repair};
use super::typed::Wanted;
use super::{
    Checkpoint, Completion, Event, Failure, Limit, Message, Meter, ModelError, ModelRequest, Part, Pending, Role,
    RunError, RunResult, Status, TextSink, Usage, long_output,
};
use crate::store::Scope;
use crate::text::quoted;
use crate::toolkit::{Metric, Toolkit};
use crate::trace;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub(super) struct Driver<'a> {
    pub(super) plan: &'a Plan,
    /// Cancelled by the caller or by the time limit.
    pub(super) stop: &'a CancellationToken,
    pub(super) messages: Vec<Message>,
    held: Option<Held>,
    /// Its turns and usage are in the meter.
    tally: Tally,
    pub(super) meter: Arc<Meter>,
    /// Where the current turn starts in `messages`.
    start: usize,
    /// Its calls that have not ended.
    pub(super) open: Vec<Job>,
    is_answer: bool,
}

pub(super) async fn drive(mut plan: Plan, start: Start) -> Result<RunResult, RunError> {
    let (stop, messages) = (plan.cancellation.child_token(), std::mem::take(&mut plan.history));
    let mut driver = Driver {
        plan: &plan,
        stop: &stop,
        messages,
        held: None,
        tally: Tally::default(),
        meter: Meter::new(&plan.client, plan.parent.clone()),
        start: 0,
        open: Vec::new(),
        is_answer: false,
    };
    let deadline = async {
        if let Some(limit) = plan.client.timeout {
            tokio::time::sleep(limit).await;
            stop.cancel();
        }
        std::future::pending().await
    };
    let ended = {
        let running = pin!(driver.run(start));
        tokio::select! { biased; never = deadline => never, ended = running.instrument(trace::run()) => ended, }
    };
    let Driver { messages, tally, meter, .. } = driver;
    let status = match ended {
        Ok(status) => status,
        Err(failure) => return Err(RunError { failure, messages }),
    };
    let (recent, (turns, usage)) = (tally.calls_in(&messages), meter.read());
    Ok(RunResult { text: tally.text, status, messages, calls: [tally.retired, recent].concat(), turns, usage })
}

impl Plan {
    pub(super) async fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(events) = &self.events {
            let _ = events.send(event()).await;
        }
    }
}

impl Driver<'_> {
    async fn run(&mut self, start: Start) -> Result<Status, Failure> {
        let (stop, meter) = (self.stop, self.meter.clone());
        let Some(mut jobs) = stop.run_until_cancelled(pin!(self.open(start))).await.transpose()? else {
            return Ok(self.stopped());
        };
        if self.is_answer {
            return Ok(Status::Done);
        }
        let (mut toolkit, mut was_cut, mut corrections) = (self.plan.toolkit.clone(), false, 0);
        let mut note = None;
        loop {
            let waiting = self.execute(jobs, &toolkit).await?;
            if let Some(pending) = self.pause(waiting) {
                return Ok(Status::Pending(pending));
            }
            let turn = match meter.take_turn() {
                _ if stop.is_cancelled() => return Ok(self.stopped()),
                Ok(turn) => turn,
                Err(limit) => return Ok(Status::Incomplete(limit)),
            };
            // The prompt is saved with the first reply, so it belongs to that turn.
            if meter.read().0 > 1 {
                self.start = self.messages.len();
            }
            self.messages.extend(note.take().map(Message::user));
            let mut shown = self.messages.clone();
            toolkit = long_output::shorten(&mut shown, self.plan.client.output_chars, &self.plan.toolkit);
            let Some(reply) = stop.run_until_cancelled(pin!(self.complete(shown, &toolkit))).await.transpose()? else {
                return Ok(self.stopped());
            };
            let Some(mut reply) = reply else { return Ok(Status::Incomplete(Limit::Tokens)) };
            turn.keep();
            let dropped = admit(&mut reply, &self.messages);
            let cut_off = reply.cut_off;
            self.is_answer = !cut_off && dropped.is_empty() && reply.message.calls().next().is_none();
            jobs = self.record(reply).await?;

            let cut_before = std::mem::replace(&mut was_cut, !dropped.is_empty());
            let unfit = || self.plan.wanted.as_ref().and_then(|wanted| (wanted.check)(wanted, &self.tally.text).err());
            note = match dropped.first() {
                Some(_) if cut_before && jobs.is_empty() => return Ok(Status::Incomplete(Limit::Output)),
                Some(name) => Some(format!(
                    "Your call to {} was cut off or was not valid JSON, and was not run. Make it again, shorter if you can.",
                    quoted(name)
                )),
                None if !jobs.is_empty() => None,
                None if cut_off => return Ok(Status::Incomplete(Limit::Output)),
                None => match unfit().filter(|_| corrections < Wanted::RETRIES) {
                    Some(cause) => {
                        corrections += 1;
                        Some(format!("That does not fit the schema: {cause}. Answer again, with only the JSON."))
                    }
                    None => return Ok(Status::Done),
                },
            };
        }
    }

    /// Loads the transcript and adds the prompt or the answer. Gives the calls that are open.
    async fn open(&mut self, start: Start) -> Result<Vec<Job>, Failure> {
        match start {
            Start::Prompt { id, prompt } => {
                let scope = self.plan.scope.clone().unwrap_or_else(|| Scope::new(&self.plan.caller, None, ""));
                self.load(id.map(|id| Key { scope, id })).await?;
                if let Some(checkpoint) = &self.plan.after {
                    return Box::pin(self.recover(checkpoint, prompt)).await;
                }
                self.start = self.messages.len();
                self.messages.push(prompt);
                Ok(Vec::new())
            }
            Start::Resume(pending, answer) => {
                let Paused { conversation, first, others, messages, tally, .. } = *pending.0;
                self.messages = messages;
                self.restore(tally);
                self.load(conversation).await?;
                let jobs = reopen(std::iter::once(first).chain(others).collect(), answer, &mut self.messages)?;
                self.tally.call_ids.extend(jobs.iter().map(|job| job.call.id.clone()));
                (self.start, self.open) = (self.messages.len().saturating_sub(2), jobs.clone());
                self.save().await?;
                Ok(jobs)
            }
        }
    }

    /// Goes on from a checkpoint. A call that may have run, and must not run twice, keeps its stand-in result.
    async fn recover(&mut self, checkpoint: &Checkpoint, prompt: Message) -> Result<Vec<Job>, Failure> {
        let is_safe = |job: &&Job| {
            job.waiting
                || self
                    .plan
                    .toolkit
                    .get(&job.real_call(&self.plan.toolkit).0)
                    .is_some_and(|tool| tool.spec().is_repeatable())
        };
        self.open = checkpoint.open.iter().filter(is_safe).cloned().collect();
        (self.start, self.is_answer) = (checkpoint.restore(&mut self.messages, prompt), checkpoint.is_answer);
        self.restore(checkpoint.tally.clone());
        self.save().await?;
        Ok(self.open.clone())
    }

    async fn load(&mut self, conversation: Option<Key>) -> Result<(), Failure> {
        let mut stored = Vec::new();
        if let Some(key) = conversation {
            stored = self.held.insert(self.plan.client.conversations.hold(key).await?).load().await?;
        }
        self.messages = repair(if stored.is_empty() { std::mem::take(&mut self.messages) } else { stored });
        Ok(())
    }

    pub(super) async fn save(&self) -> Result<(), Failure> {
        if let Some(keep) = &self.plan.on_checkpoint {
            let (turn, open, tally) = (self.messages[self.start..].to_vec(), self.open.clone(), self.tally());
            keep(Checkpoint { start: self.start, turn, open, tally, is_answer: self.is_answer }).await;
        }
        match &self.held {
            Some(held) => Ok(held.save(&self.messages).await?),
            None => Ok(()),
        }
    }

    /// Adds a reply to the transcript, with a stand-in result for each call: the run may be dropped at any point.
    async fn record(&mut self, Completion { message, usage, .. }: Completion) -> Result<Vec<Job>, Failure> {
        let jobs: Vec<_> =
            message.calls().map(|call| Job { call: call.clone(), suspension: None, waiting: false }).collect();
        self.meter.add(usage);
        self.tally.text = message.text();
        self.tally.call_ids.extend(jobs.iter().map(|job| job.call.id.clone()));
        // Providers refuse a message that is empty, or is reasoning alone.
        if message.parts.iter().any(|part| !matches!(part, Part::Reasoning(_))) {
            self.messages.push(Message { role: Role::Assistant, ..message });
        }
        if !jobs.is_empty() {
            self.messages
                .push(Message::new(Role::Tool, jobs.iter().map(|job| Part::Result(placeholder(job))).collect()));
        }
        self.open.clone_from(&jobs);
        self.save().await?;
        self.plan.emit(|| Event::Usage(usage)).await;
        Ok(jobs)
    }

    fn pause(&self, waiting: Vec<Job>) -> Option<Pending> {
        let mut waiting = waiting.into_iter();
        let first = waiting.next()?;
        Some(Pending(Box::new(Paused {
            conversation: self.held.as_ref().map(|held| held.key.clone()),
            request: first.suspension.as_ref()?.request().clone(),
            first,
            others: waiting.collect(),
            messages: self.messages.clone(),
            tally: self.tally(),
        })))
    }

    fn tally(&self) -> Tally {
        let (turns, usage) = self.meter.read();
        Tally { turns, usage, ..self.tally.clone() }
    }

    fn restore(&mut self, tally: Tally) {
        self.meter.restore(tally.turns, tally.usage);
        self.tally = tally;
    }

    /// Puts `summary` in place of the first `count` messages.
    pub(super) fn retire(&mut self, count: usize, summary: Message) {
        let older: Vec<_> = self.messages.splice(..count, [summary]).collect();
        self.tally.retired.extend(self.tally.calls_in(&older));
        self.start = (self.start + 1).saturating_sub(count);
    }

    fn stopped(&self) -> Status {
        Status::Incomplete(if self.plan.cancellation.is_cancelled() { Limit::Cancelled } else { Limit::Time })
    }

    /// The model's next reply to `messages`, unless summing them up has used the last of the tokens.
    async fn complete(
        &mut self,
        mut messages: Vec<Message>,
        toolkit: &Toolkit,
    ) -> Result<Option<Completion>, ModelError> {
        if let Some(tokens) = self.plan.client.compact_above {
            Box::pin(self.compact(&mut messages, tokens)).await?;
        }
        if !self.meter.has_tokens() {
            return Ok(None);
        }
        let (client, catalog) = (&self.plan.client, toolkit.catalog());
        let format = self.plan.wanted.as_ref().map(Wanted::instructions).unwrap_or_default();
        let system = paragraphs([&client.system, catalog.skills_prompt(), &format]);
        self.exchange(
            ModelRequest { system, messages, catalog },
            &mut TextSink { events: self.plan.events.clone(), used: false },
        )
        .await
        .map(Some)
    }

    /// One request to the model, measured.
    async fn attempt(&self, request: &ModelRequest, text: &mut TextSink) -> Result<Completion, ModelError> {
        let (provider, started) = (&self.plan.client.provider, Instant::now());
        let span = trace::chat(provider.name(), provider.model());
        let result = provider.complete(request, text).instrument(span.clone()).await;
        let Usage { input_tokens, output_tokens, .. } = result.as_ref().map(|reply| reply.usage).unwrap_or_default();
        match result.as_ref().map_err(ModelError::status) {
            Ok(_) => trace::record_usage(&span, input_tokens, output_tokens),
            Err(Some(status)) => trace::record_failure(&span, status),
            Err(None) => trace::record_failure(&span, format_args!("_OTHER")),
        }
        let (model, failed, elapsed) = (provider.model(), result.is_err(), started.elapsed());
        self.plan.toolkit.metrics().record(Metric::ModelRequest {
            model,
            failed,
            input_tokens,
            output_tokens,
            elapsed,
        });
        result
    }

    /// One exchange with the model, with its hooks and retries.
    pub(super) async fn exchange(
        &self,
        mut request: ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let client = &self.plan.client;
        for hooks in &client.model_hooks {
            hooks.before(&mut request).await?;
        }
        let mut attempt = 0u32;
        let mut completion = loop {
            attempt = attempt.saturating_add(1);
            let error = match self.attempt(&request, text).await {
                Ok(completion) => break completion,
                Err(error) if text.used => return Err(error),
                Err(error) => error,
            };
            let planned = Some(error.retry_after().unwrap_or_else(|| backoff(attempt)));
            let planned =
                planned.filter(|wait| error.is_transient() && attempt <= client.retries && *wait <= LONGEST_WAIT);
            let Some(wait) =
                client.model_hooks.iter().fold(planned, |planned, hooks| hooks.retry(&error, attempt, planned))
            else {
                return Err(error);
            };
            tracing::warn!("asking the model again in {wait:.1?}: {error}");
            tokio::time::sleep(wait).await;
        };
        for hooks in client.model_hooks.iter().rev() {
            hooks.after(&mut completion).await?;
        }
        if !text.used {
            text.send(&completion.message.text()).await;
        }
        Ok(completion)
    }
}

/// Doubles with each attempt, and is cut by up to half at random so that clients do not return together.
fn backoff(attempt: u32) -> Duration {
    let jitter = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 512.0;
    (FIRST_BACKOFF * (1 << (attempt - 1).min(6))).mul_f64(1.0 - jitter)
}
