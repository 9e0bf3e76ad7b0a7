//! Builds a toolkit, and serves it over MCP and A2A on one listener.
//!
//! This is the one place that knows all the parts: sources, protocols, the task store and the
//! config. The layers below are handed what they need and never look for it, so each can be used
//! and tested without the others.
//!
//! Start-up has two phases. *Planning* reads the configs, builds the toolkit and the routes, and
//! collects every [`Problem`] instead of stopping at the first. Only if none is fatal does the app
//! *connect*: start its sources and take over stored tasks. A user therefore sees all mistakes at
//! once, a failed start leaves no child process behind, and a config can be checked by planning
//! alone.
//!
//! A [`ToolkitBuilder`] becomes a [`Plan`]. An [`App`] combines that with its [`Setup`] into a
//! [`Service`], and a [`Server`] is a service with a listener.

mod admission;
mod assemble;
mod builder;
#[cfg(feature = "config")]
pub(crate) mod configured;
#[cfg(feature = "cli")]
mod local;
mod models;
mod people;
mod plan;
pub(crate) mod registry;
#[cfg(feature = "config")]
mod reload;
mod routes;
mod selection;
mod server;
mod service;
mod setup;
#[cfg(feature = "client")]
mod sources;
mod tasks;
mod warnings;

use std::sync::Arc;

pub use builder::ToolkitBuilder;
#[cfg(feature = "cli")]
pub(crate) use local::Local;
pub(crate) use plan::Plan;
pub use server::Server;
pub use service::Service;
pub(crate) use setup::Setup;
pub use tasks::TaskError;

use crate::agent::Agent;
use crate::llm::{ConversationStore, Conversations};
use crate::serve::a2a::A2aProfile;
use crate::serve::mcp::McpProfile;
use crate::support::carried::Carry;
use crate::support::error::{Error, Problem, fail_on_fatal};
use crate::tasks::store::TaskStore;
use crate::toolkit::sole_client::Presence;
use crate::toolkit::{Metric, Toolkit};

/// Serves a toolkit over MCP and A2A.
///
/// An app serves only the protocols that it is asked to, through [`mcp`](Self::mcp) and
/// [`a2a`](Self::a2a) or through the config's `mcpServer` and `a2a` blocks.
/// [`serve!`](crate::serve!) is an app with both protocols and a command line.
///
/// Set it up, and then start it in one of these ways:
///
/// - [`serve`](Self::serve) listens on a TCP address.
/// - [`serve_stdio`](Self::serve_stdio) serves MCP on stdin and stdout.
/// - [`build`](Self::build) and [`router`](Self::router) give routes for your own axum server.
///
/// The methods that set it up never fail. Mistakes are reported together when it is started.
///
/// ```no_run
/// use toolnexus::{A2aProfile, App, McpProfile, Toolkit};
///
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::Error> {
/// let app = App::new(Toolkit::builder().discover())
///     .mcp(McpProfile::new())
///     .a2a(A2aProfile::new());
///
/// let server = app.serve("127.0.0.1:0").await?;
/// println!("MCP is at {}/mcp", server.url());
/// server.stop().await;
/// # Ok(()) }
/// ```
#[derive(Default)]
#[must_use]
pub struct App {
    toolkit: ToolkitInput,
    pub(crate) setup: Setup,
}

/// The toolkit that an app was given, or the builder for one.
enum ToolkitInput {
    Builder(Box<ToolkitBuilder>),
    Built(Toolkit),
}

impl Default for ToolkitInput {
    fn default() -> Self {
        Self::Builder(Box::default())
    }
}

impl From<ToolkitBuilder> for App {
    fn from(builder: ToolkitBuilder) -> Self {
        Self {
            toolkit: ToolkitInput::Builder(Box::new(builder)),
            setup: Setup::default(),
        }
    }
}

impl From<Toolkit> for App {
    fn from(toolkit: Toolkit) -> Self {
        Self {
            toolkit: ToolkitInput::Built(toolkit),
            setup: Setup::default(),
        }
    }
}

impl App {
    /// Makes an app from a [`Toolkit`] or a [`ToolkitBuilder`].
    ///
    /// Given a builder, the app builds the toolkit when it starts and closes it when it stops.
    /// Given a toolkit, the app leaves closing it to you.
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

    /// Provides a value for `State<T>` and `&self`, as [`ToolkitBuilder::state`] does.
    ///
    /// An app that was given a toolkit which is already built fails to start.
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        match &mut self.toolkit {
            ToolkitInput::Builder(builder) => **builder = std::mem::take(builder).state(value),
            ToolkitInput::Built(_) => self.setup.problems.push(Problem::error(format!(
                "the state `{}` comes too late for a toolkit that is built; give it to its builder",
                std::any::type_name::<T>()
            ))),
        }
        self
    }

    /// Keeps tasks in `store` instead of in memory.
    ///
    /// A `SqlStore` also holds the conversations of agents whose client has no store of its own. If
    /// you implement your own task store, give the conversations a store with
    /// [`conversations`](Self::conversations), or implement [`TaskStore::conversation_store`].
    /// Otherwise they are kept in memory, and an app with a model logs a warning about that.
    pub fn store(mut self, store: impl TaskStore) -> Self {
        self.setup.store = Some(Arc::new(store));
        self
    }

    /// Keeps the conversations of agents in `store`, whatever the task store offers.
    ///
    /// An agent whose client has [a store of its own](crate::Client::store) keeps using that one.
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

    /// Sets whether the web console is served at `/console`.
    ///
    /// It is off by default, except in a [`serve!`](crate::serve!) program.
    #[cfg(feature = "console")]
    pub fn console(mut self, on: bool) -> Self {
        self.setup.has_console = on;
        self
    }

    /// Calls `callback` with each [`Metric`] of the toolkit and the app.
    ///
    /// The callback runs as a part of the work that it measures, so it must not block.
    pub fn on_metric(mut self, callback: impl Fn(Metric<'_>) + Send + Sync + 'static) -> Self {
        self.setup.observers.push(Arc::new(callback));
        self
    }

    /// Serves the built-in tools that a config has turned on.
    ///
    /// Without this, built-in tools that are turned on only in a config are hidden from every
    /// caller.
    pub fn serve_builtins(mut self) -> Self {
        self.setup.serves_builtins = true;
        self
    }

    /// Accepts this host name in the `Host` and `Origin` headers, in addition to the loopback
    /// names.
    ///
    /// In `name`, `*` stands for any run of characters.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.setup.allowed_hosts.push(name.into());
        self
    }

    /// Sets the URL at which callers reach the app, which is used in agents' cards and in the URLs
    /// of signals.
    ///
    /// Its host is accepted as if it had been passed to [`allow_host`](Self::allow_host).
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.setup.public_url = Some(url.into());
        self
    }

    /// Leaves out `/healthz`, `/readyz` and `/metrics`, for a router that has its own.
    pub fn without_probes(mut self) -> Self {
        self.setup.omits_probes = true;
        self
    }

    /// Calls `callback` once the server is listening.
    ///
    /// This is how a [`serve!`](crate::serve!) program gets hold of its [`Server`].
    pub fn on_listening(mut self, callback: impl FnOnce(&Server) + Send + Sync + 'static) -> Self {
        self.setup.on_listening = Some(Box::new(callback));
        self
    }

    /// Starts the app without a listener, and returns its [`Service`].
    ///
    /// If the app was given a builder, this builds the toolkit as [`ToolkitBuilder::build`] does.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] with every fatal problem that was found. Besides those of
    /// [`ToolkitBuilder::build`], these include an invalid public URL, an access rule that applies
    /// to nobody, an agent that cannot be served, a store or an authenticator that is set both in
    /// code and in the config, and a database that cannot be opened.
    pub async fn build(self) -> Result<Service, Error> {
        self.start().await
    }

    /// Starts the app without a listener, and returns its routes, to merge into an axum app or nest
    /// in one.
    ///
    /// The routes check the `Host` header: see [`allow_host`](Self::allow_host). For a graceful
    /// shutdown use [`build`](Self::build) instead, whose [`Service`] can end the streams that are
    /// open.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] in the same cases as [`build`](Self::build).
    pub async fn router(self) -> Result<axum::Router, Error> {
        Ok(self.build().await?.router())
    }

    /// Serves MCP on stdin and stdout until the input ends.
    ///
    /// On Unix, anything else that the process writes to stdout is redirected to stderr, so that it
    /// cannot corrupt the protocol.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Setup`] in the same cases as [`build`](Self::build), and [`Error::Io`] if
    /// stdout cannot be redirected or written to.
    pub async fn serve_stdio(self) -> Result<(), Error> {
        self.serve_stdio_until(std::future::pending()).await
    }

    /// Serves MCP on stdin and stdout until the input ends or `stop` completes.
    pub(crate) async fn serve_stdio_until(
        mut self,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let output = crate::serve::mcp::stdio::claim_stdout()?;
        self.setup.mcp.get_or_insert_default();
        self.setup.is_without_http = true;
        let caller = self.setup.local_caller.clone();
        self.setup.is_on_stdio = true;
        self.build().await?.serve_stdio(caller, output, stop).await
    }

    /// Plans the app and, if there is no fatal problem, connects its sources and starts its work.
    async fn start(mut self) -> Result<Service, Error> {
        let on_planned = self.setup.on_planned.take();

        let mut problems = Vec::new();
        let (plan, setup) = self.resolve(&mut problems);
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        let setup = setup.with_database(&mut problems).await;
        let is_on_stdio = setup.is_on_stdio;
        let service = Service::new(&plan, setup, &mut problems);
        fail_on_fatal(problems)?;

        // A server may ask for roots as it connects, which is before the client can be asked.
        if is_on_stdio {
            let client = plan.toolkit.sole_client();
            client.presence.send_replace(Presence::Expected);
        }
        if let Some(on_planned) = on_planned {
            on_planned(&plan.toolkit);
        }
        plan.connect().await;
        service.start_loops().await;
        Ok(service)
    }

    /// Plans the app in order to find its problems, without starting anything.
    ///
    /// `is_on_network` says whether to check it as if it listened on an address beyond loopback.
    pub(crate) fn plan(
        mut self,
        is_on_network: bool,
        problems: &mut Vec<Problem>,
    ) -> (Plan, Service) {
        self.setup.is_on_network = is_on_network;
        let (plan, setup) = self.resolve(problems);
        let service = Service::new(&plan, setup, problems);
        (plan, service)
    }

    /// Plans the toolkit, and applies the config and the program's agents to the setup.
    pub(crate) fn resolve(self, problems: &mut Vec<Problem>) -> (Plan, Setup) {
        let mut setup = self.setup;
        problems.append(&mut setup.problems);
        let plan = match self.toolkit {
            ToolkitInput::Builder(mut builder) => {
                let agents = setup.a2a.iter().flat_map(|profile| &profile.agents);
                builder.private_tools = agents.flat_map(Agent::private_tools).collect();
                if setup.mcp.is_some() {
                    builder.relaying().plan(problems)
                } else {
                    builder.attended().plan(problems)
                }
            }
            ToolkitInput::Built(toolkit) => Plan::for_existing(toolkit),
        };

        let inputs = plan.toolkit.app_inputs();
        #[cfg(feature = "config")]
        setup.configure(inputs.config, &plan.toolkit, problems);

        for observer in setup.observers.drain(..) {
            plan.toolkit.metrics().observe(observer);
        }
        if let Some(profile) = &mut setup.a2a {
            // The annotated agents go before those that the profile lists.
            profile.agents.splice(..0, inputs.agents);
        }
        setup.check_models(&plan.toolkit, problems);
        if setup.models.clients().next().is_some() {
            let models = || Carry::new(Arc::new(setup.models.clone()));
            plan.toolkit.models().get_or_init(models);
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
