//! The command line of every `serve!()` program.
//!
//! The command line is in the library so that a `main` of one line can serve its tools, and also
//! list them, call them, check the config and chat. The `toolnexus` binary is such a program too.
//! Every command starts from the same [`App`], so what `tools`, `call` and `check` show comes from
//! the same code and config that `serve` would use.
//!
//! Two rules hold for all commands. Results go to stdout and everything else to stderr, because
//! stdout may be read by a script or carry MCP itself. And a signal cancels a token rather than
//! killing the process, so that a command can stop its child processes before it exits.

mod args;
mod audit;
mod chat;
mod check;
mod env;
mod inherited;
mod install;
mod lock;
mod logging;
mod login;
#[cfg(feature = "otel")]
mod otlp;
mod parse;
mod serve;
mod signals;
mod status;
mod terminal;
mod tools;
mod variables;

use std::path::{Path, PathBuf};
use std::time::Duration;

use args::{AppCommand, Command, Common, DEFAULT_CONFIG};
use axum::BoxError;
use futures_util::future::LocalBoxFuture;
use parse::Invocation;
pub use parse::{Args, invocation};
use status::{FAILURE, INTERRUPTED, SUCCESS};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use crate::app::configured::Flags;
use crate::app::{App, Local, ToolkitBuilder};
use crate::auth::Caller;
use crate::serve::a2a::A2aProfile;
use crate::serve::mcp::McpProfile;
use crate::support::error::Error;
use crate::support::messages::with_causes;
use crate::tasks::store::Location;
use crate::toolkit::WriteLine;

const DEFAULT_ADDR: &str = "127.0.0.1:8080";

/// How long blocking tasks may take to finish after the HTTP server has stopped.
const RUNTIME_SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

/// The arguments of `serve!()`, and the facts about the crate that calls it.
pub struct Program<'a> {
    /// The name of the calling crate.
    pub name: &'static str,
    /// The version of the calling crate.
    pub version: &'static str,
    /// The command line, if the program has parsed it itself.
    pub args: Option<Invocation>,
    /// The default of `--addr`. Without one, it is `127.0.0.1:8080`.
    pub addr: Option<String>,
    /// The toolkit, with the state and the configs that were given to the macro.
    pub toolkit: ToolkitBuilder,
    /// The user's changes to the app, which are applied after the defaults.
    pub with: Vec<Change<'a>>,
    /// Those that must wait for something, which are applied last.
    pub setup: Option<AsyncSetup<'a>>,
}

type Change<'a> = Box<dyn FnOnce(App) -> App + 'a>;
type AsyncSetup<'a> = Box<dyn FnOnce(App) -> LocalBoxFuture<'a, Result<App, BoxError>> + 'a>;

/// Boxes the argument `with` of `serve!()`, and gives its closure its types.
pub fn change<'a>(change: impl FnOnce(App) -> App + 'a) -> Change<'a> {
    Box::new(change)
}

/// Boxes the argument `setup` of `serve!()`, and gives its closure its types.
pub fn setup<'a>(change: impl AsyncFnOnce(App) -> Result<App, BoxError> + 'a) -> AsyncSetup<'a> {
    Box::new(|app| Box::pin(change(app)))
}

/// Calls `change` with `value`. Generated code calls a user's closure through this function, so
/// that the closure's parameter needs no type annotation.
pub fn apply<T>(value: T, change: impl FnOnce(T) -> T) -> T {
    change(value)
}

/// Runs the command that the process's arguments name.
///
/// It returns only after an HTTP server has stopped cleanly. In every other case it exits the
/// process with the command's status.
pub fn run(mut program: Program<'_>) {
    let given = program.args.take();
    let Invocation {
        command,
        common,
        parser,
    } = given.unwrap_or_else(|| Invocation::read(program.name, program.version));
    variables::withhold_from_children(&parse::definitions());

    let level = match command {
        Command::WithApp(AppCommand::Serve(_)) => Level::INFO,
        // The log would warn of the very differences that this command prints and accepts.
        Command::WithApp(AppCommand::Lock { .. }) => Level::ERROR,
        _ => Level::WARN,
    };
    let log = logging::start(program.name, level, common.log_format.unwrap_or_default());

    // Any other command may be reading stdin. Such a read cannot be interrupted, and would keep a
    // runtime from shutting down.
    let can_return = matches!(&command, Command::WithApp(it) if it.serves_http());
    let shutdown_timeout = if can_return {
        RUNTIME_SHUTDOWN_TIMEOUT
    } else {
        Duration::ZERO
    };

    let result = block_on(
        execute(program, command, common, parser, log.audit_writer),
        shutdown_timeout,
    );
    let status = result.unwrap_or_else(|error| {
        terminal::note(format_args!("error: {error}"));
        FAILURE
    });

    (log.flush_traces)();
    if status != SUCCESS || !can_return {
        std::process::exit(status);
    }
}

/// Runs `command` on the current runtime. If there is none, it makes one, and gives that
/// `shutdown_timeout` to shut down afterwards.
fn block_on(
    command: impl Future<Output = Result<i32, Error>>,
    shutdown_timeout: Duration,
) -> Result<i32, Error> {
    let Ok(handle) = Handle::try_current() else {
        // glibc must be told before there are other threads.
        crate::support::allocator::limit_thread_heaps();
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(command);
        runtime.shutdown_timeout(shutdown_timeout);
        return result;
    };

    if handle.runtime_flavor() != RuntimeFlavor::MultiThread {
        return Err(Error::setup(
            "`serve!()` would block this single-threaded runtime; \
             call it from a plain `main`, or await `toolnexus::App::serve`",
        ));
    }
    tokio::task::block_in_place(|| handle.block_on(command))
}

/// Runs `command`, and returns the exit status.
async fn execute(
    mut program: Program<'_>,
    command: Command,
    common: Common,
    parser: fn() -> clap::Command,
    audit_writer: Option<WriteLine>,
) -> Result<i32, Error> {
    // These commands need no app, and so none of the program's state.
    let command = match command {
        Command::Schema => {
            terminal::print(format_args!("{:#}", crate::config::schema::generate()));
            return Ok(SUCCESS);
        }
        Command::Completions { shell } => {
            print_completions(shell, parser(), program.name);
            return Ok(SUCCESS);
        }
        Command::Install(install) => {
            install::run(install, &common, &program.toolkit.configs, parser())
                .map_err(Error::setup)?;
            return Ok(SUCCESS);
        }
        Command::WithApp(command) => command,
    };

    let stop = signals::stop_token()?;
    let setup = program.setup.take();
    let default_addr = program.addr.clone().unwrap_or_else(|| DEFAULT_ADDR.into());
    let caller = common.caller.clone();
    let mut app = assemble(program, &command, common, &stop);
    app.setup.audit_writer = audit_writer;
    if let Some(setup) = setup {
        let Some(result) = stop.run_until_cancelled(setup(app)).await else {
            return Ok(INTERRUPTED);
        };
        app = result.map_err(|error| Error::setup(with_causes(&*error)))?;
    }

    match command {
        AppCommand::Serve(options) => serve::run(app, options, default_addr, &stop).await,
        AppCommand::Check { offline, json } => Ok(check::run(app, offline, json, &stop).await),
        AppCommand::Tools { json } => {
            let (plan, local) = app.into_local().await?;
            plan.start();
            Ok(run_and_close(&local, &stop, tools::list(&local, json)).await)
        }
        AppCommand::Call { name, args } => {
            let (plan, local) = app.into_local().await?;
            Ok(tools::call(plan, &local, &name, args, &stop).await)
        }
        AppCommand::Lock { only } => {
            let (plan, mut local) = app.into_local().await?;
            if !local.toolkit.has_lock() {
                return Err(Error::setup(crate::toolkit::lock::NO_LOCK));
            }
            // The file is for everyone, so only the caller's logins count. Their access rules would
            // hide each server that they may use by a role or a scope from their JWT.
            local.toolkit = plan.toolkit.view_for(&local.caller);
            plan.eagerly().start();
            Ok(run_and_close(&local, &stop, lock::run(&local, &only)).await)
        }
        AppCommand::Chat { once } => {
            let (plan, local) = app.into_local().await?;
            let Some(client) = local.client.clone() else {
                return Err(Error::setup(crate::agent::NO_MODEL));
            };
            plan.connect().await;
            Ok(run_and_close(&local, &stop, chat::run(client, &local, once)).await)
        }
        AppCommand::Login { server } => run_login(app, &server, login::Action::LogIn, &stop).await,
        AppCommand::Logout { server } => {
            run_login(app, &server, login::Action::LogOut, &stop).await
        }
        AppCommand::Audit(filters) => {
            let result = stop
                .run_until_cancelled(audit::run(app, caller, filters))
                .await;
            result.unwrap_or(Ok(INTERRUPTED))
        }
    }
}

fn print_completions(shell: clap_complete::Shell, mut parser: clap::Command, crate_name: &str) {
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = path.file_stem().and_then(|name| name.to_str());
    // The generator would panic if stdout were closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut parser, name.unwrap_or(crate_name), &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end());
}

async fn run_login(
    app: App,
    server: &str,
    action: login::Action,
    stop: &CancellationToken,
) -> Result<i32, Error> {
    let (plan, local) = app.into_local().await?;
    let result = stop
        .run_until_cancelled(login::run(plan, &local, server, action))
        .await;
    local.close().await;
    result.unwrap_or(Ok(INTERRUPTED))
}

/// Makes the app from the arguments of `serve!()` and the flags that all commands share.
fn assemble(
    program: Program<'_>,
    command: &AppCommand,
    common: Common,
    stop: &CancellationToken,
) -> App {
    let is_stdio = command.serves_stdio();

    let mut toolkit = program.toolkit.discover();
    for path in common.config {
        toolkit = toolkit.config(path);
    }
    // Under stdio the working directory is the host's, and its config may name this very program.
    if toolkit.configs.is_empty() && !is_stdio && Path::new(DEFAULT_CONFIG).exists() {
        tracing::info!("loading ./{DEFAULT_CONFIG}, since no `--config` is given");
        toolkit = toolkit.config(DEFAULT_CONFIG);
    }

    let is_toolnexus_binary = program.name == env!("CARGO_PKG_NAME");
    if crate::app::registry::is_empty() && toolkit.configs.is_empty() && !is_toolnexus_binary {
        tracing::warn!(
            "no `#[tool]`, `#[skill]` or `#[agent]` was found; for those in a library, \
             your own `lib.rs` too, add `use that_library as _;`"
        );
    }

    for folder in common.skills {
        toolkit = toolkit.skills(folder);
    }
    toolkit.interrupt = stop.clone();
    toolkit.lock_flag = common.lock;

    let app = App::new(toolkit)
        .mcp(McpProfile::new())
        .a2a(A2aProfile::new());
    #[cfg(feature = "console")]
    let app = app.console(!is_stdio);

    let mut app = (program.with.into_iter()).fold(app, |app, change| change(app));
    app.setup.program = Some((program.name.into(), program.version.into()));
    if let Some(name) = common.caller {
        app = app.stdio_caller(Caller::named(name));
    }
    app.setup.flags = Flags {
        base_url: common.base_url,
        style: common.style,
        model: common.model,
        store: common.store.inspect(|url| Location::protect_files(url)),
        public_url: None,
    };
    app
}

/// Runs `command` until it ends or is interrupted. Either way it then closes the toolkit, so that
/// no child process is left behind.
async fn run_and_close(
    local: &Local,
    stop: &CancellationToken,
    command: impl Future<Output = i32>,
) -> i32 {
    let status = stop.run_until_cancelled(command).await;
    local.close().await;
    status.unwrap_or(INTERRUPTED)
}
