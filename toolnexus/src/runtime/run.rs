//! One run of a task, from its turn to the state it settles in.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use serde_json::json;
use tokio::sync::watch;

use super::journal::Journal;
use super::keeper::{CUT_OFF, Hold};
use super::reply::Kind;
use super::{Origin, Reply, Runtime, TaskContext, question};
use crate::error::panic_message;
use crate::store::{Job, TaskRecord};
use crate::task::{Artifact, Change, Ending, Message, TaskState};
use crate::tool::{Context, Progress, Suspension};
use crate::toolkit::Metric;

/// How long a run goes before it starts to look whether another process has ended its task, and the least time between looks.
const WATCH_PAUSE: Duration = Duration::from_millis(200);

/// A task that this process is at.
pub(super) struct Run {
    hold: Hold,
    journal: Arc<Journal>,
    record: Arc<TaskRecord>,
}

impl Runtime {
    pub(super) fn enter(self: &Arc<Self>, record: Arc<TaskRecord>) -> Run {
        let journal = Arc::new(Journal::new(self, &record));
        Run { hold: self.hold(Job::run(&record.task().id), journal.cancellation.clone()), journal, record }
    }
}

impl Run {
    pub(super) async fn finish(self, origin: Box<Origin>) {
        let Self { hold, journal, record } = self;
        let (runtime, scope, id) = (&journal.runtime, &journal.scope, &journal.id);
        let running = async {
            let is_durable = runtime.store.is_durable();
            let may_restart = is_durable && origin.worker.may_restart(&record, &origin.toolkit);
            let queued_at = record.is_queued().then_some(record.version());
            let ended = work(runtime, &journal, record, origin).await;
            let may_hand_on = may_restart || is_durable && queued_at == Some(journal.version().await);
            if matches!(ended, Err(None)) && may_hand_on && runtime.halted.is_cancelled() {
                return hold.release().await;
            }
            let is_final = matches!(ended, Ok(_) | Err(None));
            let written = journal.close(|version, fault| match (fault, ended) {
                (Some(fault), _) => ending(&journal, Reply::fail(fault), false),
                // Its one event is the change to `working`, so nobody has been told of a task.
                (None, Ok(reply)) => ending(&journal, reply, version == 1),
                (None, Err(Some(suspension))) => question::suspended(&journal, suspension),
                (None, Err(None)) => ending(
                    &journal,
                    Reply::fail(if is_durable { CUT_OFF } else { "the server stopped before the task was done" }),
                    false,
                ),
            });
            if written.await
                && is_final
                && runtime.on_end.is_some()
                && let Ok(record) = runtime.get(scope, id).await
            {
                runtime.ended(&record);
            }
        };
        crate::trace::invoke_agent(scope.agent(), id, &journal.context_id, pin!(running)).await;
    }
}

/// Stops the run once its task has been cancelled or taken over elsewhere.
async fn watch(runtime: &Runtime, journal: &Journal) -> Infallible {
    loop {
        tokio::time::sleep(WATCH_PAUSE).await;
        let owned = runtime
            .store
            .get(&journal.scope, &journal.id)
            .await
            .map(|found| Some(found.filter(|record| journal.owns(record))?.version()));
        match owned {
            Ok(Some(version)) => runtime.store.changed(&journal.scope, &journal.id, version).await,
            Ok(None) => journal.cancellation.cancel(),
            Err(_) => {}
        }
    }
}

/// The worker's reply, or its question, or neither if the run was stopped.
async fn work(
    runtime: &Runtime,
    journal: &Arc<Journal>,
    record: Arc<TaskRecord>,
    origin: Box<Origin>,
) -> Result<Reply, Option<Suspension>> {
    let cancellation = &*journal.cancellation;
    let turn = cancellation.run_until_cancelled(runtime.running.acquire()).await;
    let _turn = turn.filter(|_| !cancellation.is_cancelled()).ok_or(None)?;
    if record.task().state() == TaskState::Submitted {
        journal.working(None).await;
    } else if record.is_queued() {
        journal.resumed().await;
    }
    if cancellation.is_cancelled() {
        return Err(None);
    }
    runtime.metrics.record(Metric::Task(TaskState::Working));
    let mut cx = Context::new(origin.caller.clone(), cancellation.clone());
    cx.audience.run.clone_from(&origin.run);
    if let Some(suspension) = record.suspended.clone() {
        cx = cx.resuming(*suspension);
    }
    let (reports, mut latest) = watch::channel(Progress::default());
    let cx = cx.with_progress(move |progress| drop(reports.send_replace(progress)));
    let worker = origin.worker.clone();
    let task = TaskContext::new(cx, journal.clone(), record, origin);
    // Progress is reported from code that cannot wait, so only the latest report is stored.
    let reporting = async {
        while latest.changed().await.is_ok() {
            let report = report(&latest.borrow_and_update());
            Box::pin(task.working(report)).await;
        }
        std::future::pending().await
    };
    let result = tokio::select! {
            biased;
            result = AssertUnwindSafe(worker.work(task.clone())).catch_unwind() => result,
            () = cancellation.cancelled() => return Err(None),
            never = reporting => never,
    never = watch(runtime, journal) => match never {},
        };
    match (task.suspension_with_calls(), result) {
        _ if cancellation.is_cancelled() => Err(None),
        (Some(suspension), _) => Err(Some(suspension)),
        (None, Ok(result)) => Ok(result.unwrap_or_else(|error| Reply::fail(error.message()))),
        (None, Err(panic)) => Ok(Reply::fail(format!("the agent panicked: {}", panic_message(&*panic)))),
    }
}

fn report(progress: &Progress) -> Message {
    let mut message = Message::agent(match progress.total {
        _ if !progress.message.is_empty() => progress.message.clone(),
        Some(total) => format!("{} of {total}", progress.done),
        None => progress.done.to_string(),
    });
    message.metadata.insert("progress".into(), json!({ "done": progress.done, "total": progress.total }));
    message
}

fn ending(journal: &Journal, Reply(kind): Reply, is_unseen: bool) -> Vec<Change> {
    let whole = |chunk| Change::Artifact { chunk, append: false, last: true };
    let (mut changes, state, message) = match kind {
        Kind::Completed(artifacts, message) => {
            (artifacts.into_iter().map(whole).collect(), TaskState::Completed, message)
        }
        // A caller who needs a task looks for the answer in its artifacts.
        Kind::Message(message) => {
            let artifact = whole(Artifact::from_parts(message.parts.clone()));
            (
                is_unseen.then_some(Change::Ending(Ending::Message)).into_iter().chain([artifact]).collect(),
                TaskState::Completed,
                Some(message),
            )
        }
        Kind::Failed(message) => (Vec::new(), TaskState::Failed, Some(message)),
        Kind::Rejected(message) => (Vec::new(), TaskState::Rejected, Some(message)),
        Kind::Invalid(message) => {
            (Vec::from_iter(is_unseen.then_some(Change::Ending(Ending::Invalid))), TaskState::Rejected, Some(message))
        }
    };
    changes.push(journal.status(state, message));
    changes
}
