//! What each operation does, whichever binding and dialect asked for it.

use axum::http::StatusCode;
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::json;

use super::errors::unknown_token;
use super::params::{Params, required};
use super::request::Request;
use super::result::Answer;
use super::service::Service;
use crate::auth::Scope;
use crate::support::json::to_json;
use crate::support::trace;
use crate::tasks::runtime::Refusal;
use crate::tasks::store::TaskQuery;
use crate::wire::a2a::{Dialect, Fault, Kind, Op, Task, TaskState};

const MAX_PAGE: usize = 100;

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
