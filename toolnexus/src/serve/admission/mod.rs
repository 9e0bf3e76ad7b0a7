//! Admission control: the checks that an HTTP request passes before a protocol handles it.
//!
//! The checks are in one place so that no protocol can be a way around another's. They are methods
//! that each handler calls, and not middleware, for two reasons. Each protocol reports a refusal in
//! its own error format. And some routes need only part of the checks: an agent card is public, and
//! the URL of a signal is its own credential.
//!
//! `Admission::admit` checks the host, the hop count, the credentials and the rate limit, in that
//! order and from the headers alone. A handler then takes an `Admission::permit`, which counts the
//! request against its caller's share of the connections and the memory, and responds within it.
//! There it calls `Admission::read_body`, which limits the body's size and the time that it takes
//! to arrive. A handler whose response can last long also runs within `Admission::until_revoked`.
//!
//! The rules themselves are elsewhere: hosts in `support::net::hosts`, credentials and rate limits
//! in `auth`, and access rules in `toolkit`. Those that a reload can change are in a [`Policy`].

mod body;
mod challenge;
mod permit;
mod refused;
#[cfg(feature = "config")]
mod reload;
mod revocation;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::extract::OriginalUri;
use axum::http::StatusCode;
use axum::http::request::Parts;
pub(crate) use challenge::METADATA_PATH;
pub(crate) use permit::HeldPermit;
pub(crate) use refused::{Refused, with_status_headers};
use tokio::sync::watch;

use super::policy::{Exposure, Policy, PolicyParts};
use crate::auth::Caller;
use crate::auth::rate::{Rate, RateLimiter};
use crate::support::budget::Budget;
use crate::support::limits::{Limits, exceeded};
use crate::support::net::hosts::Hosts;
use crate::support::trace;
use crate::toolkit::{AuditEvent, LiveAccess, Toolkit};

/// How fast refused sign-ins are audited. Anyone can cause one, and must not fill the disk by that.
const AUDITED_SIGN_INS: Rate = Rate::new(10, 1000);

/// Who may call the servers, and within which limits.
pub(crate) struct Admission {
    pub(crate) hosts: Hosts,
    pub(crate) limits: Limits,
    /// The toolkit as callers get it, with the app's audit and access rules.
    pub(crate) toolkit: Toolkit,
    policy: watch::Sender<Arc<Policy>>,
    #[cfg_attr(
        not(feature = "config"),
        expect(dead_code, reason = "nothing is reloaded")
    )]
    fixed: Fixed,
    open_requests: Arc<Budget>,
    rates: RateLimiter,
    audited_sign_ins: RateLimiter,
    /// How many refused sign-ins have gone unaudited since the last that was audited.
    unaudited_sign_ins: AtomicU64,
}

/// What a reload keeps, and builds the next policy from.
#[cfg_attr(
    not(feature = "config"),
    expect(dead_code, reason = "nothing is reloaded")
)]
struct Fixed {
    code: PolicyParts,
    exposure: Exposure,
    live_access: Arc<LiveAccess>,
}

impl Admission {
    /// Guards `toolkit` with `policy`, which was built from `code` and `exposure`.
    pub(crate) fn new(
        toolkit: &Toolkit,
        hosts: Hosts,
        policy: Policy,
        code: PolicyParts,
        exposure: Exposure,
    ) -> Self {
        let limits = toolkit.settings().limits.clone();
        let live_access = Arc::new(LiveAccess::new(policy.access.clone()));
        Self {
            hosts,
            toolkit: toolkit.under(live_access.clone()),
            policy: watch::Sender::new(Arc::new(policy)),
            fixed: Fixed {
                code,
                exposure,
                live_access,
            },
            open_requests: permit::open_requests(&limits),
            rates: RateLimiter::new(limits.stored_items),
            audited_sign_ins: RateLimiter::new(1),
            unaudited_sign_ins: AtomicU64::new(0),
            limits,
        }
    }

    /// Returns the policy as it is now.
    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    /// Returns `caller` with the roles that their name has now.
    pub(crate) fn with_roles(&self, caller: Caller) -> Caller {
        self.policy.borrow().access.roles.assign(caller)
    }

    /// Checks only the host, for a route that needs no credentials.
    pub(crate) fn check_host(&self, request: &Parts) -> Result<(), Refused> {
        self.hosts
            .check(request)
            .map_err(|message| Refused::new(StatusCode::FORBIDDEN, message))
    }

    /// Runs every check that needs only the headers, and returns the caller. Credentials that are
    /// refused are audited.
    pub(crate) async fn admit(&self, request: &Parts) -> Result<Caller, Refused> {
        let result = self.try_admit(request).await;
        if let Err(refused) = &result {
            self.audit_refusal(request, refused);
        }
        result
    }

    /// Runs the checks of [`admit`](Self::admit) with no audit, for a route that also serves those
    /// who have not signed in.
    pub(crate) async fn try_admit(&self, request: &Parts) -> Result<Caller, Refused> {
        self.check_host(request)?;
        self.check_hops(request)?;

        let caller = self.identify(request).await?;
        self.charge(&caller).map_err(Refused::busy)?;
        Ok(caller.with_headers(self.toolkit.headers_to_keep(&request.headers)))
    }

    /// Counts one request against the rate limit of `caller`. The error is the refusal's message.
    pub(crate) fn charge(&self, caller: &Caller) -> Result<(), String> {
        let rate = self.policy.borrow().rate;
        self.rates.charge(caller, rate)
    }

    /// Checks only the credentials, and returns their caller with the roles that they have now.
    async fn identify(&self, request: &Parts) -> Result<Caller, Refused> {
        let policy = self.policy();
        let Some(authenticator) = policy.authenticator() else {
            return Ok(Caller::default());
        };
        match authenticator.authenticate(request).await {
            Ok(caller) => Ok(policy.access.roles.assign(caller)),
            Err(denied) => Err(self.refuse_credentials(request, &denied)),
        }
    }

    /// Audits `refused` if it was for the request's credentials.
    pub(crate) fn audit_refusal(&self, request: &Parts, refused: &Refused) {
        if refused.status != StatusCode::UNAUTHORIZED {
            return;
        }
        let nobody = Caller::default();
        if self
            .audited_sign_ins
            .charge(&nobody, AUDITED_SIGN_INS)
            .is_err()
        {
            self.unaudited_sign_ins.fetch_add(1, Ordering::Relaxed);
            return;
        }

        let reason = match self.unaudited_sign_ins.swap(0, Ordering::Relaxed) {
            0 => refused.message.clone(),
            count => format!("after {count} more that are left out: {}", refused.message),
        };
        let mut event =
            AuditEvent::new(AuditEvent::SIGN_IN, &nobody, request.uri.path(), "refused");
        event.reason = Some(&reason);
        self.toolkit.audit(&event);
    }

    fn check_hops(&self, request: &Parts) -> Result<(), Refused> {
        if trace::hops(&request.headers) <= self.limits.hops {
            return Ok(());
        }
        let message = exceeded(
            "the chain of programs that call one another, which may be a circle,",
            self.limits.hops,
            "hops",
            "hops",
        );
        Err(Refused::new(StatusCode::LOOP_DETECTED, message))
    }

    /// The URL at which this request's sender reaches the router.
    pub(crate) fn base_url(&self, request: &Parts) -> String {
        self.hosts.base_url(request, mount_path(request))
    }
}

/// The path at which the router is nested in another router. It is empty if it is not nested.
pub(crate) fn mount_path(request: &Parts) -> &str {
    let Some(original) = request.extensions.get::<OriginalUri>() else {
        return "";
    };
    let full_path = original.path();
    full_path
        .strip_suffix(request.uri.path())
        .unwrap_or(full_path)
}
