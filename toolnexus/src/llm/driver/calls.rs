//! Runs the calls of one turn side by side, and puts their questions to whoever can answer.

use futures_util::{StreamExt as _, stream};
use tokio::sync::Mutex;

use super::state::{Driver, Stop};
use super::turn::Turn;
use crate::llm::plan::Plan;
use crate::llm::record::{End, call_key};
use crate::llm::transcript::{interrupted, waiting};
use crate::llm::{Event, Failure, Limit, Message, Part, Role, ToolCall, ToolResult};
use crate::support::schema::coerce;
use crate::tool::journal::{Fact, State, Target, Tools as _, Waits};
use crate::tool::{AnswerError, Context, Outcome};

/// A call that has not ended.
struct Open<'a> {
    /// Its place in its reply.
    position: usize,
    key: String,
    call: &'a ToolCall,
    target: Target,
    arguments: serde_json::Value,
}

/// Where a call has come to.
enum Reached {
    Result(ToolResult),
    Waits(Waits),
}

impl Driver<'_> {
    /// Takes the calls of a turn as far as they can go, and adds their results. Tells if the run
    /// stops here.
    pub(super) async fn execute(
        &mut self,
        number: usize,
        turn: &Turn,
        is_latest: bool,
    ) -> Result<Option<Stop>, Failure> {
        let open = self.add_results(number, turn);
        if !is_latest {
            return Ok(None);
        }
        // Each call has a stand-in result by now, since the run may be dropped at any point.
        self.history.save().await?;
        if let Some(fresh) = &turn.fresh {
            self.plan.emit(|| Event::Usage(fresh.usage)).await;
        }
        if open.is_empty() {
            return Ok(None);
        }
        if let Some(End::Incomplete(limit)) = self.end {
            return Ok(Some(Stop::Incomplete(limit)));
        }
        if self.obstacle().await.is_none() {
            let waits = self.run_calls(turn, &open).await?;
            if waits.is_empty() {
                return Ok(None);
            }
            if !self.cx.is_cancelled() {
                return Ok(Some(Stop::Waiting(waits)));
            }
        }
        let limit = self.obstacle().await.unwrap_or(Limit::Cancelled);
        Box::pin(self.give_up(turn, &open)).await?;
        Ok(Some(Stop::Incomplete(limit)))
    }

    /// Adds the message of results as far as the journal has them, and gives the calls that have
    /// not ended.
    fn add_results<'t>(&mut self, number: usize, turn: &'t Turn) -> Vec<Open<'t>> {
        let journal = &self.cx.journal;
        let mut results = Vec::new();
        let mut open = Vec::new();
        let mut toolkit = turn.fresh.as_ref().map(|fresh| fresh.toolkit.clone());
        for (position, call) in turn.calls.iter().enumerate() {
            let key = call_key(number, position);
            if let Some(result) = self.record.result(&key, call) {
                results.push(result);
                continue;
            }
            results.push(match journal.state(&key) {
                State::Paused(_, waits) if !journal.log().is_due(&waits) => waiting(call, &waits),
                _ => interrupted(call),
            });
            let toolkit = toolkit.get_or_insert_with(|| self.shown().1);
            let mut name = call.name.clone();
            let mut arguments = call.arguments.clone();
            toolkit.unwrap_call(&mut name, &mut arguments);
            if let Some(tool) = toolkit.get(&name) {
                coerce(tool.spec().input_schema(), &mut arguments);
            }
            let target = Target {
                is_named: false,
                ..toolkit.target(&name)
            };
            open.push(Open {
                position,
                key,
                call,
                target,
                arguments,
            });
        }
        self.calls
            .extend(turn.calls.iter().cloned().zip(results.iter().cloned()));
        if !results.is_empty() {
            self.history.push(Message::new(
                Role::Tool,
                results.into_iter().map(Part::Result).collect(),
            ));
        }
        open
    }

    fn set_result(&mut self, turn: &Turn, position: usize, result: ToolResult) {
        let first = self.calls.len() - turn.calls.len();
        self.calls[first + position].1 = result.clone();
        self.history.set_result(position, result);
    }

    /// Gives what the calls that have not ended wait for, in the order of the calls.
    async fn run_calls(&mut self, turn: &Turn, open: &[Open<'_>]) -> Result<Waits, Failure> {
        let caller = Caller {
            plan: self.plan,
            cx: self.cx.clone(),
            floor: Mutex::new(()),
        };
        let running: Vec<_> = open
            .iter()
            .map(|open| Box::pin(caller.finish(open)))
            .collect();
        let mut ended = stream::iter(running).buffer_unordered(self.plan.client.parallel_calls);
        let mut paused = Vec::new();
        let mut failure = None;
        // After a failure the calls in flight still run to their ends, so that none is cut off.
        while let Some((open, reached)) = ended.next().await {
            let result = match reached {
                Ok(Reached::Result(result)) => result,
                Ok(Reached::Waits(waits)) => {
                    let result = waiting(open.call, &waits);
                    paused.push((open.position, waits));
                    result
                }
                Err(error) => {
                    failure.get_or_insert(error.into());
                    continue;
                }
            };
            self.set_result(turn, open.position, result);
            if failure.is_none() {
                let saving = self.history.save();
                failure = saving.await.err().map(Failure::from);
            }
        }
        paused.sort_by_key(|(position, _)| *position);
        let mut all = Waits::default();
        for (_, waits) in &paused {
            all.add(waits);
        }
        failure.map_or(Ok(all), Err)
    }

    /// Has the calls that have begun run their undos and release their remote work.
    async fn give_up(&mut self, turn: &Turn, open: &[Open<'_>]) -> Result<(), Failure> {
        let journal = self.cx.journal.clone();
        let is_unfinished =
            |open: &&Open<'_>| !matches!(journal.state(&open.key), State::Ended(..));
        let unfinished: Vec<_> = open.iter().filter(is_unfinished).collect();
        for open in &unfinished {
            journal.keep_callee(&open.key, &open.target, &open.arguments);
        }
        self.cx.abandon_calls().await;
        for open in unfinished {
            let result = match journal.state(&open.key) {
                State::Started => interrupted(open.call),
                _ => self
                    .record
                    .result(&open.key, open.call)
                    .unwrap_or_else(|| ToolResult::error(&open.call.id, GIVEN_UP)),
            };
            self.set_result(turn, open.position, result);
        }
        Ok(self.history.save().await?)
    }
}

const GIVEN_UP: &str = "the call was given up, since its run was stopped";

/// Makes the calls of one turn.
struct Caller<'a> {
    plan: &'a Plan,
    cx: Context,
    /// A person is asked one thing at a time.
    floor: Mutex<()>,
}

impl Caller<'_> {
    /// Takes one call as far as it can go.
    async fn finish<'o>(&self, open: &'o Open<'o>) -> (&'o Open<'o>, Result<Reached, AnswerError>) {
        let id = &open.call.id;
        if matches!(self.cx.journal.state(&open.key), State::New) {
            self.plan.emit(|| Event::ToolCall(open.call.clone())).await;
        }
        let result = loop {
            let outcome = self
                .cx
                .call_at(&open.key, &open.target, open.arguments.clone())
                .await;
            let waits = match outcome {
                Outcome::Done(output) => break ToolResult::of(id, &output, false),
                Outcome::Failed(error) => break ToolResult::of(id, &error.into_output(), true),
                suspended => suspended.waits().cloned().unwrap_or_default(),
            };
            match Box::pin(self.ask(&waits)).await {
                Ok(true) => {}
                Ok(false) => return (open, Ok(Reached::Waits(waits))),
                Err(error) => return (open, Err(error)),
            }
        };
        self.plan.emit(|| Event::ToolResult(result.clone())).await;
        (open, Ok(Reached::Result(result)))
    }

    /// Puts a call's first question to `wait_for`. Returns whether the call can go on now.
    async fn ask(&self, waits: &Waits) -> Result<bool, AnswerError> {
        let Some(request) = waits.requests.first() else {
            return Ok(false);
        };
        let journal = &self.cx.journal;
        let clock = journal.log().clock();
        let asking = async {
            let _floor = self.floor.lock().await;
            self.plan.emit(|| Event::Pending(request.clone())).await;
            let Some(wait_for) = &self.plan.client.wait_for else {
                return Ok(false);
            };
            let answer = tokio::select! {
                biased;
                () = clock.sleep_until_any(waits.deadline()) => return Ok(true),
                answer = wait_for(request.clone()) => answer,
            };
            match waits.check(&answer, clock.now()) {
                Ok(()) => drop(journal.append(Fact::Answered { answer, by: None })),
                // The call's own code is told.
                Err(AnswerError::Expired(_)) => {}
                Err(error) => return Err(error),
            }
            Ok(true)
        };
        self.cx
            .cancellation()
            .run_until_cancelled(asking)
            .await
            .unwrap_or(Ok(false))
    }
}
