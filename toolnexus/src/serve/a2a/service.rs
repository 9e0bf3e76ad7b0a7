//! The state that every request to the A2A server shares.

use std::sync::Arc;

use super::directory::{AgentListing, Directory};
use super::errors::agent_not_found;
use super::host::Host;
use super::paths::{BRIDGE_PATH, decode_segment};
#[cfg(feature = "client")]
use super::push::Pusher;
use super::settings::A2aProfile;
#[cfg(feature = "client")]
use super::signing::CardKey;
use super::target::Target;
use crate::auth::{Caller, Scope};
use crate::serve::admission::Admission;
use crate::support::error::Problem;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Origin, Refusal, Runtime, TaskOwner};
use crate::tool::ToolError;
use crate::toolkit::{AuditEvent, Wanted};
use crate::wire::a2a::Fault;

/// The A2A server, which both bindings share.
pub(crate) struct Service {
    pub(super) directory: Directory,
    pub(super) runtime: Arc<Runtime>,
    pub(super) admission: Arc<Admission>,
    /// Delivers push notifications, unless they are turned off.
    #[cfg(feature = "client")]
    pub(super) pusher: Option<Arc<Pusher>>,
    #[cfg(feature = "client")]
    pub(super) card_keys: Vec<CardKey>,
}

impl Service {
    pub(crate) fn new(profile: A2aProfile, host: Host, problems: &mut Vec<Problem>) -> Arc<Self> {
        // Without an HTTP client nothing reads the push settings, which would count as dead code.
        #[cfg(not(feature = "client"))]
        let _ = &profile.push;
        Arc::new(Self {
            #[cfg(feature = "client")]
            pusher: profile
                .push
                .enabled
                .then(|| Pusher::new(&profile.push, &host.runtime)),
            #[cfg(feature = "client")]
            card_keys: profile.card_keys.clone(),
            runtime: host.runtime.clone(),
            admission: host.admission.clone(),
            directory: Directory::new(profile, host, problems),
        })
    }

    /// Lists the agents that `caller` may use. An error comes from a resolver.
    pub(crate) async fn list_agents(
        &self,
        caller: &Caller,
    ) -> Result<Vec<AgentListing>, ToolError> {
        let mut listed = self.directory.list(caller).await?;
        listed.retain(|agent| self.allows(caller, agent.path.trim_start_matches("/a2a/")));
        Ok(listed)
    }

    /// Whether the access rules let `caller` use the agent at `path`. Everyone may use the bridge,
    /// because the rules apply to each of its tools instead.
    fn allows(&self, caller: &Caller, path: &str) -> bool {
        path == BRIDGE_PATH
            || self
                .admission
                .policy()
                .access
                .allows(caller, Wanted::Agent(path))
    }

    /// Checks that `caller` may use the agent, and returns the scope of their tasks with it.
    fn admit(
        &self,
        target: &mut Target,
        caller: &Caller,
        tenant: Option<String>,
    ) -> Result<Scope, Fault> {
        if self.allows(caller, &target.hosted.agent.path) {
            target.admit(caller, tenant)
        } else {
            Err(agent_not_found())
        }
    }

    /// Does what [`admit`](Self::admit) does for a caller's own request, and audits a refusal.
    pub(super) fn admit_request(
        &self,
        target: &mut Target,
        caller: &Caller,
        tenant: Option<String>,
    ) -> Result<Scope, Fault> {
        let result = self.admit(target, caller, tenant);
        if result
            .as_ref()
            .is_err_and(|fault| fault.status == agent_not_found().status)
        {
            let event = AuditEvent::new("agent", caller, &target.hosted.agent.path, "refused");
            self.admission.toolkit.audit(&event);
        }
        result
    }

    /// Describes to the runtime whose task a message starts or answers, and how to run it.
    pub(super) fn origin_at(&self, target: Target, caller: Caller, scope: Scope) -> Origin {
        let hosted = target.hosted;
        let offered = if caller.name().is_some() {
            &hosted.extended
        } else {
            &hosted.public
        };
        let toolkit = offered.view_for(&caller);
        Origin {
            params: target.params,
            ..Origin::new(scope, caller, hosted.worker.clone(), toolkit)
        }
    }

    /// Gives the webhooks a short while to receive the last events. Stop the runtime first, so that
    /// those events exist.
    pub(crate) async fn stop(&self) {
        #[cfg(feature = "client")]
        if let Some(pusher) = &self.pusher {
            pusher.stop().await;
        }
    }
}

#[async_trait::async_trait]
impl TaskOwner for Service {
    fn serves(&self, scope: &Scope) -> bool {
        !scope.is_mcp()
    }

    async fn origin(
        self: Arc<Self>,
        record: &TaskRecord,
        caller: Caller,
    ) -> Result<Option<Origin>, Refusal> {
        let caller = self.admission.with_roles(caller);
        let scope = record.scope();
        let segments: Vec<_> = scope.agent().split('/').map(decode_segment).collect();
        let mut target = match self.directory.find(&segments, &caller).await {
            Ok(target) => target,
            Err(fault) if fault.status == agent_not_found().status => return Ok(None),
            Err(_) => return Err(Refusal::Unavailable("the agent cannot be looked up")),
        };

        // The task continues only if its caller would still be admitted, and to the same scope.
        match self.admit(&mut target, &caller, scope.tenant().map(Into::into)) {
            Ok(admitted) if admitted == *scope => Ok(Some(Origin {
                extensions: record.extensions.clone(),
                ..self.origin_at(target, caller, admitted)
            })),
            _ => Ok(None),
        }
    }

    #[cfg(feature = "client")]
    fn deliver(&self, scope: Scope, job: crate::tasks::store::Job) {
        if let Some(pusher) = &self.pusher {
            pusher.start(scope, job);
        }
    }
}
