//! Runs the calls of one turn side by side, and puts their questions to whoever can answer.

use std::sync::Arc;

use futures_util::{StreamExt as _, stream};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::drive::Driver;
use super::pending::{Job, placeholder};
use super::run::Plan;
use super::transcript::result_mut;
use super::{Event, Failure, Meter, ToolResult};
use crate::schema::coerce;
use crate::tool::{AnswerError, Context, Outcome, Suspension};
use crate::toolkit::Toolkit;

struct Turn<'a> {
    plan: &'a Plan,
    toolkit: &'a Toolkit,
    stop: &'a CancellationToken,
    meter: Arc<Meter>,
    /// A person is asked one thing at a time.
    floor: Mutex<()>,
}

impl Driver<'_> {
    /// Writes each call's result into its place in the transcript. Gives the calls that wait for a person.
    pub(super) async fn execute(&mut self, jobs: Vec<Job>, toolkit: &Toolkit) -> Result<Vec<Job>, Failure> {
        let turn = Turn { plan: self.plan, toolkit, stop: self.stop, meter: self.meter.clone(), floor: Mutex::new(()) };
        let calls: Vec<_> =
            jobs.into_iter().enumerate().map(|(position, job)| Box::pin(turn.finish(position, job))).collect();
        let mut ended = stream::iter(calls).buffer_unordered(self.plan.client.parallel_calls);
        let mut waiting = Vec::new();
        while let Some(ended) = ended.next().await {
            let (position, job, result) = ended?;
            if let Some(slot) = result_mut(&mut self.messages, &job.call.id) {
                *slot = result;
            }
            self.open.retain(|open| open.call.id != job.call.id);
            self.open.extend(job.waiting.then(|| job.clone()));
            self.save().await?;
            if job.waiting {
                waiting.push((position, job));
            }
        }
        waiting.sort_by_key(|(position, _)| *position);
        Ok(waiting.into_iter().map(|(_, job)| job).filter(|_| !self.stop.is_cancelled()).collect())
    }
}

impl Turn<'_> {
    /// Takes one call as far as it can go.
    async fn finish(&self, position: usize, mut job: Job) -> Result<(usize, Job, ToolResult), AnswerError> {
        if job.suspension.is_none() {
            self.plan.emit(|| Event::ToolCall(job.call.clone())).await;
        }
        let result = loop {
            if let Some(suspension) = job.suspension.as_mut().filter(|_| job.waiting)
                && !Box::pin(self.ask(suspension)).await?
            {
                let result = placeholder(&job);
                return Ok((position, job, result));
            }
            job.waiting = false;
            match self.call(&mut job).await {
                Outcome::Done(output) => break ToolResult::of(&job.call.id, &output, false),
                Outcome::Failed(error) => break ToolResult::of(&job.call.id, &error.into_output(), true),
                Outcome::Suspended(suspension) => (job.suspension, job.waiting) = (Some(suspension), true),
            }
        };
        self.plan.emit(|| Event::ToolResult(result.clone())).await;
        Ok((position, job, result))
    }

    async fn call(&self, job: &mut Job) -> Outcome {
        let (name, mut arguments) = job.real_call(self.toolkit);
        let tool = match self.toolkit.find_for(&name, &self.plan.caller) {
            Ok(tool) => tool,
            Err(unknown) => return Outcome::Failed(unknown),
        };
        let mut cx = Context::new(self.plan.caller.clone(), self.stop.clone());
        if let Some(suspension) = job.suspension.take() {
            cx = cx.resuming(suspension);
        }
        if !self.plan.attended {
            cx = cx.unattended();
        }
        cx.audience.run = Some(self.meter.clone());
        coerce(tool.spec().input_schema(), &mut arguments);
        self.toolkit.run(&*tool, arguments, cx).await
    }

    /// Returns whether there is an answer now.
    async fn ask(&self, suspension: &mut Suspension) -> Result<bool, AnswerError> {
        let request = suspension.request().clone();
        let asking = async {
            let _floor = self.floor.lock().await;
            self.plan.emit(|| Event::Pending(request.clone())).await;
            Some(self.plan.client.wait_for.as_ref()?(request).await)
        };
        match self.stop.run_until_cancelled(asking).await.flatten() {
            Some(answer) => suspension.answer(answer).map(|()| true),
            None => Ok(false),
        }
    }
}
