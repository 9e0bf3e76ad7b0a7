//! Builds a toolkit, and serves it over MCP and A2A on one listener.

mod assemble;
mod builder;
#[cfg(feature = "config")]
pub(crate) mod configured;
mod plan;
pub(crate) mod registry;
#[cfg(feature = "config")]
mod reload;
mod selection;
mod server;
mod service;
mod setup;
#[cfg(feature = "client")]
mod sources;
mod tasks;

use std::sync::Arc;

pub use builder::ToolkitBuilder;
pub(crate) use plan::Plan;
pub use server::Server;
pub use service::Service;
pub(crate) use setup::Setup;
pub use tasks::TaskError;

use crate::auth::Authenticator;
use crate::llm::{Client, ConversationStore, Conversations};
use crate::serve::a2a::A2aProfile;
use crate::serve::mcp::McpProfile;
use crate::support::error::{Error, Problem, settle};
use crate::tasks::store::TaskStore;
use crate::toolkit::{Audit, Metric, Rule, Toolkit};

/// Serves a toolkit. [`serve!`](crate::serve) is this with both protocols and a command line.
///
/// It mounts only what it is asked to, here or by the config's `mcpServer` and `a2a` blocks.
///
/// ```no_run
/// use toolnexus::{A2aProfile, App, McpProfile, Toolkit};
///
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::Error> {
/// let app = App::new(Toolkit::builder().discover()).mcp(McpProfile::new()).a2a(A2aProfile::new());
/// let server = app.serve("127.0.0.1:0").await?;
/// println!("MCP is at {}/mcp", server.url());
/// server.stop().await;
/// # Ok(()) }
/// ```
#[derive(Default)]
#[must_use]
pub struct App {
    source: Source,
    pub(crate) setup: Setup,
}

enum Source {
    Builder(Box<ToolkitBuilder>),
    Built(Toolkit),
}

impl Default for Source {
    fn default() -> Self {
        Self::Builder(Box::default())
    }
}

impl From<ToolkitBuilder> for App {
    fn from(builder: ToolkitBuilder) -> Self {
        Self {
            source: Source::Builder(Box::new(builder)),
            setup: Setup::default(),
        }
    }
}

impl From<Toolkit> for App {
    fn from(toolkit: Toolkit) -> Self {
        Self {
            source: Source::Built(toolkit),
            setup: Setup::default(),
        }
    }
}

impl App {
    /// An app over a [`Toolkit`], which stays yours to close, or over a [`ToolkitBuilder`].
    pub fn new(toolkit: impl Into<Self>) -> Self {
        toolkit.into()
    }

    /// Serves the tools over MCP at `/mcp`.
    pub fn mcp(mut self, profile: McpProfile) -> Self {
        self.setup.mcp = Some(profile);
        self
    }

    /// Serves the agents over A2A, below `/a2a`.
    pub fn a2a(mut self, profile: A2aProfile) -> Self {
        self.setup.a2a = Some(profile);
        self
    }

    /// Sets the model behind agents that have no handler, in place of the config's `toolnexus.llm`.
    pub fn client(mut self, client: Client) -> Self {
        self.setup.client = Some(client);
        self
    }

    /// Keeps tasks in `store` instead of in memory.
    ///
    /// A `SqlStore` also holds the conversations of agents whose client has no store of its own.
    /// Beside a store of your own, name a place for them with
    /// [`conversations`](Self::conversations), or implement [`TaskStore::conversation_store`].
    /// Until you do, an app with a model warns that it keeps them in memory.
    pub fn store(mut self, store: impl TaskStore) -> Self {
        self.setup.store = Some(Arc::new(store));
        self
    }

    /// Keeps the conversations of agents in `store`, whatever the task store offers.
    ///
    /// An agent whose client has [a store of its own](Client::store) keeps using that one.
    ///
    /// ```
    /// use toolnexus::App;
    /// use toolnexus::llm::ConversationStore;
    /// use toolnexus::store::TaskStore;
    ///
    /// fn app(tasks: impl TaskStore, conversations: impl ConversationStore) -> App {
    ///     App::default().store(tasks).conversations(conversations)
    /// }
    /// ```
    pub fn conversations(mut self, store: impl ConversationStore) -> Self {
        self.setup.conversations = Some(Conversations::new(store));
        self
    }

    /// Decides who sent each request, for MCP and A2A alike.
    pub fn authenticate(mut self, authenticator: impl Authenticator) -> Self {
        self.setup.authenticator = Some(Arc::new(authenticator));
        self
    }

    /// Adds a rule for what callers over HTTP may use. With no rule, they may use everything.
    pub fn allow(mut self, rule: Rule) -> Self {
        self.setup.access.0.push(rule.into());
        self
    }

    /// Makes operators of the callers with this name, in which `*` stands for any run of
    /// characters.
    ///
    /// In the console they see and answer every caller's tasks, and see and reconnect the servers.
    /// Once there are access rules, only they may read `/metrics`.
    pub fn operator(mut self, name: impl Into<String>) -> Self {
        self.setup.operators.push(Rule::callers([name]));
        self
    }

    /// The same for the callers who [have](crate::Caller::has_scope) this scope.
    pub fn operator_scope(mut self, scope: impl Into<String>) -> Self {
        self.setup.operators.push(Rule::scopes([scope]));
        self
    }

    /// Serves the web console at `/console`, or not. [`serve!`](crate::serve) does unless told
    /// otherwise.
    #[cfg(feature = "console")]
    pub fn console(mut self, on: bool) -> Self {
        self.setup.has_console = on;
        self
    }

    /// Calls `callback` with each [`Metric`] of the toolkit and the app. It must not block.
    pub fn on_metric(mut self, callback: impl Fn(Metric<'_>) + Send + Sync + 'static) -> Self {
        self.setup.observers.push(Arc::new(callback));
        self
    }

    /// Sets where an event for each call and approval goes.
    pub fn audit(mut self, audit: Audit) -> Self {
        self.setup.audit = Some(audit);
        self
    }

    /// Lets [`serve`](Self::serve) listen beyond loopback with no authentication.
    pub fn allow_anonymous(mut self) -> Self {
        self.setup.allow_anonymous = true;
        self
    }

    /// Serves the built-in tools that a config has turned on. Without this, a config alone keeps
    /// them from every caller.
    pub fn serve_builtins(mut self) -> Self {
        self.setup.serves_builtins = true;
        self
    }

    /// Accepts this name in `Host` and `Origin`, beside loopback's. `*` stands for any run of
    /// characters.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.setup.allowed_hosts.push(name.into());
        self
    }

    /// Sets the URL at which callers reach the app, for agents' cards and the URLs of signals. Its
    /// host is allowed.
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.setup.public_url = Some(url.into());
        self
    }

    /// Leaves out `/healthz`, `/readyz` and `/metrics`, for a router that has its own.
    pub fn without_probes(mut self) -> Self {
        self.setup.no_probes = true;
        self
    }

    /// Calls `callback` once the server is listening, which is how a `serve!()` program reaches it.
    pub fn on_listening(mut self, callback: impl FnOnce(&Server) + Send + Sync + 'static) -> Self {
        self.setup.on_listening = Some(Box::new(callback));
        self
    }

    /// Starts the toolkit, and gives the app with no listener.
    pub async fn build(self) -> Result<Service, Error> {
        self.start(false).await
    }

    /// The routes, to merge into an axum app or nest in one. They check `Host`: see
    /// [`allow_host`](Self::allow_host).
    ///
    /// For a graceful shutdown use [`build`](Self::build), whose [`Service`] can end the streams
    /// that are open.
    pub async fn router(self) -> Result<axum::Router, Error> {
        Ok(self.build().await?.router())
    }

    /// Serves MCP on stdin and stdout until the input ends. On Unix, other output then goes to
    /// stderr.
    pub async fn serve_stdio(self) -> Result<(), Error> {
        self.serve_stdio_until(std::future::pending()).await
    }

    pub(crate) async fn serve_stdio_until(
        mut self,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let output = crate::serve::mcp::stdio::claim_stdout()?;
        self.setup.mcp.get_or_insert_default();
        self.build().await?.serve_stdio(output, stop).await
    }

    async fn start(mut self, on_network: bool) -> Result<Service, Error> {
        let (mut problems, on_planned) = (Vec::new(), self.setup.on_planned.take());
        let (plan, setup) = self.resolve(&mut problems);
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        let setup = setup.with_database(&mut problems).await;
        let service = Service::new(&plan.toolkit, setup, on_network, plan.is_new, &mut problems);
        settle(problems)?;
        on_planned
            .into_iter()
            .for_each(|callback| callback(&plan.toolkit));
        plan.connect().await;
        service.start_leases();
        Ok(service)
    }

    /// Finds every problem, and starts nothing.
    pub(crate) fn plan(self, on_network: bool, problems: &mut Vec<Problem>) -> (Plan, Service) {
        let (plan, setup) = self.resolve(problems);
        let service = Service::new(&plan.toolkit, setup, on_network, plan.is_new, problems);
        (plan, service)
    }

    /// The toolkit's plan, and the setup with the config applied.
    pub(crate) fn resolve(self, problems: &mut Vec<Problem>) -> (Plan, Setup) {
        let plan = match self.source {
            Source::Builder(builder) if self.setup.mcp.is_some() => {
                builder.relaying().plan(problems)
            }
            Source::Builder(builder) => builder.attended().plan(problems),
            Source::Built(toolkit) => Plan::ready_made(toolkit),
        };
        let (provisions, mut setup) = (plan.toolkit.provisions(), self.setup);
        #[cfg(feature = "config")]
        setup.configure(provisions.own, &plan.toolkit, problems);
        setup
            .observers
            .drain(..)
            .for_each(|observer| plan.toolkit.metrics().observe(observer));
        if let Some(profile) = &mut setup.a2a {
            profile.agents.splice(..0, provisions.agents);
        }
        if let Some(client) = setup.client.clone() {
            plan.toolkit
                .default_model()
                .get_or_init(|| Box::new(client));
        }
        (plan, setup)
    }
}

impl std::fmt::Debug for App {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("App")
            .field("mcp", &self.setup.mcp)
            .field("a2a", &self.setup.a2a)
            .finish_non_exhaustive()
    }
}
