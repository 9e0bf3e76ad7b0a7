//! Reads a task's log as it grows. Every reader sees the same events in the same order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt as _, TryStreamExt as _};
use tokio::time::Instant;

use super::refusal::STOPPING;
use super::send::StartedRun;
use super::writer::RETRY_PAUSE;
use super::{Accepted, Refusal, Runtime};
use crate::auth::Scope;
use crate::support::budget::Reservation;
use crate::support::error::StoreError;
use crate::support::limits::exceeded;
use crate::support::memory;
use crate::tasks::model::{Change, Event, TaskRecord};

/// The most events that one read fetches.
const READ_BATCH: usize = 64;
/// A reader that takes this long over one batch is slow, and has not just fallen behind a burst.
const STALL_TIME: Duration = Duration::from_secs(1);
/// How long a read is retried while the store is down.
const MAX_OUTAGE: Duration = Duration::from_secs(30);

/// The status after which a reader stops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    /// The next status in which the task has ended or waits for its caller.
    Settled,
    /// The status in which the task has ended.
    #[cfg_attr(
        not(feature = "client"),
        expect(dead_code, reason = "only webhooks read that far")
    )]
    Final,
}

impl Until {
    fn is_reached_by(self, change: &Change) -> bool {
        let Change::Status(status) = change else {
            return false;
        };
        status.state.is_final() || (self == Self::Settled && status.state.is_settled())
    }
}

/// A position in one task's log.
struct Reader {
    runtime: Arc<Runtime>,
    scope: Scope,
    id: String,
    /// The version of the last event that was returned.
    version: u64,
    /// The events that have been fetched but not returned yet.
    batch: VecDeque<Event>,
    /// The memory of the batch.
    reservation: Option<Reservation>,
    fetched_at: Instant,
}

impl Runtime {
    /// Streams the changes that follow `record`. A reader that falls too far behind gets an error,
    /// and no other reader is affected.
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
            reservation: None,
            fetched_at: Instant::now(),
        };

        // The stream's state is `None` once there is nothing more to read.
        let has_ended = record.task().state().is_final();
        let reader = if has_ended { None } else { Some(reader) };
        let changes = stream::try_unfold(reader, move |reader| async move {
            let Some(mut reader) = reader else {
                return Ok(None);
            };
            let change = reader.next().await?;
            let is_last = until.is_reached_by(&change);
            let reader = if is_last { None } else { Some(reader) };
            Ok(Some((change, reader)))
        });
        changes.boxed()
    }

    /// Waits until the task of an accepted message has ended or waits for its caller, and returns
    /// it.
    pub(crate) async fn settled(
        self: &Arc<Self>,
        Accepted { record, run, .. }: Accepted,
    ) -> Result<TaskRecord, Refusal> {
        let only_events = match run {
            Some(StartedRun::Ended(events)) => events,
            Some(StartedRun::Spawned(run)) => run.await.ok().flatten(),
            None => None,
        };
        let Some(events) = only_events else {
            return Box::pin(self.read_settled(record)).await;
        };

        let mut record = Arc::unwrap_or_clone(record);
        events.into_iter().for_each(|event| record.absorb(event));
        let has_room = memory::hold_stored(memory::for_text(record.heap_size())).is_ok();
        if has_room && record.task().state().is_settled() {
            return Ok(record);
        }
        Box::pin(self.read_settled(record.into())).await
    }

    /// Reads the task of the `earlier` record from the store, once it has settled.
    async fn read_settled(
        self: &Arc<Self>,
        earlier: Arc<TaskRecord>,
    ) -> Result<TaskRecord, Refusal> {
        let scope = earlier.scope().clone();
        let id = earlier.task().id.clone();
        drop(earlier);

        // The work has been done, so a lack of memory to read its result is worth a wait.
        let started = Instant::now();
        loop {
            match self.get(&scope, &id).await {
                Err(Refusal::Busy(_)) if started.elapsed() < MAX_OUTAGE => {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                Err(Refusal::NotFound(id)) => return Err(Refusal::Dropped(id)),
                latest => return self.wait_until_settled(latest?).await,
            }
        }
    }

    /// Follows a task from `record` until it has ended or waits for its caller.
    pub(super) async fn wait_until_settled(
        self: &Arc<Self>,
        record: TaskRecord,
    ) -> Result<TaskRecord, Refusal> {
        if record.task().state().is_settled() {
            return Ok(record);
        }
        let apply = async |mut record: TaskRecord, change| {
            record.absorb(Event(change));
            Ok(record)
        };
        Box::pin(self.follow(&record, Until::Settled).try_fold(record, apply)).await
    }
}

impl Reader {
    /// Returns the next change, waiting for one if necessary.
    async fn next(&mut self) -> Result<Change, Refusal> {
        let has_stalled = self.batch.is_empty() && self.fetched_at.elapsed() > STALL_TIME;
        if has_stalled {
            self.check_backlog().await?;
        }

        loop {
            if let Some(Event(change)) = self.batch.pop_front() {
                self.version += 1;
                return Ok(change);
            }

            // This is read before the log, so that the last events of a shutdown are not missed.
            let was_closed = self.runtime.closed.is_cancelled();
            self.reservation = None;
            let (events, reservation) = self.read(self.version, READ_BATCH).await?;
            self.batch = events.into();
            self.reservation = reservation;
            self.fetched_at = Instant::now();
            if self.batch.is_empty() {
                if was_closed {
                    return Err(STOPPING);
                }
                let changed = self
                    .runtime
                    .store
                    .changed(&self.scope, &self.id, self.version);
                self.runtime.closed.run_until_cancelled(changed).await;
            }
        }
    }

    /// Fails if more events are waiting for this reader than the limit allows.
    async fn check_backlog(&self) -> Result<(), Refusal> {
        let limit = self.runtime.limits.stream_events;
        let (past_limit, _) = self
            .read(self.version.saturating_add(limit as u64), 1)
            .await?;
        if past_limit.is_empty() {
            return Ok(());
        }
        let reason = exceeded("this stream's backlog", limit, "events", "streamEvents");
        Err(Refusal::Busy(reason))
    }

    /// Reads events from the log, and returns them with the reservation for their memory. It
    /// retries through a short outage of the store, and a short lack of memory.
    async fn read(
        &self,
        after: u64,
        limit: usize,
    ) -> Result<(Vec<Event>, Option<Reservation>), Refusal> {
        let Runtime { store, closed, .. } = &*self.runtime;
        let started = Instant::now();
        loop {
            let reading = async {
                let events = store.events(&self.scope, &self.id, after, limit).await?;
                Ok::<_, StoreError>(events.map(|events| (events, memory::take())))
            };
            match self
                .runtime
                .memory
                .scope(self.scope.account_name(), reading)
                .await
            {
                Ok(Some(read)) => return Ok(read),
                Ok(None) => return Err(Refusal::NotFound(self.id.clone())),
                Err(error)
                    if error.is_damage()
                        || started.elapsed() >= MAX_OUTAGE
                        || closed.is_cancelled() =>
                {
                    return Err(error.into());
                }
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }
}
