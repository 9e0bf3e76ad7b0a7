//! Runs JavaScript that nobody has reviewed, within limits, on QuickJS.
//!
//! A [`Script`] advances in *steps*. The first starts its code, and each later one gives it the
//! result of one call. A step runs until the code can only wait, and reports the calls that it has
//! made meanwhile. Nothing else enters or leaves the engine, apart from the time and random
//! numbers, which are supplied here. So a script that is given the same results in the same order
//! does the same again, which is what a replay needs.
//!
//! Each script has an engine and a thread of its own. A step can compute for seconds, which a
//! worker of the async runtime must not, and QuickJS cannot be interrupted within a built-in
//! function. A thread that is stuck there can at least be left behind.
//!
//! | File | Job |
//! |---|---|
//! | `engine` | The thread: it runs the steps, and turns exceptions into failures |
//! | `host`, `prelude.js` | What a script can use: `tools`, `console` and the time |
//! | `restrict.js` | What it cannot use of the language |
//! | `guard` | The limits, and the decision to stop a script |
//! | `runtime` | QuickJS under a guard, with all the `unsafe` code that this takes |
//! | `readings`, `log` | The times that a script has read, and the lines that it has logged |

mod engine;
mod guard;
mod host;
mod log;
mod readings;
mod runtime;

use std::sync::Arc;
use std::sync::mpsc as sync_mpsc;
use std::time::{Duration, Instant};

use guard::Guard;
use host::Host;
pub(crate) use readings::Readings;
use serde_json::Value;
use tokio::sync::mpsc;

use super::budget::{Account, Reservation};
use super::clock::Clock;
use super::limits::Limits;

/// The stack that a script's thread has on top of the script's own, for the code around the engine
/// and for what the engine uses between two checks.
const STACK_MARGIN: usize = 1024 * 1024;
/// How often a step that has not ended is checked for being stuck.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// How long past its CPU time a silent thread is waited for, since it may only lack a core.
const PATIENCE: Duration = Duration::from_secs(2);

/// What a script starts from.
pub(crate) struct Program {
    /// The body of an async function.
    pub(crate) code: String,
    /// Returns the names that `Object.keys(tools)` gives.
    pub(crate) tool_names: Box<dyn Fn() -> Vec<String> + Send + Sync>,
    /// Decides the numbers that `Math.random` gives.
    pub(crate) seed: String,
    pub(crate) clock: Clock,
}

/// A call that a script has made.
pub(crate) struct Call {
    /// How many calls the script had made before it.
    pub(crate) number: usize,
    pub(crate) name: String,
    pub(crate) arguments: Value,
}

/// The result of a call, as the script gets it.
pub(crate) enum Reply {
    Json(String),
    Text(String),
    Error { kind: String, message: String },
}

/// What a script has done in one step.
pub(crate) struct Step {
    /// The times that it has read.
    pub(crate) readings: Readings,
    pub(crate) state: State,
}

/// The state of a script after a step.
pub(crate) enum State {
    /// It waits for calls, of which these are new.
    Waiting(Vec<Call>),
    Returned(Returned),
    Failed(Failure),
}

/// The end of a script that has returned, once all its calls have ended.
pub(crate) struct Returned {
    /// It is `None` for `undefined`.
    pub(crate) value: Option<Value>,
    /// The first errors that no code has caught or awaited.
    pub(crate) unhandled: Vec<Failure>,
}

/// An exception, or a limit that a script has met.
#[derive(Clone)]
pub(crate) struct Failure {
    pub(crate) kind: FailureKind,
    pub(crate) cause: String,
    /// The line of the code, starting at 1.
    pub(crate) line: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// The code does not compile.
    Syntax,
    Error,
    /// A limit has stopped the script. That may happen where the engine knows no line, as at the
    /// head of a loop, and the failure then has an earlier one.
    Limit,
    /// The script was stopped in that way because other work holds the memory that it needs.
    Busy,
}

impl Failure {
    fn new(kind: FailureKind, cause: String) -> Self {
        Self {
            kind,
            cause,
            line: None,
        }
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::new(FailureKind::Error, cause)
    }
}

/// What begins a step.
struct Input {
    /// The number of a call, and its result. It is `None` for the first step.
    reply: Option<(usize, Reply)>,
    recorded: Readings,
}

/// A script that is running. Dropping it stops the script.
pub(crate) struct Script {
    host: Arc<Host>,
    inputs: sync_mpsc::Sender<Input>,
    /// There is one step for each input, so this never holds more than one.
    steps: mpsc::UnboundedReceiver<Step>,
}

impl Script {
    /// Starts the thread of a script, which holds `slot` until it ends. Its heap and its stack
    /// count against `memory`.
    pub(crate) fn start(
        program: Program,
        limits: &Limits,
        memory: Account,
        slot: Reservation,
    ) -> Result<Self, String> {
        let guard = Arc::new(Guard::new(limits, memory));
        let thread = std::thread::Builder::new()
            .name("toolnexus-script".into())
            .stack_size(guard.stack_bytes + STACK_MARGIN);
        let host = Arc::new(Host::new(program, guard));
        let (inputs, input_receiver) = sync_mpsc::channel();
        let (step_sender, steps) = mpsc::unbounded_channel();

        let shared = host.clone();
        let run = move || {
            // Only Linux gives each thread a priority. A script may as well run without a lower
            // one.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(10);
            let last = engine::run(&shared, &input_receiver, &step_sender);
            let last = shared.step(last);
            // The caller's next script must find the slot and the memory free.
            drop(slot);
            drop(shared);
            let _ = step_sender.send(last);
        };
        match thread.spawn(run) {
            Ok(_) => Ok(Self {
                host,
                inputs,
                steps,
            }),
            Err(error) => Err(format!("no thread could be started: {error}")),
        }
    }

    /// Runs one step: the first if `reply` is `None`, and otherwise the one that follows the result
    /// of that call. The script reads the times in `recorded` before it reads the clock.
    pub(crate) async fn step(&mut self, reply: Option<(usize, Reply)>, recorded: Readings) -> Step {
        // If the thread has ended, its last step says why.
        let _ = self.inputs.send(Input { reply, recorded });

        let guard = &self.host.guard;
        let mut used = guard.cpu_time();
        let mut silent_since = Instant::now();
        let failure = loop {
            match tokio::time::timeout(WATCH_INTERVAL, self.steps.recv()).await {
                Ok(Some(step)) => return step,
                Ok(None) => break "the engine has panicked".to_owned().into(),
                Err(_) => {}
            }
            if guard.cpu_time() != used {
                used = guard.cpu_time();
                silent_since = Instant::now();
            } else if used + silent_since.elapsed() > guard.cpu_limit + PATIENCE {
                tracing::warn!(
                    "a script is stuck in a built-in function, and keeps its thread until that \
                     returns"
                );
                break guard.stop_for_cpu_time().clone();
            }
        };
        self.host.step(State::Failed(failure))
    }

    /// Returns the end of what the script has logged.
    pub(crate) fn log(&self) -> String {
        self.host.log.lock().to_string()
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.host.guard.stop("it was dropped".to_owned().into());
    }
}
