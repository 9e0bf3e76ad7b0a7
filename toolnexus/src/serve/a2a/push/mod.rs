//! Push notifications: registers a task's webhooks, and runs the jobs that deliver its events.
//!
//! Each webhook has a job of its own, so that a dead one delays no other. A job holds a lease and
//! saves its position in the store, so that another process can take it over. `relay` is the loop
//! of one job, and `sender` posts one event.

mod relay;
mod sender;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::relay::RelayEnd;
use self::sender::headers;
use super::settings::PushSettings;
use crate::auth::Scope;
use crate::support::budget::{Budget, Resource};
use crate::support::ids::new_id;
use crate::support::json::to_json;
use crate::support::limits::exceeded;
use crate::support::net::address_guard::AddressGuard;
use crate::support::net::client::Http;
use crate::tasks::model::{Delivery, TaskRecord};
use crate::tasks::runtime::{Refusal, Runtime};
use crate::tasks::store::Job;
use crate::wire::a2a::{CONTENT_TYPE, Dialect, Fault, Kind, Webhook};

/// How long a stopping server lets deliveries finish, and then how long it waits for the cancelled
/// jobs to release their leases.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

/// The most bytes in a webhook's JSON, which holds its id, URL and credentials.
const MAX_WEBHOOK_BYTES: usize = 16 * 1024;

/// How many locks the tasks share for registering webhooks.
const LOCK_STRIPES: usize = 16;

pub(super) struct Pusher {
    runtime: Arc<Runtime>,
    guard: AddressGuard,
    /// The client of `guard`.
    http: Http,
    /// The delay before each retry of a delivery.
    backoff: Vec<Duration>,
    /// Has a permit for each job that may run at once. Further jobs wait in the store.
    job_permits: Arc<Budget>,
    /// Makes counting a task's webhooks and adding one atomic within this process.
    registration_locks: [tokio::sync::Mutex<()>; LOCK_STRIPES],
    jobs: TaskTracker,
    stopped: CancellationToken,
}

/// What a new webhook is sent first.
#[derive(Clone, Copy)]
pub(super) enum FirstDelivery {
    /// The task as it is when the webhook is registered.
    Task,
    /// The task as it is now, even to a webhook that has been sent it before. This is for a client
    /// that repeats its message, which suggests that the first delivery was lost.
    TaskAgain,
    /// The first event after the webhook is registered.
    NextEvent,
}

impl Pusher {
    pub(super) fn new(settings: &PushSettings, runtime: &Arc<Runtime>) -> Arc<Self> {
        let limits = &runtime.limits;
        let max_jobs = limits.running_tasks.saturating_add(limits.waiting_tasks);
        let guard = AddressGuard::new(settings.allow_private);
        Arc::new(Self {
            runtime: runtime.clone(),
            http: guard.client(),
            guard,
            backoff: settings.backoff.clone(),
            job_permits: Budget::new(max_jobs, limits.caller_share, Resource::default()),
            registration_locks: Default::default(),
            jobs: TaskTracker::new(),
            stopped: CancellationToken::new(),
        })
    }

    /// Checks a webhook's size, its address and its credentials.
    pub(super) async fn validate(&self, webhook: &Webhook) -> Result<(), Fault> {
        let invalid = |cause: &str| {
            Kind::InvalidParams
                .with_message(format!("the push notification config is refused: {cause}"))
        };
        if to_json(webhook).len() > MAX_WEBHOOK_BYTES {
            return Err(invalid(&format!("it is over {MAX_WEBHOOK_BYTES} bytes")));
        }
        if let Err(cause) = self.guard.check(&webhook.url).await {
            return Err(invalid(&format!("`url`: {cause}")));
        }
        if headers(webhook, CONTENT_TYPE).is_none() {
            return Err(invalid("its token or credentials cannot stand in a header"));
        }
        Ok(())
    }

    /// Fills in the webhook's task id and its own id, and checks the task's limit on webhooks.
    /// Returns the stored webhook that this one would replace.
    pub(super) async fn assign_ids(
        &self,
        webhook: &mut Webhook,
        scope: &Scope,
        task_id: &str,
    ) -> Result<Option<Delivery>, Fault> {
        let stored = self
            .runtime
            .store
            .webhooks(scope, task_id)
            .await
            .map_err(Refusal::from)?;

        webhook.task_id = task_id.to_owned();
        if webhook.id.is_empty() {
            // A client may repeat its config in each message, so a known URL keeps its id.
            webhook.id = match stored.iter().find(|old| old.webhook.url == webhook.url) {
                Some(old) => old.webhook.id.clone(),
                None => new_id(),
            };
        }

        let limit = self.runtime.limits.task_webhooks;
        let others = stored.iter().filter(|old| old.webhook.id != webhook.id);
        if others.count() >= limit {
            let message = exceeded(
                "the task's list of webhooks",
                limit,
                "entries",
                "taskWebhooks",
            );
            return Err(Kind::InvalidParams.with_message(message));
        }
        Ok(stored.into_iter().find(|old| old.webhook.id == webhook.id))
    }

    /// Stores a webhook that has been validated, and starts to send it the events after `record`.
    pub(super) async fn register(
        self: &Arc<Self>,
        mut webhook: Webhook,
        dialect: Dialect,
        record: &TaskRecord,
        first: FirstDelivery,
    ) -> Result<Webhook, Fault> {
        let scope = record.scope();
        let task_id = &record.task().id;
        let _lock = self.registration_lock(task_id).lock().await;

        let replaced = self.assign_ids(&mut webhook, scope, task_id).await?;
        let version = record.version();
        let mut delivery = Delivery {
            webhook,
            next: version,
            announce_at: Some(version),
            is_legacy: dialect != Dialect::V1,
            is_task_due: false,
        };
        let is_again = matches!(first, FirstDelivery::TaskAgain);
        match replaced {
            Some(old) if is_again && old.next > version => {}
            Some(old) if !is_again && old.webhook == delivery.webhook => return Ok(old.webhook),
            // The events that the old webhook has not been sent go to its replacement.
            Some(old) => {
                delivery.next = old.next;
                delivery.announce_at = old.announce_at;
                delivery.is_task_due = old.is_task_due || is_again;
            }
            None if matches!(first, FirstDelivery::NextEvent) => {
                delivery.next = version + 1;
                delivery.announce_at = None;
            }
            None => {}
        }

        self.runtime
            .store
            .put_webhook(scope, &delivery)
            .await
            .map_err(Refusal::from)?;
        self.start(scope.clone(), Job::delivery(&delivery));
        Ok(delivery.webhook)
    }

    fn registration_lock(&self, task_id: &str) -> &tokio::sync::Mutex<()> {
        let first_byte = task_id.bytes().next().unwrap_or(0);
        &self.registration_locks[usize::from(first_byte) % LOCK_STRIPES]
    }

    /// Deletes a webhook, and stops its job if this process runs it.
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

    /// Starts a delivery job, in place of any that is running for the same webhook.
    ///
    /// If the job fails or gets no permit, its lease expires and some process adopts it again.
    pub(super) fn start(self: &Arc<Self>, scope: Scope, job: Job) {
        self.runtime.interrupt(&job);
        let Ok(permit) = self
            .job_permits
            .account(scope.account_name())
            .try_reserve(1)
        else {
            return;
        };
        if self.stopped.is_cancelled() {
            return;
        }

        let pusher = self.clone();
        let stop = Arc::new(self.stopped.child_token());
        let lease = self.runtime.hold_lease(job.clone(), stop.clone());
        self.jobs.spawn(async move {
            let relaying = pusher
                .runtime
                .memory
                .scope(scope.account_name(), pusher.relay(&scope, &job));
            let ended = stop.run_until_cancelled(relaying).await;
            // The lease is released only if the job was cancelled or has finished.
            if matches!(ended, None | Some(Ok(RelayEnd::Finished))) {
                lease.release().await;
            }
            drop(permit);
        });
    }

    /// Gives the running jobs a short while to finish, and then cancels them.
    pub(super) async fn stop(&self) {
        self.jobs.close();
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, self.jobs.wait()).await;
        self.stopped.cancel();
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, self.jobs.wait()).await;
    }
}
