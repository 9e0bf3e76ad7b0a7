//! The operations on push notification configs.

use serde_json::{Map, Value};

use super::params::Params;
use super::result::Answer;
use super::service::Service;
use crate::auth::Scope;
use crate::tasks::runtime::{Accepted, Origin};
use crate::wire::a2a::{Dialect, Fault, Kind, Message, Op, Webhook};

fn unsupported() -> Fault {
    Kind::PushNotSupported.because("this server sends no push notifications")
}

#[cfg(not(feature = "client"))]
impl Service {
    pub(super) fn pushes(&self) -> bool {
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
    ) -> Result<Answer, Fault> {
        Err(unsupported())
    }
}

#[cfg(feature = "client")]
impl Service {
    pub(super) fn pushes(&self) -> bool {
        self.pusher.is_some()
    }

    pub(super) async fn send_with_webhook(
        &self,
        origin: Origin,
        message: Message,
        metadata: Map<String, Value>,
        mut webhook: Webhook,
        dialect: Dialect,
    ) -> Result<Accepted, Fault> {
        let (pusher, runtime) = (
            self.pusher.clone().ok_or_else(unsupported)?,
            self.runtime.clone(),
        );
        pusher.check(&webhook).await?;
        // An answer must not be taken and then refused for its webhook.
        if let Some(id) = &message.task_id {
            pusher.place(&mut webhook, &origin.scope, id).await?;
        }
        // A caller with a webhook may well hang up at once, and must not lose it by that.
        let sending = tokio::spawn(async move {
            let accepted = runtime.send(origin, message, metadata).await?;
            pusher
                .register(webhook, dialect, &accepted.record, true)
                .await?;
            Ok(accepted)
        });
        sending
            .await
            .map_err(|_| Kind::Internal.because("the message could not be taken"))?
    }

    pub(super) async fn manage_webhooks(
        &self,
        scope: &Scope,
        op: Op,
        dialect: Dialect,
        params: Params,
    ) -> Result<Answer, Fault> {
        use super::errors::unknown_token;
        use super::params::required;
        use crate::tasks::runtime::Refusal;

        let pusher = self.pusher.as_ref().ok_or_else(unsupported)?;
        let record = self
            .runtime
            .get(scope, &required(params.task_id, "taskId")?)
            .await?;
        let stored = async || {
            let deliveries = self
                .runtime
                .store
                .webhooks(scope, &record.task().id)
                .await?;
            Ok::<_, Refusal>(deliveries.into_iter().map(|delivery| delivery.webhook))
        };
        match op {
            Op::SetWebhook => {
                let (url, id) = (required(params.url, "url")?, params.id.unwrap_or_default());
                let webhook = Webhook {
                    token: params.token,
                    authentication: params.authentication,
                    ..Webhook::new(url).with_id(id)
                };
                pusher.check(&webhook).await?;
                pusher
                    .register(webhook, dialect, &record, false)
                    .await
                    .map(Answer::Webhook)
            }
            Op::GetWebhook => {
                // In 0.3 the id may be left out.
                let id = if dialect == Dialect::V1 {
                    Some(required(params.id, "id")?)
                } else {
                    params.id
                };
                let found = stored()
                    .await?
                    .find(|webhook| id.as_ref().is_none_or(|id| *id == webhook.id));
                found.map(Answer::Webhook).ok_or_else(|| {
                    Kind::TaskNotFound.because("the task has no such push notification config")
                })
            }
            Op::DeleteWebhook => pusher
                .remove(&record, &required(params.id, "id")?)
                .await
                .map(|()| Answer::Deleted {}),
            _ => {
                let start = params
                    .page_token
                    .map_or(Ok(0), |token| token.parse::<usize>())
                    .map_err(|_| unknown_token())?;
                let mut rest = stored().await?.skip(start);
                let configs: Vec<_> = rest
                    .by_ref()
                    .take(
                        params
                            .page_size
                            .filter(|size| *size > 0)
                            .unwrap_or(usize::MAX),
                    )
                    .collect();
                let next_page_token = rest
                    .next()
                    .map(|_| (start + configs.len()).to_string())
                    .unwrap_or_default();
                Ok(Answer::Webhooks {
                    configs,
                    next_page_token,
                })
            }
        }
    }
}
