//! Records an approver's decision in the task that waits for it.

use std::sync::Arc;

use super::listing::OpenApproval;
use crate::auth::Caller;
use crate::tasks::model::{Change, TaskRecord};
use crate::tasks::runtime::{Refusal, Runtime};
use crate::toolkit::{AuditEvent, Toolkit};
use crate::wire::a2a::Message;

/// Why a decision does not count.
pub(crate) enum Undecided {
    /// There is no such approval.
    Unknown,
    /// The caller is none of its approvers.
    NotAnApprover,
    /// The caller is the one who asked for it. The text says who may decide.
    OwnRequest(String),
    /// This caller has decided first, in this way.
    Decided {
        by: String,
        ok: bool,
    },
    /// The approval has expired, or its task no longer waits for it.
    Closed,
    Refused(Refusal),
}

impl<T: Into<Refusal>> From<T> for Undecided {
    fn from(refusal: T) -> Self {
        Self::Refused(refusal.into())
    }
}

impl Runtime {
    /// Records that `approver` has approved the approval `id`, or has declined it for `reason`, and
    /// lets its task go on. The same decision by the same approver may be sent any number of times.
    pub(crate) async fn decide(
        self: &Arc<Self>,
        id: &str,
        approver: &Caller,
        ok: bool,
        reason: Option<String>,
    ) -> Result<(), Undecided> {
        let entry = self.approvals.entry(id).await?.ok_or(Undecided::Unknown)?;
        if !entry.approvers.include(approver) {
            return Err(if approver.name() == entry.scope.caller() {
                Undecided::OwnRequest(entry.approvers.refusal(Some(approver)))
            } else {
                Undecided::NotAnApprover
            });
        }

        let plan = {
            let runtime = self.clone();
            let id = entry.id.clone();
            let approver = approver.clone();
            move |record: &TaskRecord| runtime.plan_decision(record, &id, &approver, ok, &reason)
        };
        let record = match self.change_and_run(entry.scope, &entry.task_id, plan).await {
            Err(Refusal::NotFound(_)) => return Err(Undecided::Closed),
            result => result?,
        };

        match record.decision(id) {
            Some(first) if first.ok == ok && first.by.as_deref() == approver.name() => Ok(()),
            Some(first) => Err(Undecided::Decided {
                by: first.by.clone().unwrap_or_default(),
                ok: first.ok,
            }),
            None => Err(Undecided::Closed),
        }
    }

    /// Audits that `caller` has tried to decide the approval `id`, and had no right to.
    pub(crate) async fn audit_refused_decision(
        &self,
        toolkit: &Toolkit,
        id: &str,
        caller: &Caller,
    ) {
        let approval = self.find_approval(id).await;
        let mut event = AuditEvent::new("approval", caller, "", "refused");
        if let Some(approval) = &approval {
            event.tool = &approval.tool;
            event.requester = approval.requester.as_deref();
        }
        event.request = Some(id);
        toolkit.audit(&event);
    }

    /// Returns the approval `id`, if it is open.
    async fn find_approval(&self, id: &str) -> Option<OpenApproval> {
        let entry = self.approvals.entry(id).await.ok()??;
        self.open_approval(&entry).await.ok()?
    }

    /// Returns the changes that record a decision, or none if the approval is not open.
    fn plan_decision(
        &self,
        record: &TaskRecord,
        id: &str,
        approver: &Caller,
        ok: bool,
        reason: &Option<String>,
    ) -> Result<Vec<Change>, Refusal> {
        let request = record.approvals().find(|request| request.id() == id);
        let Some(request) = request.filter(|request| !request.has_expired(self.clock.now())) else {
            return Ok(Vec::new());
        };

        let answer = if ok {
            request.approve()
        } else {
            request.decline_with(reason.clone())
        };
        let mut message = Message::answer(&record.task().id, &answer);
        self.plan_answer(record, &mut message, approver)
    }
}
