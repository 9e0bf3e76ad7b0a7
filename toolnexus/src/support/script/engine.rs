//! The thread of one script: it runs each step, and turns exceptions into failures.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use rquickjs::context::EvalOptions;
use rquickjs::prelude::List;
use rquickjs::runtime::RejectionTracker;
use rquickjs::{Ctx, Error, Function, Object, Promise, Value};
use tokio::sync::mpsc::UnboundedSender;

use super::guard::Guard;
use super::host::{Host, parse};
use super::runtime::{OwnModule, new_context};
use super::{Failure, FailureKind, Input, Reply, Returned, State, Step};
use crate::support::messages::clip;

static PRELUDE: OwnModule = OwnModule::new("<prelude>", include_str!("prelude.js"));
static RESTRICT: OwnModule = OwnModule::new("<restrict>", include_str!("restrict.js"));

/// The name of the script's code in a stack trace.
const FILE_NAME: &str = "<script>";
const COMPILED_HOOK: &str = "is compiled";
/// How QuickJS reports that its stack is full.
const STACK_OVERFLOW: &str = "RangeError: Maximum call stack size exceeded";
const NEVER_ENDS: &str = "it waits for a promise that nothing can resolve any more";
const MAX_CAUSE_CHARS: usize = 4000;
const MAX_UNHANDLED_ERRORS: usize = 5;

/// Runs a script until it ends or is dropped, and returns its last state. The steps before that go
/// to `steps`.
pub(super) fn run(
    host: &Arc<Host>,
    inputs: &Receiver<Input>,
    steps: &UnboundedSender<Step>,
) -> State {
    let context = match new_context(&host.guard) {
        Ok(context) => context,
        Err(error) => return not_started(&error),
    };
    let tracker = rejection_tracker(host.guard.clone());
    (context.runtime()).set_host_promise_rejection_tracker(Some(tracker));

    context.with(|js| match Engine::new(host, js) {
        Ok(engine) => (engine.run(inputs, steps))
            .unwrap_or_else(|error| State::Failed(engine.failure_of(error, FailureKind::Error))),
        Err(error) => not_started(&error),
    })
}

fn not_started(error: &Error) -> State {
    State::Failed(format!("the engine did not start: {error}").into())
}

/// Tells the prelude of each promise that is rejected with no handler, or gets one afterwards.
fn rejection_tracker(guard: Arc<Guard>) -> RejectionTracker {
    Box::new(move |js, promise, reason, is_handled| {
        // The engine ignores what this throws, so it would hide the error that stops a script.
        if guard.stop_cause().is_none()
            && let Some(note) = js.userdata::<Function<'_>>()
            && note.call::<_, ()>((promise, reason, is_handled)).is_err()
        {
            js.catch();
        }
    })
}

struct Engine<'js> {
    host: Arc<Host>,
    js: Ctx<'js>,
    /// The functions that the prelude has returned.
    prelude: Object<'js>,
}

impl<'js> Engine<'js> {
    fn new(host: &Arc<Host>, js: Ctx<'js>) -> rquickjs::Result<Self> {
        let set_up: Function<'js> = PRELUDE.run(&js)?.get("default")?;
        let prelude: Object<'js> = set_up.call((host.functions(&js)?,))?;
        RESTRICT.run(&js)?;
        js.store_userdata(prelude.get::<_, Function<'js>>("noteRejection")?)?;
        Ok(Self {
            host: host.clone(),
            js,
            prelude,
        })
    }

    fn function(&self, name: &str) -> rquickjs::Result<Function<'js>> {
        self.prelude.get(name)
    }

    fn run(
        &self,
        inputs: &Receiver<Input>,
        steps: &UnboundedSender<Step>,
    ) -> rquickjs::Result<State> {
        let code = match self.compile() {
            Ok(code) => code,
            Err(error) => return Ok(State::Failed(self.failure_of(error, FailureKind::Syntax))),
        };
        let mut main = None;
        for Input { reply, recorded } in inputs {
            *self.host.recorded.lock() = recorded;
            let main = match &mut main {
                Some(main) => main,
                None => main.insert(self.function("run")?.call((code.clone(),))?),
            };
            if let Some((number, reply)) = reply {
                self.settle(number, reply)?;
            }
            if let Err(error) = self.js.drain_jobs() {
                return Err(self.js.throw(error.into_value(&self.js)?));
            }

            match self.state(main)? {
                waiting @ State::Waiting(_) => drop(steps.send(self.host.step(waiting))),
                ended => return Ok(ended),
            }
        }
        Ok(State::Failed("it was dropped".to_owned().into()))
    }

    /// Returns the async function whose body is the code.
    fn compile(&self) -> rquickjs::Result<Value<'js>> {
        let mut options = EvalOptions::default();
        // A model may leave out a `const`, as it could in a browser's console.
        options.strict = false;
        options.filename = Some(FILE_NAME.to_owned());

        // Code that closes its function early runs within this evaluation. So the first thing to
        // run is a hook, under a name that no declaration in the code can take.
        let guard = Arc::downgrade(&self.host.guard);
        let hook = move |js: Ctx<'js>| {
            guard.upgrade().inspect(|guard| guard.end_compiling());
            js.globals().remove(COMPILED_HOOK)
        };
        let hook = Function::new(self.js.clone(), hook);
        self.js.globals().set(COMPILED_HOOK, hook)?;

        // The code starts on the first line, so that it keeps the numbers of its lines.
        let code = &self.host.program.code;
        let source = format!("this['{COMPILED_HOOK}'](); (async function () {{{code}\n}})");
        self.js.eval_with_options(source, options)
    }

    fn settle(&self, number: usize, reply: Reply) -> rquickjs::Result<()> {
        let bytes = self.host.calls.lock().open.remove(&number);
        self.host.guard.return_memory(bytes.unwrap_or(0));
        match reply {
            Reply::Json(json) => self.function("resolve")?.call((number, json, true)),
            Reply::Text(text) => self.function("resolve")?.call((number, text, false)),
            Reply::Error { kind, message } => {
                self.function("reject")?.call((number, kind, message))
            }
        }
    }

    /// Returns the state of a script that has nothing left to run. `main` is the promise of its
    /// result, as JSON.
    fn state(&self, main: &Promise<'js>) -> rquickjs::Result<State> {
        let returned = main.result::<Value<'js>>().transpose()?;
        self.host.guard.check_cpu_time();
        if let Some(cause) = self.host.guard.stop_cause() {
            return Ok(State::Failed(cause.clone()));
        }

        // A call that the code has not awaited is still made.
        let mut calls = self.host.calls.lock();
        if !calls.open.is_empty() {
            return Ok(State::Waiting(std::mem::take(&mut calls.new)));
        }
        drop(calls);

        let unhandled: Vec<_> = self.function("unhandled")?.call((MAX_UNHANDLED_ERRORS,))?;
        let unhandled = unhandled.into_iter().take(MAX_UNHANDLED_ERRORS);
        let mut unhandled = unhandled.map(|error| self.describe(error));
        let Some(json) = returned else {
            // An error that was lost is the likeliest reason why the promise was never resolved.
            let lost = unhandled.next();
            return Ok(State::Failed(lost.unwrap_or(NEVER_ENDS.to_owned().into())));
        };
        let json: Option<String> = json.get()?;
        Ok(match json.map(|json| self.read_result(json)).transpose() {
            Ok(value) => State::Returned(Returned {
                value,
                unhandled: unhandled.collect(),
            }),
            Err(cause) => State::Failed(cause.into()),
        })
    }

    fn read_result(&self, json: String) -> Result<serde_json::Value, String> {
        self.host.guard.check_output(json.len())?;
        parse(json).map_err(|error| format!("its result cannot be sent: {error}"))
    }

    /// Describes the error that has ended the script. A limit outranks the error that it caused.
    fn failure_of(&self, error: Error, kind: FailureKind) -> Failure {
        let thrown = match error {
            Error::Exception => self.describe(self.js.catch()),
            other => Failure::from(other.to_string()),
        };
        match self.host.guard.stop_cause() {
            Some(stop) => Failure {
                line: thrown.line,
                ..stop.clone()
            },
            None => Failure { kind, ..thrown },
        }
    }

    /// Describes a value that has been thrown.
    fn describe(&self, thrown: Value<'js>) -> Failure {
        self.host.guard.make_room_for_error();
        let describing = self.function("describe").and_then(|it| it.call((thrown,)));
        let Ok(List::<(String, String)>((cause, stack))) = describing else {
            self.js.catch();
            return "it threw something that cannot be shown".to_owned().into();
        };

        let mut cause = clip(&cause, MAX_CAUSE_CHARS).into_owned();
        if cause == STACK_OVERFLOW {
            cause = format!("{cause}: {}", self.host.guard.stack_overflow());
        }
        Failure {
            kind: FailureKind::Error,
            cause,
            line: line_in(&stack),
        }
    }
}

/// Returns the line of the innermost frame of a stack trace that is in the script's code.
fn line_in(stack: &str) -> Option<usize> {
    let (_, position) = stack.split_once(&format!("{FILE_NAME}:"))?;
    position
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
