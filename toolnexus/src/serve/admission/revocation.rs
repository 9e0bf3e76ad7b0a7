//! Ends the requests and streams of a caller whom a reload has revoked.

use std::sync::Arc;

use axum::body::{Body, HttpBody as _};
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::StreamExt as _;

use super::{Admission, Refused};
use crate::auth::Caller;
use crate::serve::policy::Policy;
use crate::toolkit::Wanted;

impl Admission {
    /// Awaits the response to a request of `caller`, and gives up on it if they are revoked first.
    /// A response that is a stream ends when they are.
    ///
    /// They are revoked once their credentials are no longer accepted, or the access rules no
    /// longer allow them `agent`. With no agent, it takes rules that allow them nothing at all.
    pub(crate) async fn until_revoked(
        self: &Arc<Self>,
        caller: &Caller,
        agent: Option<&str>,
        responding: impl Future<Output = Response>,
    ) -> Result<Response, Refused> {
        let admitted_under = self.policy();
        let response = tokio::select! {
            biased;
            response = responding => response,
            () = self.revoked(&admitted_under, caller, agent) => return Err(refuse_revoked()),
        };
        if response.body().size_hint().exact().is_some() {
            return Ok(response);
        }

        let admission = self.clone();
        let caller = caller.clone();
        let agent = agent.map(str::to_owned);
        let revoked = async move {
            admission
                .revoked(&admitted_under, &caller, agent.as_deref())
                .await;
        };
        Ok(response.map(|body| Body::from_stream(body.into_data_stream().take_until(revoked))))
    }

    /// Returns a future that ends once `caller` is revoked, for work that has no response to end.
    pub(crate) fn revocation_of(
        self: &Arc<Self>,
        caller: &Caller,
    ) -> impl Future<Output = ()> + use<> {
        let admission = self.clone();
        let admitted_under = self.policy();
        let caller = caller.clone();
        async move { admission.revoked(&admitted_under, &caller, None).await }
    }

    /// Returns `caller`, who was admitted a while ago, with the roles that they have now. Fails if
    /// their credentials are no longer accepted.
    pub(crate) fn confirm(&self, caller: Caller) -> Result<Caller, Refused> {
        let policy = self.policy();
        if !policy.still_accepts(&caller) {
            return Err(refuse_revoked());
        }
        Ok(policy.access.roles.assign(caller))
    }

    async fn revoked(&self, admitted_under: &Policy, caller: &Caller, agent: Option<&str>) {
        let wanted = agent.map_or(Wanted::Anything, Wanted::Agent);
        let has_revoked = |policy: &Arc<Policy>| policy.has_revoked(admitted_under, caller, wanted);
        // This fails only once the sender is dropped, which `self` prevents.
        let _ = self.policy.subscribe().wait_for(has_revoked).await;
    }
}

fn refuse_revoked() -> Refused {
    Refused::new(
        StatusCode::UNAUTHORIZED,
        "this caller's access has been revoked",
    )
}
