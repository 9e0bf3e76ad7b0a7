//! Writes the audit to its store in the background, and deletes what has outlived its retention.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::{AuditEvent, AuditRecord, AuditStore};
use crate::support::error::StoreError;
use crate::support::heap_size::heap_size_of_map;

/// How much memory the events that wait for the store may take. Further ones are dropped.
const MAX_QUEUED_BYTES: usize = 64 * 1024 * 1024;
/// A batch ends once it has this many bytes.
const BATCH_BYTES: usize = 1024 * 1024;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How long a shutdown waits for the last events to be stored.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// The store is pruned once per retention period, within these bounds.
const MIN_PRUNE_INTERVAL: Duration = Duration::from_millis(100);
const MAX_PRUNE_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Recorder {
    store: Arc<dyn AuditStore>,
    retention: Duration,
    queue: Mutex<Queue>,
    has_records: Arc<Notify>,
    /// Held while a batch is being stored, since it stays in the queue until then.
    writing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Queue {
    /// The records that are not stored yet, oldest first, each with its size in memory.
    records: VecDeque<(AuditRecord, usize)>,
    bytes: usize,
    /// How many events have been dropped since that was last logged.
    dropped: u64,
}

impl Recorder {
    pub(super) fn new(store: Arc<dyn AuditStore>, retention: Duration) -> Self {
        Self {
            store,
            retention,
            queue: Mutex::default(),
            has_records: Arc::default(),
            writing: tokio::sync::Mutex::default(),
        }
    }

    #[cfg(feature = "console")]
    pub(crate) fn store(&self) -> Arc<dyn AuditStore> {
        self.store.clone()
    }

    pub(super) fn queue(&self, event: &AuditEvent<'_>) {
        let record = AuditRecord::new(event, SystemTime::now());
        let bytes = heap_size_of_map(record.event());

        let mut queue = self.queue.lock();
        if queue.bytes >= MAX_QUEUED_BYTES {
            queue.dropped += 1;
            return;
        }
        queue.bytes += bytes;
        queue.records.push_back((record, bytes));
        self.has_records.notify_one();
    }

    /// Starts to store and to prune in the background, for as long as the recorder is in use.
    pub(crate) fn start(self: &Arc<Self>) {
        tokio::spawn(keep_writing(Arc::downgrade(self), self.has_records.clone()));
        tokio::spawn(keep_pruning(Arc::downgrade(self)));
    }

    /// Stores the events that are still queued, and logs how many could not be.
    pub(crate) async fn flush(&self) {
        let _ = timeout(FLUSH_TIMEOUT, self.write_queued()).await;
        let queue = self.queue.lock();
        let lost = queue.dropped + queue.records.len() as u64;
        if lost > 0 {
            tracing::error!("{lost} events of the audit could not be stored");
        }
    }

    /// Stores batches until the queue is empty.
    async fn write_queued(&self) -> Result<(), StoreError> {
        let _writing = self.writing.lock().await;
        loop {
            let (batch, bytes) = self.next_batch();
            if batch.is_empty() {
                return Ok(());
            }
            self.store.append(&batch).await?;

            let mut queue = self.queue.lock();
            queue.records.drain(..batch.len());
            queue.bytes -= bytes;
            let dropped = std::mem::take(&mut queue.dropped);
            if dropped > 0 {
                tracing::error!("{dropped} events of the audit were not stored in time");
            }
        }
    }

    /// Returns copies of the oldest records, and their size in memory.
    fn next_batch(&self) -> (Vec<AuditRecord>, usize) {
        let mut batch = Vec::new();
        let mut batch_bytes = 0;
        for (record, bytes) in &self.queue.lock().records {
            if batch_bytes >= BATCH_BYTES {
                break;
            }
            batch.push(record.clone());
            batch_bytes += bytes;
        }
        (batch, batch_bytes)
    }
}

impl Drop for Recorder {
    /// Lets the task that writes find out that it is no longer needed.
    fn drop(&mut self) {
        self.has_records.notify_one();
    }
}

async fn keep_writing(recorder: Weak<Recorder>, has_records: Arc<Notify>) {
    let mut is_store_down = false;
    loop {
        if is_store_down {
            sleep(RETRY_PAUSE).await;
        } else {
            has_records.notified().await;
        }
        let Some(recorder) = recorder.upgrade() else {
            return;
        };

        let result = recorder.write_queued().await;
        if let Err(error) = &result
            && !is_store_down
        {
            tracing::error!("the audit waits in memory, since {error}");
        }
        is_store_down = result.is_err();
    }
}

async fn keep_pruning(recorder: Weak<Recorder>) {
    while let Some(recorder) = recorder.upgrade() {
        let retention = recorder.retention;
        if let Err(error) = recorder.store.prune(retention).await {
            tracing::debug!("{error}");
        }
        drop(recorder);
        sleep(retention.clamp(MIN_PRUNE_INTERVAL, MAX_PRUNE_INTERVAL)).await;
    }
}
