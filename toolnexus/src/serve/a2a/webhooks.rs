//! The operations on push notification configs, which this crate calls webhooks.
//!
//! Delivery needs an HTTP client. Without the feature `client`, each operation reports that push
//! notifications are not supported.

use serde_json::{Map, Value};

use super::params::Params;
use super::result::OperationResult;
use super::service::Service;
#[cfg(feature = "client")]
use super::{errors::unknown_page_token, params::required, push::FirstDelivery};
use crate::auth::Scope;
#[cfg(feature = "client")]
use crate::support::memory;
use crate::tasks::runtime::{Accepted, Origin};
#[cfg(feature = "client")]
use crate::tasks::{model::TaskRecord, runtime::Refusal};
use crate::wire::a2a::{Dialect, Fault, Kind, Message, Op, Webhook};

fn unsupported() -> Fault {
    Kind::PushNotSupported.with_message("this server sends no push notifications")
}

#[cfg(not(feature = "client"))]
impl Service {
    pub(super) fn supports_push(&self) -> bool {
        false
    }

    pub(super) async fn send_with_webhook(
        &self,
        _: Origin,
        _: Message,
        _: Map<String, Value>,
        _: Webhook,
        _: Dialect,
    ) -> Result<Accepted, Fault> {
        Err(unsupported())
    }

    pub(super) async fn manage_webhooks(
        &self,
        _: &Scope,
        _: Op,
        _: Dialect,
        _: Params,
    ) -> Result<OperationResult, Fault> {
        Err(unsupported())
    }
}

#[cfg(feature = "client")]
impl Service {
    pub(super) fn supports_push(&self) -> bool {
        self.pusher.is_some()
    }

    /// Sends a message, and registers the webhook that came with it for the message's task.
    pub(super) async fn send_with_webhook(
        &self,
        origin: Origin,
        message: Message,
        metadata: Map<String, Value>,
        mut webhook: Webhook,
        dialect: Dialect,
    ) -> Result<Accepted, Fault> {
        let pusher = self.pusher.clone().ok_or_else(unsupported)?;
        pusher.validate(&webhook).await?;
        // The webhook limit is checked first, so that a task does not accept an answer whose
        // request then fails.
        if let Some(task_id) = &message.task_id {
            pusher
                .assign_ids(&mut webhook, &origin.scope, task_id)
                .await?;
        }

        // A caller with a webhook may disconnect at once, which drops this future. The work is
        // spawned so that the webhook is still registered.
        let runtime = self.runtime.clone();
        let sending = tokio::spawn(memory::carry(async move {
            let accepted = runtime.send(origin, message, metadata).await?;
            let first = if accepted.is_repeat {
                FirstDelivery::TaskAgain
            } else {
                FirstDelivery::Task
            };
            pusher
                .register(webhook, dialect, &accepted.record, first)
                .await?;
            Ok(accepted)
        }));
        sending
            .await
            .map_err(|_| Kind::Internal.with_message("the message could not be taken"))?
    }

    /// Sets, gets, deletes or lists the webhooks of a task.
    pub(super) async fn manage_webhooks(
        &self,
        scope: &Scope,
        op: Op,
        dialect: Dialect,
        params: Params,
    ) -> Result<OperationResult, Fault> {
        let pusher = self.pusher.as_ref().ok_or_else(unsupported)?;
        let record = self
            .runtime
            .get(scope, &required(params.task_id, "taskId")?)
            .await?;

        match op {
            Op::SetWebhook => {
                let url = required(params.url, "url")?;
                let webhook = Webhook {
                    token: params.token,
                    authentication: params.authentication,
                    ..Webhook::new(url).with_id(params.id.unwrap_or_default())
                };
                pusher.validate(&webhook).await?;
                let registering =
                    pusher.register(webhook, dialect, &record, FirstDelivery::NextEvent);
                Ok(OperationResult::Webhook(registering.await?))
            }
            Op::GetWebhook => {
                // Before 1.0 the id is optional, and without it the first webhook is returned.
                let id = if dialect == Dialect::V1 {
                    Some(required(params.id, "id")?)
                } else {
                    params.id
                };
                let mut webhooks = self.webhooks_of(scope, &record).await?;
                let found = webhooks.find(|webhook| id.as_ref().is_none_or(|id| *id == webhook.id));
                found.map(OperationResult::Webhook).ok_or_else(|| {
                    Kind::TaskNotFound.with_message("the task has no such push notification config")
                })
            }
            Op::DeleteWebhook => {
                pusher.remove(&record, &required(params.id, "id")?).await?;
                Ok(OperationResult::Deleted {})
            }
            _ => {
                let offset = match params.page_token {
                    Some(token) => token.parse().map_err(|_| unknown_page_token())?,
                    None => 0,
                };
                let webhooks = self.webhooks_of(scope, &record).await?;
                Ok(page(webhooks, offset, params.page_size))
            }
        }
    }

    async fn webhooks_of(
        &self,
        scope: &Scope,
        record: &TaskRecord,
    ) -> Result<impl Iterator<Item = Webhook> + use<>, Refusal> {
        let deliveries = self
            .runtime
            .store
            .webhooks(scope, &record.task().id)
            .await?;
        Ok(deliveries.into_iter().map(|delivery| delivery.webhook))
    }
}

/// The page of `webhooks` that starts at `offset`. With no size or a size of 0, it holds the rest.
#[cfg(feature = "client")]
fn page(
    webhooks: impl Iterator<Item = Webhook>,
    offset: usize,
    size: Option<usize>,
) -> OperationResult {
    let size = size.filter(|size| *size > 0).unwrap_or(usize::MAX);
    let mut rest = webhooks.skip(offset);
    let configs: Vec<_> = rest.by_ref().take(size).collect();
    let next_page_token = match rest.next() {
        Some(_) => (offset + configs.len()).to_string(),
        None => String::new(),
    };
    OperationResult::Webhooks {
        configs,
        next_page_token,
    }
}
