//! Reads a task's log as it grows. Every reader sees the same events in the same order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt as _, TryStreamExt as _};
use tokio::time::Instant;

use super::refusal::STOPPING;
use super::writer::PAUSE;
use super::{Accepted, Refusal, Runtime};
use crate::auth::Scope;
use crate::support::limits::exceeded;
use crate::tasks::model::{Change, Event, TaskRecord};

const BATCH: usize = 64;
/// A reader that takes this long over one batch is slow, and not just outrun by a burst.
const STALL: Duration = Duration::from_secs(1);
const OUTAGE: Duration = Duration::from_secs(30);

/// The status with which reading ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    /// The next in which the task has ended or waits for its caller.
    Settled,
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "only webhooks read that far")
    )]
    Final,
}

struct Reader {
    runtime: Arc<Runtime>,
    scope: Scope,
    id: String,
    version: u64,
    batch: VecDeque<Event>,
    fetched_at: Instant,
}

impl Runtime {
    /// The changes after `record`. A reader that falls too far behind gets an error, and no other
    /// is affected.
    pub(crate) fn follow(
        self: &Arc<Self>,
        record: &TaskRecord,
        until: Until,
    ) -> BoxStream<'static, Result<Change, Refusal>> {
        let reader = Reader {
            runtime: self.clone(),
            scope: record.scope().clone(),
            id: record.task().id.clone(),
            version: record.version(),
            batch: VecDeque::new(),
            fetched_at: Instant::now(),
        };
        let changes = stream::try_unfold(
            (!record.task().state().is_final()).then_some(reader),
            move |reader| async move {
                let Some(mut reader) = reader else {
                    return Ok(None);
                };
                let change = reader.next().await?;
                let is_last = matches!(&change, Change::Status(status) if status.state.is_final() || until == Until::Settled && status.state.is_settled());
                Ok(Some((change, (!is_last).then_some(reader))))
            },
        );
        changes.boxed()
    }

    /// The task once it has ended or waits for its caller.
    pub(crate) async fn settled(
        self: &Arc<Self>,
        Accepted { record, run }: Accepted,
    ) -> Result<TaskRecord, Refusal> {
        if let Some(run) = run {
            let _ = run.await;
        }
        self.settle(self.get(record.scope(), &record.task().id).await?)
            .await
    }

    /// Follows a task from `record` until it has ended or waits for its caller.
    pub(super) async fn settle(
        self: &Arc<Self>,
        record: TaskRecord,
    ) -> Result<TaskRecord, Refusal> {
        if record.task().state().is_settled() {
            return Ok(record);
        }
        let apply = async |mut record: TaskRecord, change| {
            record.apply(&Event(change));
            Ok(record)
        };
        Box::pin(self.follow(&record, Until::Settled).try_fold(record, apply)).await
    }
}

impl Reader {
    async fn next(&mut self) -> Result<Change, Refusal> {
        if self.batch.is_empty() && self.fetched_at.elapsed() > STALL {
            let limit = self.runtime.limits.stream_events;
            if !self
                .read(self.version.saturating_add(limit as u64), 1)
                .await?
                .is_empty()
            {
                return Err(Refusal::Busy(exceeded(
                    "this stream's backlog",
                    limit,
                    "events",
                    "streamEvents",
                )));
            }
        }
        loop {
            if let Some(Event(change)) = self.batch.pop_front() {
                self.version += 1;
                return Ok(change);
            }
            let was_closed = self.runtime.closed.is_cancelled();
            (self.batch, self.fetched_at) =
                (self.read(self.version, BATCH).await?.into(), Instant::now());
            if self.batch.is_empty() {
                if was_closed {
                    return Err(STOPPING);
                }
                self.runtime
                    .closed
                    .run_until_cancelled(self.runtime.store.changed(
                        &self.scope,
                        &self.id,
                        self.version,
                    ))
                    .await;
            }
        }
    }

    /// It outlasts a short outage of the store, after which it goes on from the same event.
    async fn read(&self, after: u64, limit: usize) -> Result<Vec<Event>, Refusal> {
        let started = Instant::now();
        loop {
            match self
                .runtime
                .store
                .events(&self.scope, &self.id, after, limit)
                .await
            {
                Err(_) if started.elapsed() < OUTAGE && !self.runtime.closed.is_cancelled() => {
                    tokio::time::sleep(PAUSE).await
                }
                read => return read?.ok_or_else(|| Refusal::NotFound(self.id.clone())),
            }
        }
    }
}
