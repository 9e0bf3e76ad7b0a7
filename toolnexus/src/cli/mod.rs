//! The command line of every `serve!()` program.

mod args;
mod chat;
mod check;
mod env;
mod logging;
mod login;
#[cfg(feature = "otel")]
mod otlp;
mod serve;
mod signals;
mod status;
mod terminal;
mod tools;

use std::path::Path;
use std::time::Duration;

use args::{Args, Command, Common, Serve};
use status::INTERRUPTED;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use crate::app::configured::Flags;
use crate::app::{App, Plan, Setup, ToolkitBuilder};
use crate::serve::a2a::A2aProfile;
use crate::serve::mcp::McpProfile;
use crate::support::error::{Error, settle};
use crate::support::limits::millis;
use crate::toolkit::Toolkit;

const DEFAULT_ADDR: &str = "127.0.0.1:8080";
const DEFAULT_CONFIG: &str = "mcp.json";

/// What `serve!()` was given.
pub struct Program<'a> {
    /// The crate's name.
    pub name: &'static str,
    /// The crate's version.
    pub version: &'static str,
    /// The default of `--addr`.
    pub addr: Option<String>,
    /// With the state and the config.
    pub toolkit: ToolkitBuilder,
    /// The user's changes to the app.
    pub with: Box<dyn FnOnce(App) -> App + 'a>,
}

/// Calls a closure, whose parameter then needs no type.
pub fn apply<T>(value: T, change: impl FnOnce(T) -> T) -> T {
    change(value)
}

/// Runs the command that the arguments name. It returns only after serving HTTP to a clean stop.
pub fn run(program: Program<'_>) {
    let (command, common) = Args::read(program.name, program.version);
    let level = if matches!(command, Command::Serve(_)) {
        Level::INFO
    } else {
        Level::WARN
    };
    let flush = logging::start(program.name, level, common.log_format.unwrap_or_default());
    // A read of stdin cannot be interrupted, and would keep a runtime from shutting down.
    let returns = matches!(command, Command::Serve(Serve { stdio: false, .. }));
    let running = execute(program, command, common);
    let ended = match Handle::try_current() {
        Ok(handle) if handle.runtime_flavor() == RuntimeFlavor::MultiThread => {
            tokio::task::block_in_place(|| handle.block_on(running))
        }
        Ok(_) => Err(Error::setup(
            "`serve!()` would block this single-threaded runtime; call it from a plain `main`, or await `toolnexus::App::serve`",
        )),
        Err(_) => tokio::runtime::Runtime::new()
            .map_err(Error::from)
            .and_then(|runtime| {
                let ended = runtime.block_on(running);
                runtime.shutdown_timeout(Duration::from_millis(if returns { 500 } else { 0 }));
                ended
            }),
    };
    let status = ended.unwrap_or_else(|error| {
        terminal::note(format_args!("error: {error}"));
        1
    });
    flush();
    if status != 0 || !returns {
        std::process::exit(status);
    }
}

async fn execute(program: Program<'_>, command: Command, common: Common) -> Result<i32, Error> {
    let stop = signals::on_stop()?;
    let addr = program.addr.clone().unwrap_or_else(|| DEFAULT_ADDR.into());
    let app = assemble(
        program,
        common,
        matches!(command, Command::Serve(Serve { stdio: true, .. })),
        &stop,
    );
    match command {
        Command::Serve(options) => serve::run(app, options, addr, &stop).await,
        Command::Check { offline, json } => Ok(check::run(app, offline, json, &stop).await),
        Command::Tools { json } => {
            let (plan, _) = prepare(app)?;
            Ok(with_toolkit(plan.start(), &stop, async |toolkit| {
                tools::list(toolkit, json).await
            })
            .await)
        }
        Command::Call { name, args } => {
            let (plan, _) = prepare(app)?;
            // The program's own tools need no server to be started.
            let toolkit = if plan.toolkit.get(&name).is_some() {
                plan.toolkit
            } else {
                plan.start()
            };
            let grace = millis(toolkit.settings().limits.shutdown_grace_ms);
            let overdue = async {
                stop.cancelled().await;
                tokio::time::sleep(grace).await;
            };
            let status = tokio::select! {
                status = tools::call(&toolkit, &name, args, &stop) => status,
                () = overdue => INTERRUPTED,
            };
            toolkit.close().await;
            Ok(status)
        }
        Command::Chat { once } => {
            let (plan, setup) = prepare(app)?;
            let client = setup
                .client
                .ok_or_else(|| Error::setup(crate::agent::NO_MODEL))?;
            Ok(with_toolkit(plan.connect().await, &stop, async |toolkit| {
                chat::run(client, toolkit, once).await
            })
            .await)
        }
        Command::Login { server } => stop
            .run_until_cancelled(login::run(prepare(app)?.0, &server))
            .await
            .unwrap_or(Ok(INTERRUPTED)),
        Command::Schema => {
            terminal::print(format_args!("{:#}", crate::config::schema::generate()));
            Ok(0)
        }
    }
}

fn assemble(program: Program<'_>, common: Common, is_stdio: bool, stop: &CancellationToken) -> App {
    let mut toolkit = common
        .config
        .into_iter()
        .fold(program.toolkit.discover(), ToolkitBuilder::config);
    // Under stdio the working directory is a host's, whose file may well name this very program.
    if toolkit.configs.is_empty() && !is_stdio && Path::new(DEFAULT_CONFIG).exists() {
        tracing::info!("loading ./{DEFAULT_CONFIG}, since no `--config` is given");
        toolkit = toolkit.config(DEFAULT_CONFIG);
    }
    if crate::app::registry::is_empty()
        && toolkit.configs.is_empty()
        && program.name != env!("CARGO_PKG_NAME")
    {
        tracing::warn!(
            "no `#[tool]`, `#[skill]` or `#[agent]` was found; for those in a library, your own `lib.rs` too, add `use that_library as _;`"
        );
    }
    toolkit = common
        .skills
        .into_iter()
        .fold(toolkit, ToolkitBuilder::skills);
    toolkit.interrupt = stop.clone();
    let app = App::new(toolkit)
        .mcp(McpProfile::new())
        .a2a(A2aProfile::new());
    #[cfg(feature = "console")]
    let app = app.console(!is_stdio);
    let mut app = (program.with)(app);
    app.setup.program = Some((program.name.into(), program.version.into()));
    app.setup.flags = Flags {
        base_url: common.base_url,
        style: common.style,
        model: common.model,
        store: common.store,
        public_url: None,
    };
    app
}

fn prepare(app: App) -> Result<(Plan, Setup), Error> {
    let mut problems = Vec::new();
    let resolved = app.resolve(&mut problems);
    settle(problems).map(|()| resolved)
}

/// Runs a command until it ends or is interrupted, and leaves no child behind either way.
async fn with_toolkit(
    toolkit: Toolkit,
    stop: &CancellationToken,
    command: impl AsyncFnOnce(&Toolkit) -> i32,
) -> i32 {
    let status = stop.run_until_cancelled(command(&toolkit)).await;
    toolkit.close().await;
    status.unwrap_or(INTERRUPTED)
}
