//! Carries out an operation, whichever binding and dialect asked for it.

use axum::http::StatusCode;
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::card::CardKind;
use super::errors::unknown_page_token;
use super::params::{Params, required};
use super::request::Request;
use super::result::OperationResult;
use super::service::Service;
use crate::auth::Scope;
use crate::support::json::to_json;
use crate::support::net::next_stage;
use crate::support::trace;
use crate::tasks::runtime::Refusal;
use crate::tasks::store::TaskQuery;
use crate::wire::a2a::{Dialect, Fault, Kind, Op, Task, TaskState, Timestamp};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 100;

impl Service {
    /// Checks that the caller may use the agent, and runs the operation in a trace span.
    pub(super) async fn perform(
        &self,
        mut request: Request<'_>,
        op: Op,
        dialect: Dialect,
        mut params: Box<Params>,
    ) -> Result<OperationResult, Fault> {
        next_stage().await;
        let scope =
            self.admit_request(&mut request.target, &request.caller, params.tenant.take())?;
        let parent = trace::Lineage::in_headers(&request.parts.headers);

        // The rarer operations are boxed, to keep this future small.
        let performing = async {
            match op {
                Op::Send | Op::Stream => self.send(request, scope, op, dialect, params).await,
                Op::Get => {
                    let record = self
                        .runtime
                        .get(&scope, &required(params.id, "id")?)
                        .await?;
                    Ok(OperationResult::Task(
                        record.task.with_history(params.history_length),
                    ))
                }
                Op::List => Box::pin(self.list_tasks(&scope, *params)).await,
                Op::Cancel => self.cancel_task(&scope, &required(params.id, "id")?).await,
                Op::Subscribe => self.subscribe(&scope, &required(params.id, "id")?).await,
                Op::SetWebhook | Op::GetWebhook | Op::ListWebhooks | Op::DeleteWebhook => {
                    Box::pin(self.manage_webhooks(&scope, op, dialect, *params)).await
                }
                Op::ExtendedCard => self.extended_card(&request),
            }
        };
        let method = op.method(Dialect::V1).unwrap_or_default();
        trace::serve("a2a", method, parent, std::pin::pin!(performing)).await
    }

    async fn cancel_task(&self, scope: &Scope, id: &str) -> Result<OperationResult, Fault> {
        match self.runtime.cancel(scope, id).await {
            Ok(record) => Ok(OperationResult::Task(record.task)),
            Err(ended @ Refusal::WrongState(_)) => {
                Err(Kind::TaskNotCancelable.with_message(format!("{ended} already")))
            }
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn list_tasks(&self, scope: &Scope, params: Params) -> Result<OperationResult, Fault> {
        let page_size = params.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
            let message = format!("`pageSize` must be from 1 to {MAX_PAGE_SIZE}");
            return Err(Kind::InvalidParams.with_message(message));
        }
        let before = match &params.page_token {
            Some(token) => Some(decode_page_token(token).ok_or_else(unknown_page_token)?),
            None => None,
        };
        let query = TaskQuery {
            context_id: params.context_id,
            state: params.status.filter(|state| *state != TaskState::Unknown),
            since: params.status_timestamp_after,
            before,
            limit: page_size,
            artifacts: params.include_artifacts.unwrap_or(false),
            history_length: params.history_length,
            max_bytes: Some(self.runtime.limits.page_bytes),
        };

        let page = self
            .runtime
            .store
            .list(scope, &query)
            .await
            .map_err(Refusal::from)?;
        // A store of the user's own may know nothing of the limit on a page's size.
        let page = query.refill(page);
        let next_page_token = match page.tasks.last() {
            Some(last) if page.more => encode_page_token(last),
            _ => String::new(),
        };
        Ok(OperationResult::Tasks {
            tasks: page.tasks,
            next_page_token,
            page_size,
            total_size: page.total,
        })
    }

    fn extended_card(&self, request: &Request<'_>) -> Result<OperationResult, Fault> {
        if request.target.hosted.agent.extended_skills.is_empty() {
            return Err(Kind::Unsupported.with_message("this agent has no extended card"));
        }
        if request.caller.name().is_none() {
            return Err(Fault::http(
                StatusCode::UNAUTHORIZED,
                "the extended card is for authenticated callers",
            ));
        }

        let card = self.card(
            &request.target,
            request.parts,
            &request.caller,
            CardKind::Extended,
        );
        self.signed(card, request.parts).map(OperationResult::Json)
    }
}

/// A page token holds the sort key of the last task on the page: its timestamp and its id.
fn encode_page_token(last: &Task) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(to_json(&(last.status.timestamp, &last.id)))
}

fn decode_page_token(token: &str) -> Option<(Option<Timestamp>, String)> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
    serde_json::from_slice(&json).ok()
}
