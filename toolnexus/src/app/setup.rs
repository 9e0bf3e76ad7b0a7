//! The settings of an app, apart from its toolkit.

use std::sync::Arc;

use super::Server;
#[cfg(feature = "config")]
use super::configured;
use super::routes::Extras;
use crate::auth::Caller;
use crate::llm::{BudgetSettings, Conversations, Models};
use crate::serve::a2a::A2aProfile;
use crate::serve::mcp::McpProfile;
use crate::serve::policy::PolicyParts;
use crate::support::clock::Clock;
use crate::support::error::Problem;
use crate::support::limits::Limits;
use crate::tasks::store::TaskStore;
use crate::toolkit::metrics::OnMetric;
use crate::toolkit::{Audit, Toolkit, WriteLine};

/// The settings of an app, from its code, its config and its command line.
#[derive(Default)]
pub(crate) struct Setup {
    pub(super) mcp: Option<McpProfile>,
    pub(super) a2a: Option<A2aProfile>,
    pub(super) extras: Extras,
    /// The mistakes that have been made so far, which are reported when the app starts.
    pub(super) problems: Vec<Problem>,
    pub(super) models: Models,
    pub(super) budgets: BudgetSettings,
    pub(super) store: Option<Arc<dyn TaskStore>>,
    /// The URL of a database that has yet to be opened, and then becomes `store`.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(super) database_url: Option<secrecy::SecretString>,
    pub(super) conversations: Option<Arc<Conversations>>,
    /// What the code says about the policy. What the config says stays apart, for a reload.
    pub(super) policy: PolicyParts,
    /// Who is calling on stdio or from the command line, if they are named.
    pub(crate) local_caller: Option<Caller>,
    /// Whether the app serves no HTTP, and is used only on stdio or from the command line.
    pub(crate) is_without_http: bool,
    /// Whether the app serves one client, on stdin and stdout.
    pub(super) is_on_stdio: bool,
    pub(super) audit: Option<Audit>,
    /// Writes the audit to the log of the command line, in place of `tracing`.
    pub(crate) audit_writer: Option<WriteLine>,
    pub(super) cors_origins: Vec<String>,
    /// The secrets under which logins are encrypted in the store. The first encrypts.
    pub(super) encryption_keys: Vec<secrecy::SecretString>,
    pub(super) serves_approvals: bool,
    pub(super) observers: Vec<Arc<OnMetric>>,
    #[cfg(feature = "console")]
    pub(super) has_console: bool,
    /// It is set if the config turns code mode on, and true if it does so for MCP and the bridge.
    /// The bridge may be served with no MCP profile.
    #[cfg(feature = "code")]
    pub(super) code_mode_for_clients: Option<bool>,
    pub(super) allowed_hosts: Vec<String>,
    pub(super) public_url: Option<String>,
    /// The URL at which this machine reaches the app's own listener, if it has one.
    pub(super) listener_url: Option<String>,
    pub(super) clock: Clock,
    /// Whether the app listens on an address beyond loopback.
    pub(super) is_on_network: bool,
    pub(super) allows_anonymous: bool,
    pub(super) omits_probes: bool,
    pub(super) serves_builtins: bool,
    /// Called with the toolkit after planning has succeeded, and before the sources are started.
    pub(crate) on_planned: Option<fn(&Toolkit)>,
    pub(super) on_listening: Option<Box<OnListening>>,
    /// The program's name and version, which are the defaults for the MCP server and the agents.
    pub(crate) program: Option<(String, String)>,
    #[cfg(feature = "config")]
    pub(crate) flags: configured::Flags,
}

type OnListening = dyn FnOnce(&Server) + Send + Sync;

impl Setup {
    /// Whether MCP clients and the bridge are offered `run_code`.
    #[cfg(feature = "code")]
    pub(super) fn offers_code_mode(&self) -> bool {
        self.code_mode_for_clients == Some(true)
            || self.mcp.as_ref().is_some_and(|mcp| mcp.has_code_mode)
    }

    /// Returns the view of `served` for MCP clients and the bridge.
    pub(super) fn mcp_view(&self, served: &Toolkit) -> Toolkit {
        #[cfg(feature = "code")]
        if self.offers_code_mode() {
            return served.for_mcp().with_code_mode();
        }
        served.for_mcp()
    }

    /// Opens the database, unless start-up is going to fail anyway.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(super) async fn with_database(mut self, problems: &mut Vec<Problem>) -> Self {
        use secrecy::ExposeSecret as _;

        if let Some(url) = self.database_url.take()
            && !problems.iter().any(Problem::is_fatal)
        {
            match crate::tasks::store::sql::SqlStore::open(url.expose_secret()).await {
                Ok(database) => self.store = Some(Arc::new(database)),
                Err(error) => problems.push(Problem::error(error.to_string())),
            }
        }
        self
    }

    /// Opens the database like [`with_database`](Self::with_database), but does not create a SQLite
    /// file that is missing.
    #[cfg(all(feature = "cli", any(feature = "sqlite", feature = "postgres")))]
    pub(super) async fn with_existing_database(self, problems: &mut Vec<Problem>) -> Self {
        #[cfg(feature = "sqlite")]
        {
            use secrecy::ExposeSecret as _;

            use crate::tasks::store::Location;

            if let Some(url) = &self.database_url
                && let Ok(Location::Sqlite(path)) = Location::parse(url.expose_secret())
                && !path.exists()
            {
                problems.push(Problem::error(format!(
                    "there is no database {}",
                    path.display()
                )));
            }
        }
        self.with_database(problems).await
    }

    /// Returns the store for the agents' conversations, or `None` to leave them in the memory of
    /// their clients.
    pub(super) fn choose_conversations(
        &self,
        limits: &Limits,
        problems: &mut Vec<Problem>,
    ) -> Option<Arc<Conversations>> {
        if self.conversations.is_some() {
            return self.conversations.clone();
        }
        let store = self.store.as_ref()?;
        if let Some(conversations) = store.conversation_store(limits) {
            return Some(Conversations::new(conversations));
        }

        if store.is_durable() && self.has_model_without_store() {
            problems.push(Problem::warning(
                "the task store has no place for conversations, \
                 so agents keep theirs in memory and lose them at a restart; \
                 give a store to `App::conversations`, \
                 or implement `TaskStore::conversation_store`",
            ));
        }
        None
    }

    /// Whether the app or one of its agents has a client that was given no store of conversations.
    fn has_model_without_store(&self) -> bool {
        let Some(profile) = &self.a2a else {
            return false;
        };
        let own_clients = profile
            .agents
            .iter()
            .filter_map(|agent| agent.client.as_ref());
        own_clients
            .chain(self.models.clients())
            .any(|client| !client.has_own_store())
    }

    /// Sets the app up for a simulation: it uses this clock and these conversations, takes `url` as
    /// its address, and serves each tool over both protocols.
    #[cfg(feature = "testing")]
    pub(crate) fn simulate(&mut self, clock: Clock, conversations: Arc<Conversations>, url: &str) {
        self.clock = clock;
        self.conversations = Some(conversations);
        self.listener_url = Some(url.to_owned());
        self.mcp.get_or_insert_default();
        self.a2a.get_or_insert_default().bridge = Some(true);
    }

    /// Returns the program's name and version, or those of toolnexus if it has given none.
    pub(super) fn name_and_version(&self) -> (String, String) {
        self.program
            .clone()
            .unwrap_or_else(|| ("toolnexus".into(), env!("CARGO_PKG_VERSION").into()))
    }
}
