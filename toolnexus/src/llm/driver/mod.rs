//! The loop itself: it replays the turns in the run's journal, and then asks the model for more.
//!
//! A new run, a resumed run and a run that recovers from a crash all take this one path, and differ
//! only in how many turns their journals already have. No snapshot of the loop's state is stored.
//! The transcript, the notes to the model and the count of corrections are all rebuilt by the
//! replay, so they cannot disagree with the journal, and there is no separate recovery code to keep
//! in step with the loop.
//!
//! That depends on the order of the writes in a turn. The reply is committed to the journal first.
//! The conversation is saved next, with a placeholder result for each call, and only then do the
//! calls run. Wherever the run stops, the stored conversation is one that a provider accepts, and
//! has nothing that a replay would not find again.
//!
//! The methods of `Driver` are spread over one file for each step. `opening` loads the
//! conversation, `turn` gets a reply with the help of `request`, and `calls` runs its tool calls.
//! `compaction` and `long_output` keep requests small, and `history` and `identity` maintain the
//! transcript. `script_budget` counts the calls that the model makes through scripts.

mod calls;
mod compaction;
mod history;
mod identity;
mod long_output;
mod opening;
mod request;
#[cfg(feature = "code")]
mod script_budget;
mod state;
mod turn;

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

pub(super) use state::{Driver, Stop};
use tracing::Instrument as _;

use self::turn::{NextTurn, Turn};
use super::input::RunInput;
use super::typed::AnswerSchema;
use super::{Failure, Limit};
use crate::support::messages::quoted;
use crate::support::trace;

/// What the loop does once the calls of a turn have ended.
enum Next {
    /// Asks the model again, after adding `note` to the transcript if there is one.
    Ask {
        note: Option<String>,
    },
    Stop(Stop),
}

/// The model's mistakes so far, which limit how often it is asked to try again.
#[derive(Default)]
struct Mistakes {
    /// Whether a call was dropped from the previous reply.
    was_call_dropped: bool,
    /// How many answers were sent back because they did not fit the schema.
    corrections: u32,
}

impl Driver<'_> {
    /// Runs the loop until the model answers, a call has to wait, or a limit is reached. The
    /// history is moved out of `input`.
    pub(super) async fn drive(&mut self, input: &mut RunInput) -> Result<Stop, Failure> {
        let plan = self.plan;
        let cancellation = self.cx.cancellation().clone();
        let has_timed_out = AtomicBool::new(false);

        // This cancels the loop and never completes, so that the loop is not dropped and can clean
        // up its calls.
        let watchdog = async {
            let timeout = async {
                match plan.client.timeout {
                    Some(limit) => tokio::time::sleep(limit).await,
                    None => std::future::pending().await,
                }
            };
            let elapsed = plan.cancellation.run_until_cancelled(timeout).await;
            has_timed_out.store(
                elapsed.is_some() && !cancellation.is_cancelled(),
                Ordering::Relaxed,
            );
            cancellation.cancel();
            std::future::pending().await
        };
        let stopped = {
            let running = pin!(self.run(input));
            tokio::select! {
                biased;
                never = watchdog => never,
                stopped = running.instrument(trace::run()) => stopped,
            }
        };

        match stopped {
            Ok(Stop::Incomplete(Limit::Cancelled)) if has_timed_out.into_inner() => {
                Ok(Stop::Incomplete(Limit::Time))
            }
            stopped => stopped,
        }
    }

    async fn run(&mut self, input: &mut RunInput) -> Result<Stop, Failure> {
        let mut recorded = self.record.replies().into_iter();
        let is_open = self.open(input, recorded.as_slice()).await?;
        if !is_open {
            return Ok(Stop::Incomplete(Limit::Cancelled));
        }

        let mut mistakes = Mistakes::default();
        let mut next_note = None;
        let mut turn_number = 0;
        loop {
            turn_number += 1;
            let turn = match recorded.next() {
                Some(reply) => self.replay_turn(reply, next_note),
                None => match self.new_turn(turn_number, next_note).await? {
                    NextTurn::Reply(turn) => turn,
                    NextTurn::Stopped(limit) => return Ok(Stop::Incomplete(limit)),
                },
            };

            // If the journal has a later reply, this turn was saved and all its calls have ended.
            let is_latest = recorded.len() == 0;
            if let Some(stop) = self.execute(turn_number, &turn, is_latest).await? {
                return Ok(stop);
            }

            match self.next_step(&turn, &mut mistakes) {
                Next::Ask { note } => next_note = note,
                Next::Stop(stop) => return Ok(stop),
            }
        }
    }

    /// Decides whether the run stops after `turn`, and what the model must be told if it does not.
    fn next_step(&self, turn: &Turn, mistakes: &mut Mistakes) -> Next {
        if let Some(limit) = turn.limit {
            return Next::Stop(Stop::Incomplete(limit));
        }
        let has_calls = !turn.calls.is_empty();
        let was_call_dropped =
            std::mem::replace(&mut mistakes.was_call_dropped, turn.dropped_call.is_some());

        if let Some(name) = &turn.dropped_call {
            if was_call_dropped && !has_calls {
                return Next::Stop(Stop::Incomplete(Limit::Output));
            }
            let call = match name.as_str() {
                "" => "Your tool call".to_owned(),
                name => format!("Your call to {}", quoted(name)),
            };
            let note = format!(
                "{call} was cut off or was not valid JSON, and was not run. \
                 Make it again, shorter if you can."
            );
            return Next::Ask { note: Some(note) };
        }
        if has_calls {
            return Next::Ask { note: None };
        }
        if turn.is_cut_off {
            return Next::Stop(Stop::Incomplete(Limit::Output));
        }

        if let Some(schema) = &self.plan.answer_schema
            && let Err(cause) = schema.check(&self.text)
            && mistakes.corrections < AnswerSchema::MAX_CORRECTIONS
        {
            mistakes.corrections += 1;
            let note =
                format!("That does not fit the schema: {cause}. Answer again, with only the JSON.");
            return Next::Ask { note: Some(note) };
        }
        Next::Stop(Stop::Done)
    }
}
