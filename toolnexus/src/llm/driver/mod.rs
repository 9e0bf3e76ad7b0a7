//! The loop itself. It first replays the turns that its journal has, and then asks the model for
//! more.

mod calls;
mod compaction;
mod history;
mod identity;
mod long_output;
mod opening;
mod state;
mod turn;

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

pub(super) use state::{Driver, Stop};
use tracing::Instrument as _;

use super::input::Beginning;
use super::typed::Wanted;
use super::{Failure, Limit};
use crate::support::messages::quoted;
use crate::support::trace;

impl Driver<'_> {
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
}
