//! Delivers a task's events to its webhooks. Each webhook has a job of its own, so a dead one
//! delays no other.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use futures_util::future::{Fuse, FusedFuture as _};
use futures_util::{FutureExt as _, StreamExt as _};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument as _;

use super::profile::PushSettings;
use crate::auth::Scope;
use crate::support::ids::new_id;
use crate::support::json::to_json;
use crate::support::limits::exceeded;
use crate::support::net::address_guard::AddressGuard;
use crate::support::net::client::describe;
use crate::tasks::model::{Change, Delivery, Event, TaskRecord};
use crate::tasks::runtime::{Refusal, Runtime, Until};
use crate::tasks::store::Job;
use crate::toolkit::Metric;
use crate::wire::a2a::{self as wire, Dialect, Fault, Kind, StreamEvent, Task, Webhook, to_legacy};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a stopping server goes on delivering.
const LAST_CALL: Duration = Duration::from_secs(1);
/// The most bytes in a webhook's id, URL and headers together.
const MAX_SIZE: usize = 16 * 1024;
/// Tasks whose webhooks can be registered at once.
const TURNS: usize = 16;

pub(super) struct Pusher {
    runtime: Arc<Runtime>,
    guard: AddressGuard,
    /// For `http` and for `https`.
    http: [OnceLock<Result<reqwest::Client, String>>; 2],
    backoff: Vec<Duration>,
    /// A permit for each job at work. Those past it wait in the store.
    room: Arc<Semaphore>,
    /// Makes counting a task's webhooks and adding one a single step.
    registering: [tokio::sync::Mutex<()>; TURNS],
    jobs: TaskTracker,
    stopped: CancellationToken,
}

/// The headers of each delivery, unless a token cannot stand in one.
fn headers(webhook: &Webhook, is_legacy: bool) -> Option<HeaderMap> {
    let content_type = if is_legacy {
        "application/json"
    } else {
        wire::CONTENT_TYPE
    };
    let credentials = webhook
        .authentication
        .as_ref()
        .and_then(|auth| Some(format!("{} {}", auth.scheme, auth.credentials.as_ref()?)));
    let token = (
        HeaderName::from_static("x-a2a-notification-token"),
        webhook.token.clone(),
    );
    let mut headers =
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
    for (name, text) in [token, (AUTHORIZATION, credentials)]
        .into_iter()
        .filter_map(|(name, text)| Some((name, text?)))
    {
        let mut value = HeaderValue::try_from(text.trim()).ok()?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Some(headers)
}

impl Pusher {
    pub(super) fn new(settings: &PushSettings, runtime: &Arc<Runtime>) -> Arc<Self> {
        Arc::new(Self {
            runtime: runtime.clone(),
            guard: AddressGuard::new(settings.allow_private),
            http: Default::default(),
            backoff: settings.backoff.clone(),
            room: Arc::new(Semaphore::new(
                runtime
                    .limits
                    .running_tasks
                    .saturating_add(runtime.limits.waiting_tasks)
                    .clamp(1, Semaphore::MAX_PERMITS),
            )),
            registering: Default::default(),
            jobs: TaskTracker::new(),
            stopped: CancellationToken::new(),
        })
    }

    pub(super) async fn check(&self, webhook: &Webhook) -> Result<(), Fault> {
        let invalid = |cause: &str| {
            Kind::InvalidParams.because(format!("the push notification config is refused: {cause}"))
        };
        if to_json(webhook).len() > MAX_SIZE {
            return Err(invalid(&format!("it is over {MAX_SIZE} bytes")));
        }
        self.guard
            .check(&webhook.url)
            .await
            .map_err(|cause| invalid(&format!("`url`: {cause}")))?;
        headers(webhook, false)
            .map(drop)
            .ok_or_else(|| invalid("its token or credentials cannot stand in a header"))
    }

    /// Gives `webhook` its ids, if the task has room for it. Returns the one that it replaces.
    pub(super) async fn place(
        &self,
        webhook: &mut Webhook,
        scope: &Scope,
        task_id: &str,
    ) -> Result<Option<Delivery>, Fault> {
        let (known, limit) = (
            self.runtime
                .store
                .webhooks(scope, task_id)
                .await
                .map_err(Refusal::from)?,
            self.runtime.limits.task_webhooks,
        );
        webhook.task_id = task_id.to_owned();
        if webhook.id.is_empty() {
            // A client sends the same config with each message of a task.
            webhook.id = known
                .iter()
                .find(|old| old.webhook.url == webhook.url)
                .map_or_else(new_id, |old| old.webhook.id.clone());
        }
        if known
            .iter()
            .filter(|old| old.webhook.id != webhook.id)
            .count()
            >= limit
        {
            return Err(Kind::InvalidParams.because(exceeded(
                "the task's list of webhooks",
                limit,
                "entries",
                "taskWebhooks",
            )));
        }
        Ok(known.into_iter().find(|old| old.webhook.id == webhook.id))
    }

    /// Stores a webhook that has been checked, and sends it what happens after `record`. With
    /// `announce` it gets the task itself first.
    pub(super) async fn register(
        self: &Arc<Self>,
        mut webhook: Webhook,
        dialect: Dialect,
        record: &TaskRecord,
        announce: bool,
    ) -> Result<Webhook, Fault> {
        let _registering = self.registering
            [usize::from(record.task().id.bytes().next().unwrap_or(0)) % TURNS]
            .lock()
            .await;
        let (next, announce_at) = match self
            .place(&mut webhook, record.scope(), &record.task().id)
            .await?
        {
            Some(old) if old.webhook == webhook => return Ok(webhook),
            // What the old one was still owed goes to the new.
            Some(old) => (old.next, old.announce_at),
            None => (
                record.version() + u64::from(!announce),
                announce.then_some(record.version()),
            ),
        };
        let delivery = Delivery {
            webhook,
            next,
            announce_at,
            is_legacy: dialect != Dialect::V1,
        };
        self.runtime
            .store
            .put_webhook(record.scope(), &delivery)
            .await
            .map_err(Refusal::from)?;
        self.start(record.scope().clone(), Job::delivery(&delivery));
        Ok(delivery.webhook)
    }

    pub(super) async fn remove(&self, record: &TaskRecord, id: &str) -> Result<(), Fault> {
        self.runtime
            .store
            .delete_webhook(record.scope(), &record.task().id, id)
            .await
            .map_err(Refusal::from)?;
        self.runtime.interrupt(&Job {
            task_id: record.task().id.clone(),
            webhook_id: Some(id.to_owned()),
        });
        Ok(())
    }

    /// Takes up a job, in place of one of the same name. If it fails or finds no room, its lease
    /// lapses and it is adopted again.
    pub(super) fn start(self: &Arc<Self>, scope: Scope, job: Job) {
        self.runtime.interrupt(&job);
        let Some(place) = self
            .room
            .clone()
            .try_acquire_owned()
            .ok()
            .filter(|_| !self.stopped.is_cancelled())
        else {
            return;
        };
        let (pusher, stop) = (self.clone(), Arc::new(self.stopped.child_token()));
        let hold = self.runtime.hold(job.clone(), stop.clone());
        self.jobs.spawn(async move {
            if !matches!(
                stop.run_until_cancelled(pusher.relay(&scope, &job)).await,
                Some(Err(_) | Ok(false))
            ) {
                hold.release().await;
            }
            drop(place);
        });
    }

    /// Reads the log as it grows, and sends its events one at a time, until the task is idle and
    /// all are sent. Returns false if the webhook has been changed by someone else.
    async fn relay(&self, scope: &Scope, job: &Job) -> Result<bool, Refusal> {
        let store = &self.runtime.store;
        let stored = store
            .webhooks(scope, &job.task_id)
            .await?
            .into_iter()
            .find(|known| Job::delivery(known) == *job);
        let Some(mut delivery) = stored else {
            return Ok(false);
        };
        let mut record = self.runtime.get(scope, &job.task_id).await?;
        let (latest, is_announcing) = (
            record.version(),
            delivery.announce_at == Some(delivery.next),
        );
        let start = delivery.next - u64::from(!is_announcing);
        if start < latest {
            record = record.rewound();
        }
        let mut changes = self.runtime.follow(&record, Until::Final).fuse();
        while record.version() < start {
            let Some(change) = changes.next().await else {
                return Ok(false);
            };
            record.apply(&Event(change?));
        }
        // The task as of the last event taken from the queue. In 0.3 each delivery is the whole of
        // it.
        let mut is_idle = record.is_idle();
        let mut has_begun_to_wait = false;
        let mut read = start;
        let mut task = record.task;
        let mut waiting =
            VecDeque::from_iter(is_announcing.then(|| (start, StreamEvent::Task(task.clone()))));
        let mut sending = std::pin::pin!(Fuse::terminated());
        loop {
            let is_done = waiting.is_empty() && is_idle && read >= latest;
            if sending.is_terminated() {
                // All before this is done. Saying so first also shows that the job is still ours.
                let next = Delivery {
                    next: waiting.front().map_or(read + 1, |(version, _)| *version),
                    ..delivery.clone()
                };
                if next != delivery && !store.swap_webhook(scope, &delivery, &next).await? {
                    return Ok(false);
                }
                delivery = next;
                if let Some((_, event)) = waiting.pop_front() {
                    let span =
                        tracing::info_span!("webhook", task = task.id, id = ?delivery.webhook.id);
                    sending.set(
                        self.deliver(delivery.clone(), body(event, &mut task, delivery.is_legacy))
                            .instrument(span)
                            .fuse(),
                    );
                } else if is_done {
                    return Ok(true);
                }
            }
            tokio::select! {
                // What was owed before this job began waits in the log, and none of it is dropped.
                Some(change) = changes.next(), if read >= latest || waiting.is_empty() => {
                    let change = change?;
                    read += 1;
                    if let Change::Status(status) = &change {
                        is_idle = status.state.is_settled() || has_begun_to_wait;
                    }
                    has_begun_to_wait = matches!(change, Change::Waiting(_));
                    waiting.extend(StreamEvent::of(change, &task.id, &task.context_id).map(|event| (read, event)));
                }
                () = &mut sending, if !sending.is_terminated() => {}
                else => return Ok(true),
            }
            // The final event is the newest of all, so it is never the one to go.
            if waiting.len() > self.runtime.limits.webhook_events.max(1) {
                waiting
                    .pop_front()
                    .into_iter()
                    .for_each(|(_, dropped)| dropped.apply_to(&mut task));
                self.runtime.metrics.record(Metric::WebhookDropped);
            }
        }
    }

    async fn deliver(&self, target: Delivery, body: String) {
        let mut waits = self.backoff.iter();
        while let Err(cause) = self.post(&target, body.clone()).await {
            let Some(wait) = waits.next() else {
                tracing::warn!("an event was not delivered: {cause}");
                self.runtime.metrics.record(Metric::WebhookFailed);
                return;
            };
            tokio::time::sleep(*wait).await;
        }
        self.runtime.metrics.record(Metric::WebhookDelivered);
    }

    async fn post(&self, target: &Delivery, body: String) -> Result<(), String> {
        let url = self.guard.check(&target.webhook.url).await?;
        let is_https = url.scheme() == "https";
        let http = self.http[usize::from(is_https)]
            .get_or_init(|| self.guard.client(is_https))
            .as_ref()?;
        let request = http
            .post(url)
            .headers(headers(&target.webhook, target.is_legacy).unwrap_or_default())
            .timeout(REQUEST_TIMEOUT)
            .body(body);
        let status = request.send().await.map_err(describe)?.status();
        if status.is_success() {
            Ok(())
        } else {
            Err(format!("HTTP {status}"))
        }
    }

    pub(super) async fn stop(&self) {
        self.jobs.close();
        let _ = tokio::time::timeout(LAST_CALL, self.jobs.wait()).await;
        self.stopped.cancel();
        let _ = tokio::time::timeout(LAST_CALL, self.jobs.wait()).await;
    }
}

fn body(event: StreamEvent, task: &mut Task, is_legacy: bool) -> String {
    if !is_legacy {
        return to_json(&event);
    }
    event.apply_to(task);
    to_legacy::event(&StreamEvent::Task(task.clone())).to_string()
}
