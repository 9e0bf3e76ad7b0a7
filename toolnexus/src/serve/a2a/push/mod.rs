//! Delivers a task's events to its webhooks. Each webhook has a job of its own, so a dead one
//! delays no other.

mod relay;
mod sender;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::sender::headers;
use super::settings::PushSettings;
use crate::auth::Scope;
use crate::support::ids::new_id;
use crate::support::json::to_json;
use crate::support::limits::exceeded;
use crate::support::net::address_guard::AddressGuard;
use crate::tasks::model::{Delivery, TaskRecord};
use crate::tasks::runtime::{Refusal, Runtime};
use crate::tasks::store::Job;
use crate::wire::a2a::{Dialect, Fault, Kind, Webhook};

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

    pub(super) async fn stop(&self) {
        self.jobs.close();
        let _ = tokio::time::timeout(LAST_CALL, self.jobs.wait()).await;
        self.stopped.cancel();
        let _ = tokio::time::timeout(LAST_CALL, self.jobs.wait()).await;
    }
}
