//! The functions through which `prelude.js` reaches outside the engine.
//!
//! A script can change the built-in functions that the prelude uses, so nothing here trusts it.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use rquickjs::{Ctx, Exception, Function, Object};
use serde_json::Value;

use super::guard::Guard;
use super::log::Log;
use super::{Call, Program, Readings, State, Step};
use crate::support::heap_size::Footprint;
use crate::support::ids::fingerprint;
use crate::support::surrogates;

/// How many bytes of a hash make one random number. A JavaScript number holds 53 of their bits.
const RANDOM_BYTES: usize = 8;

/// What a script shares with the code that runs it.
pub(super) struct Host {
    pub(super) program: Program,
    pub(super) guard: Arc<Guard>,
    pub(super) log: Mutex<Log>,
    pub(super) calls: Mutex<Calls>,
    /// The times that an earlier run read in this step, and that this run has yet to read.
    pub(super) recorded: Mutex<Readings>,
    readings: Mutex<Readings>,
    random_count: Mutex<u64>,
}

#[derive(Default)]
pub(super) struct Calls {
    count: usize,
    /// The calls of the current step.
    pub(super) new: Vec<Call>,
    /// The memory that is counted for the arguments of each call that has no result yet, by the
    /// call's number.
    pub(super) open: HashMap<usize, usize>,
}

impl Host {
    pub(super) fn new(program: Program, guard: Arc<Guard>) -> Self {
        Self {
            program,
            guard,
            log: Mutex::default(),
            calls: Mutex::default(),
            recorded: Mutex::default(),
            readings: Mutex::default(),
            random_count: Mutex::default(),
        }
    }

    /// Returns the argument of the prelude.
    pub(super) fn functions<'js>(self: &Arc<Self>, js: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
        let functions = Object::new(js.clone())?;
        // The engine may leak a function once it has been refused memory, so none owns the host.
        // The host outlives the engine, so each upgrade succeeds.
        let host = Arc::downgrade(self);
        let call = move |js: Ctx<'js>, name, json| {
            (host.upgrade())
                .map(|host| host.call(&js, name, json))
                .transpose()
        };
        functions.set("call", Function::new(js.clone(), call))?;

        let host = Arc::downgrade(self);
        let log = move |line: String| host.upgrade().map(|host| host.log.lock().push(&line));
        functions.set("log", Function::new(js.clone(), log))?;

        let host = Arc::downgrade(self);
        let names = move || host.upgrade().map(|host| (host.program.tool_names)());
        functions.set("names", Function::new(js.clone(), names))?;

        let host = Arc::downgrade(self);
        let now = move || host.upgrade().map(|host| host.now());
        functions.set("now", Function::new(js.clone(), now))?;

        let host = Arc::downgrade(self);
        let random = move || host.upgrade().map(|host| host.random());
        functions.set("random", Function::new(js.clone(), random))?;
        Ok(functions)
    }

    /// Ends the current step in `state`.
    pub(super) fn step(&self, state: State) -> Step {
        Step {
            readings: std::mem::take(&mut self.readings.lock()),
            state,
        }
    }

    /// Adds a call to the current step, and returns its number.
    fn call(&self, js: &Ctx<'_>, name: String, json: String) -> rquickjs::Result<usize> {
        let number = self.calls.lock().count;
        self.guard.check_calls(number + 1);
        // The arguments leave the heap, but a loop could fill the process with copies of them.
        let bytes = name.len() + Footprint::of_json(json.as_bytes()).as_result();
        if !self.guard.take_memory(bytes) || self.guard.stop_cause().is_some() {
            // A script cannot catch an internal error.
            return Err(Exception::throw_internal(js, "stopped"));
        }
        let arguments = parse(json).map_err(|error| {
            self.guard.return_memory(bytes);
            Exception::throw_type(js, &format!("the arguments cannot be sent: {error}"))
        })?;

        let mut calls = self.calls.lock();
        calls.count += 1;
        calls.open.insert(number, bytes);
        calls.new.push(Call {
            number,
            name,
            arguments,
        });
        Ok(number)
    }

    fn now(&self) -> i64 {
        let recorded = self.recorded.lock().pop();
        let time = recorded.unwrap_or_else(|| self.program.clock.now().as_millisecond());
        self.readings.lock().push(time);
        time
    }

    /// Returns the next number of the script's sequence, from 0 up to 1. A script that waits must
    /// get the same numbers from a later version, so this computation must not change.
    fn random(&self) -> f64 {
        let mut count = self.random_count.lock();
        *count += 1;
        let parts = [self.program.seed.as_bytes(), &count.to_le_bytes()];
        let hash = u64::from_str_radix(&fingerprint(&parts, RANDOM_BYTES), 16).unwrap_or(0);
        (hash >> (u64::BITS - f64::MANTISSA_DIGITS)) as f64 / (1_u64 << f64::MANTISSA_DIGITS) as f64
    }
}

/// Parses JSON from a script, whose strings may have been cut within a character.
pub(super) fn parse(json: String) -> serde_json::Result<Value> {
    let mut json = json.into_bytes();
    surrogates::repair(&mut json);
    serde_json::from_slice(&json)
}
