//! What each operation does, whichever binding and dialect asked for it.

use axum::http::StatusCode;
use axum::http::request::Parts;
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::stream::BoxStream;
use serde::Serialize;
use serde_json::{Value, json};

use super::Service;
use super::directory::Target;
use super::params::{Params, required};
use crate::auth::{Caller, Scope};
use crate::support::json::to_json;
use crate::support::trace;
use crate::tasks::runtime::Refusal;
use crate::tasks::store::TaskQuery;
use crate::wire::a2a::{Dialect, Fault, Kind, Op, StreamEvent, Task, TaskState, Webhook};

const MAX_PAGE: usize = 100;

/// An HTTP request that has been let in.
pub(super) struct Request<'a> {
    pub(super) parts: &'a Parts,
    pub(super) caller: Caller,
    pub(super) target: Target,
    /// Those of the agent's extensions that it turns on.
    pub(super) extensions: Vec<String>,
}

/// The result of an operation. It serialises as 1.0 has it.
#[derive(Serialize)]
#[serde(untagged)]
#[cfg_attr(
    not(feature = "client"),
    expect(dead_code, reason = "there are no webhooks to answer with")
)]
pub(super) enum Answer {
    Sent(StreamEvent),
    Task(Task),
    Webhook(Webhook),
    #[serde(rename_all = "camelCase")]
    Webhooks {
        configs: Vec<Webhook>,
        next_page_token: String,
    },
    Deleted {},
    Json(Value),
    #[serde(skip)]
    Stream(BoxStream<'static, Result<StreamEvent, Fault>>),
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound(_) => Kind::TaskNotFound.because(refusal.to_string()),
            Refusal::WrongState(_) => Kind::Unsupported.because(format!(
                "{refusal}, and only a task that waits for input takes a message"
            )),
            Refusal::Unsupported => Kind::Unsupported.because(refusal.to_string()),
            Refusal::Invalid(cause) => Kind::InvalidParams.because(cause),
            Refusal::Busy(cause) => Self::http(StatusCode::TOO_MANY_REQUESTS, cause),
            Refusal::Unavailable(cause) => Self::http(StatusCode::SERVICE_UNAVAILABLE, cause),
        }
    }
}

impl Service {
    pub(super) async fn perform(
        &self,
        mut request: Request<'_>,
        op: Op,
        dialect: Dialect,
        mut params: Box<Params>,
    ) -> Result<Answer, Fault> {
        let scope = self.admit(&mut request.target, &request.caller, params.tenant.take())?;
        let parent = trace::Lineage::in_headers(&request.parts.headers);
        let performing = async {
            match op {
                Op::Send | Op::Stream => self.send(request, scope, op, dialect, params).await,
                Op::Get => Ok(Answer::Task(
                    self.runtime
                        .get(&scope, &required(params.id, "id")?)
                        .await?
                        .task
                        .with_history(params.history_length),
                )),
                Op::List => Box::pin(self.list(&scope, *params)).await,
                Op::Cancel => match self
                    .runtime
                    .cancel(&scope, &required(params.id, "id")?)
                    .await
                {
                    Err(ended @ Refusal::WrongState(_)) => {
                        Err(Kind::TaskNotCancelable.because(format!("{ended} already")))
                    }
                    cancelled => Ok(Answer::Task(cancelled?.task)),
                },
                Op::Subscribe => self.subscribe(&scope, &required(params.id, "id")?).await,
                Op::SetWebhook | Op::GetWebhook | Op::ListWebhooks | Op::DeleteWebhook => {
                    Box::pin(self.manage_webhooks(&scope, op, dialect, *params)).await
                }
                Op::ExtendedCard => self.extended_card(&request),
            }
        };
        trace::serve(
            "a2a",
            op.method(Dialect::V1).unwrap_or_default(),
            parent,
            std::pin::pin!(performing),
        )
        .await
    }

    async fn list(&self, scope: &Scope, params: Params) -> Result<Answer, Fault> {
        let limit =
            Some(params.page_size.unwrap_or(50)).filter(|size| (1..=MAX_PAGE).contains(size));
        let limit = limit.ok_or_else(|| {
            Kind::InvalidParams.because(format!("`pageSize` must be from 1 to {MAX_PAGE}"))
        })?;
        let cursor = |token: String| {
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()
        };
        let query = TaskQuery {
            context_id: params.context_id,
            state: params.status.filter(|state| *state != TaskState::Unknown),
            since: params.status_timestamp_after,
            before: params
                .page_token
                .map(|token| cursor(token).ok_or_else(unknown_token))
                .transpose()?,
            limit,
            artifacts: params.include_artifacts.unwrap_or(false),
        };
        let page = self
            .runtime
            .store
            .list(scope, &query)
            .await
            .map_err(Refusal::from)?;
        let next =
            page.tasks.last().filter(|_| page.more).map(|last| {
                BASE64_URL_SAFE_NO_PAD.encode(to_json(&(last.status.timestamp, &last.id)))
            });
        let trim = |task: Task| {
            Task {
                artifacts: if query.artifacts {
                    task.artifacts
                } else {
                    Vec::new()
                },
                ..task
            }
            .with_history(params.history_length)
        };
        let tasks: Vec<_> = page.tasks.into_iter().map(trim).collect();
        Ok(Answer::Json(
            json!({ "tasks": tasks, "nextPageToken": next.unwrap_or_default(), "pageSize": limit, "totalSize": page.total }),
        ))
    }

    fn extended_card(&self, request: &Request<'_>) -> Result<Answer, Fault> {
        let is_configured = !request.target.hosted.agent.extended_skills.is_empty();
        // With no way to log in and nothing behind a login, 401 would send a client on a vain
        // search.
        if request.caller.name().is_none()
            && (is_configured || self.admission.authenticator.is_some())
        {
            return Err(Fault::http(
                StatusCode::UNAUTHORIZED,
                "the extended card is for authenticated callers",
            ));
        }
        let card =
            is_configured.then(|| self.card(&request.target, request.parts, &request.caller, true));
        card.map(Answer::Json)
            .ok_or_else(|| Kind::NoExtendedCard.because("this agent has no extended card"))
    }
}

pub(super) fn unknown_token() -> Fault {
    Kind::InvalidParams.because("`pageToken` is not one that this server gave")
}
