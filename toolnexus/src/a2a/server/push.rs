//! Delivers a task's events to its webhooks. Each webhook has a job of its own, so a dead one delays no other.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use futures_util::future::{Fuse, FusedFuture as _};
use futures_util::{FutureExt as _, StreamExt as _};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument as _;

use super::profile::PushSettings;
use crate::a2a::wire::{self, Dialect, Fault, Kind, StreamEvent, to_legacy};
use crate::jsonrpc::to_json;
use crate::limits::exceeded;
use crate::metrics::Metrics;
use crate::net::address_guard::AddressGuard;
use crate::net::client::describe;
use crate::runtime::{Refusal, Runtime, Until};
use crate::store::TaskRecord;
use crate::task::Webhook;
use crate::text::new_id;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a stopping server goes on delivering.
const LAST_CALL: Duration = Duration::from_secs(1);
/// The most bytes in a webhook's id, URL and headers together.
const MAX_SIZE: usize = 16 * 1024;

pub(super) struct Pusher {
    runtime: Arc<Runtime>,
    guard: AddressGuard,
    http: OnceLock<Result<reqwest::Client, String>>,
    backoff: Vec<Duration>,
    metrics: Metrics,
    /// What ends each job, by task and webhook.
    active: Mutex<HashMap<(String, String), Arc<CancellationToken>>>,
    room: Arc<Semaphore>,
    /// Makes counting a task's webhooks and adding one a single step.
    registering: tokio::sync::Mutex<()>,
    jobs: TaskTracker,
    stopped: CancellationToken,
}

/// A webhook that may be registered.
pub(super) struct Checked {
    webhook: Webhook,
    headers: HeaderMap,
    dialect: Dialect,
    _place: OwnedSemaphorePermit,
}

impl Pusher {
    pub(super) fn new(settings: &PushSettings, runtime: &Arc<Runtime>, metrics: &Metrics) -> Arc<Self> {
        Arc::new(Self {
            runtime: runtime.clone(),
            guard: AddressGuard::new(settings.allow_private),
            http: OnceLock::new(),
            backoff: settings.backoff.clone(),
            metrics: metrics.clone(),
            active: Mutex::default(),
            room: Arc::new(Semaphore::new(runtime.limits.stored_items.min(Semaphore::MAX_PERMITS))),
            registering: tokio::sync::Mutex::new(()),
            jobs: TaskTracker::new(),
            stopped: CancellationToken::new(),
        })
    }

    pub(super) async fn check(&self, webhook: Webhook, dialect: Dialect) -> Result<Checked, Fault> {
        let invalid =
            |cause: &str| Kind::InvalidParams.because(format!("the push notification config is refused: {cause}"));
        if to_json(&webhook).len() > MAX_SIZE {
            return Err(invalid(&format!("it is over {MAX_SIZE} bytes")));
        }
        self.guard.check(&webhook.url).await.map_err(|cause| invalid(&format!("`url`: {cause}")))?;
        let content_type = if dialect == Dialect::V1 { wire::CONTENT_TYPE } else { "application/json" };
        let credentials = webhook
            .authentication
            .as_ref()
            .and_then(|auth| Some(format!("{} {}", auth.scheme, auth.credentials.as_ref()?)));
        let token = (HeaderName::from_static("x-a2a-notification-token"), webhook.token.clone());
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
        for (name, text) in
            [token, (AUTHORIZATION, credentials)].into_iter().filter_map(|(name, text)| Some((name, text?)))
        {
            let mut value = HeaderValue::try_from(text.trim())
                .map_err(|_| invalid("its token or credentials cannot stand in a header"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let full = |_| {
            Refusal::Busy(exceeded(
                "the number of webhooks",
                self.runtime.limits.stored_items,
                "webhooks",
                "storedItems",
            ))
        };
        Ok(Checked { webhook, headers, dialect, _place: self.room.clone().try_acquire_owned().map_err(full)? })
    }

    /// Stores the webhook, and sends it what happens after `record`. With `announce` it gets the task itself first.
    pub(super) async fn register(
        self: &Arc<Self>,
        mut checked: Checked,
        record: &TaskRecord,
        announce: bool,
    ) -> Result<Webhook, Fault> {
        let (store, limit, webhook) = (&self.runtime.store, self.runtime.limits.task_webhooks, &mut checked.webhook);
        webhook.task_id = record.task().id.clone();
        let _registering = self.registering.lock().await;
        let known = store.webhooks(record.scope(), &webhook.task_id).await.map_err(Refusal::from)?;
        if webhook.id.is_empty() {
            // A client sends the same config with each message of a task.
            webhook.id = known.iter().find(|old| old.url == webhook.url).map_or_else(new_id, |old| old.id.clone());
        }
        let key = (webhook.task_id.clone(), webhook.id.clone());
        if known.contains(webhook) && self.active.lock().contains_key(&key) {
            return Ok(checked.webhook);
        }
        if known.iter().filter(|old| old.id != webhook.id).count() >= limit {
            return Err(Kind::InvalidParams.because(exceeded(
                "the task's list of webhooks",
                limit,
                "entries",
                "taskWebhooks",
            )));
        }
        store.put_webhook(record.scope(), webhook).await.map_err(Refusal::from)?;
        let (stored, stop) = (webhook.clone(), Arc::new(self.stopped.child_token()));
        self.active.lock().insert(key.clone(), stop.clone()).inspect(|replaced| replaced.cancel());
        let (pusher, record) = (self.clone(), record.clone());
        self.jobs.spawn(async move {
            stop.run_until_cancelled(pusher.relay(&checked, record, announce)).await;
            let mut active = pusher.active.lock();
            if active.get(&key).is_some_and(|current| Arc::ptr_eq(current, &stop)) {
                active.remove(&key);
            }
        });
        Ok(stored)
    }

    pub(super) async fn remove(&self, record: &TaskRecord, id: &str) -> Result<(), Fault> {
        self.runtime.store.delete_webhook(record.scope(), &record.task().id, id).await.map_err(Refusal::from)?;
        self.active.lock().remove(&(record.task().id.clone(), id.to_owned())).inspect(|job| job.cancel());
        Ok(())
    }

    /// Reads the log as it grows, and sends its events one at a time.
    async fn relay(&self, target: &Checked, record: TaskRecord, announce: bool) {
        let mut changes = self.runtime.follow(&record, Until::Final).fuse();
        // The task as of the last event taken from the queue. In 0.3 each delivery is the whole of it.
        let mut task = record.task;
        let mut waiting = VecDeque::from_iter(announce.then(|| StreamEvent::Task(task.clone())));
        let mut sending = std::pin::pin!(Fuse::terminated());
        loop {
            if sending.is_terminated()
                && let Some(event) = waiting.pop_front()
            {
                let body = match target.dialect {
                    Dialect::V1 => to_json(&event),
                    _ => {
                        event.apply_to(&mut task);
                        to_legacy::event(&StreamEvent::Task(task.clone())).to_string()
                    }
                };
                let span = tracing::info_span!("webhook", task = task.id, id = ?target.webhook.id);
                sending.set(self.deliver(target, body).instrument(span).fuse());
            }
            tokio::select! {
                Some(Ok(change)) = changes.next() => waiting.extend(StreamEvent::of(change, &task.id, &task.context_id)),
                () = &mut sending, if !sending.is_terminated() => {}
                else => return,
            }
            // The final event is the newest of all, so it is never the one to go.
            if waiting.len() > self.runtime.limits.webhook_events.max(1) {
                waiting.pop_front().into_iter().for_each(|dropped| dropped.apply_to(&mut task));
                self.metrics.webhooks_dropped.inc();
            }
        }
    }

    async fn deliver(&self, target: &Checked, body: String) {
        let mut waits = self.backoff.iter();
        while let Err(cause) = self.post(target, body.clone()).await {
            let Some(wait) = waits.next() else {
                tracing::warn!("an event was not delivered: {cause}");
                self.metrics.webhooks_failed.inc();
                return;
            };
            tokio::time::sleep(*wait).await;
        }
        self.metrics.webhooks_delivered.inc();
    }

    async fn post(&self, target: &Checked, body: String) -> Result<(), String> {
        let url = self.guard.check(&target.webhook.url).await?;
        let http = self.http.get_or_init(|| self.guard.client()).as_ref()?;
        let request = http.post(url).headers(target.headers.clone()).timeout(REQUEST_TIMEOUT).body(body);
        let status = request.send().await.map_err(describe)?.status();
        if status.is_success() { Ok(()) } else { Err(format!("HTTP {status}")) }
    }

    pub(super) async fn stop(&self) {
        self.jobs.close();
        let _ = tokio::time::timeout(LAST_CALL, self.jobs.wait()).await;
        self.stopped.cancel();
    }
}
