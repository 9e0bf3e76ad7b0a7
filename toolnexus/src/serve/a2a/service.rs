//! The state that every request to the A2A server shares.

use std::sync::Arc;

use super::directory::{AgentListing, Directory};
use super::errors::no_agent;
use super::host::Host;
use super::paths::{PATH, decoded};
use super::settings::A2aProfile;
use super::target::Target;
use crate::auth::{Caller, Scope};
use crate::serve::admission::Admission;
use crate::support::error::Problem;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Origin, Refusal, Runtime, TaskOwner};
use crate::wire::a2a::Fault;

pub(crate) struct Service {
    pub(super) directory: Directory,
    pub(super) runtime: Arc<Runtime>,
    pub(super) admission: Arc<Admission>,
    #[cfg(feature = "client")]
    pub(super) pusher: Option<Arc<super::push::Pusher>>,
}

impl Service {
    pub(crate) fn new(profile: A2aProfile, host: Host, problems: &mut Vec<Problem>) -> Arc<Self> {
        #[cfg(not(feature = "client"))]
        let _ = &profile.push;
        Arc::new(Self {
            #[cfg(feature = "client")]
            pusher: profile
                .push
                .enabled
                .then(|| super::push::Pusher::new(&profile.push, &host.runtime)),
            runtime: host.runtime.clone(),
            admission: host.admission.clone(),
            directory: Directory::new(profile, host, problems),
        })
    }

    pub(crate) async fn list_agents(
        &self,
        caller: &Caller,
    ) -> Result<Vec<AgentListing>, crate::tool::ToolError> {
        let mut listed = self.directory.list(caller).await?;
        listed.retain(|agent| self.allows(caller, agent.path.trim_start_matches("/a2a/")));
        Ok(listed)
    }

    /// The bridge is there for everyone, with the tools that they may use.
    fn allows(&self, caller: &Caller, path: &str) -> bool {
        path == PATH || self.admission.access.allows_agent(caller, path)
    }

    /// The scope of a request, if its agent is there for this caller.
    pub(super) fn admit(
        &self,
        target: &mut Target,
        caller: &Caller,
        tenant: Option<String>,
    ) -> Result<Scope, Fault> {
        if self.allows(caller, &target.hosted.agent.path) {
            target.admit(caller, tenant)
        } else {
            Err(no_agent())
        }
    }

    pub(super) fn origin_at(
        &self,
        Target { hosted, params, .. }: Target,
        caller: Caller,
        scope: Scope,
    ) -> Origin {
        let toolkit = self.admission.access.view(
            if caller.name().is_some() {
                &hosted.extended
            } else {
                &hosted.public
            },
            &caller,
        );
        Origin {
            params,
            ..Origin::new(scope, caller, hosted.worker.clone(), toolkit)
        }
    }

    /// Lets webhooks hear of the last events, for a short while. Stop the runtime first.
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

    async fn origin(self: Arc<Self>, record: &TaskRecord) -> Result<Option<Origin>, Refusal> {
        let (caller, scope) = (record.caller(), record.scope());
        let segments: Vec<_> = scope.agent().split('/').map(decoded).collect();
        let mut target = match self.directory.find(&segments, &caller).await {
            Ok(target) => target,
            Err(fault) if fault.status == no_agent().status => return Ok(None),
            Err(_) => return Err(Refusal::Unavailable("the agent cannot be looked up")),
        };
        let admitted = self
            .admit(&mut target, &caller, scope.tenant().map(Into::into))
            .ok()
            .filter(|found| found == scope);
        Ok(admitted.map(|scope| Origin {
            extensions: record.extensions.clone(),
            ..self.origin_at(target, caller, scope)
        }))
    }

    #[cfg(feature = "client")]
    fn deliver(&self, scope: Scope, job: crate::tasks::store::Job) {
        if let Some(pusher) = &self.pusher {
            pusher.start(scope, job);
        }
    }
}
