//! Counts what a script uses, and stops it at a limit.
//!
//! A stop is final. The script may still run a little, and may even catch an error, but whatever it
//! does then is discarded, and its result is the cause of the stop.
//!
//! QuickJS copes badly with being refused memory, and its compiler then corrupts its own. So a
//! refusal is the last resort. The compiler never gets one, and a script that has been stopped may
//! take a little more, which is nearly always enough to get it to its next interruption.

use std::sync::OnceLock;
use std::time::Duration;

use cpu_time::ThreadTime;
use parking_lot::Mutex;

use super::{Failure, FailureKind};
use crate::support::budget::{Account, Reservation};
use crate::support::limits::{
    Limits, MAX_SCRIPT_STACK, MIN_SCRIPT_MEMORY, MIN_SCRIPT_STACK, exceeded, millis,
};

const KIB: usize = 1024;
/// The steps in which memory is reserved from the caller's budget.
const RESERVATION_STEP: usize = 512 * KIB;
/// The memory that the engine needs to make the error which ends a script. Without it, the engine
/// throws `null` in its place, which the script can catch.
const ERROR_BYTES: usize = 32 * KIB;
/// How much more a script may take once it has been stopped, in blocks of up to [`SMALL_BYTES`].
const OVERDRAFT: usize = 4096 * KIB;
const SMALL_BYTES: usize = 256 * KIB;

pub(super) struct Guard {
    pub(super) stack_bytes: usize,
    pub(super) cpu_limit: Duration,
    memory_limit: usize,
    call_limit: usize,
    output_limit: usize,
    /// The CPU time of the script's thread when it last checked.
    cpu_time: Mutex<Duration>,
    memory: Mutex<Memory>,
    stop_cause: OnceLock<Failure>,
}

struct Memory {
    used: usize,
    /// The stack and the most that has been used, as a part of the caller's budget.
    reservation: Reservation,
    is_compiling: bool,
    /// The most that may be used once the script has been stopped.
    ceiling: usize,
}

impl Memory {
    fn make_room_for_error(&mut self) {
        self.ceiling = self.ceiling.max(self.used + ERROR_BYTES);
    }
}

impl Guard {
    pub(super) fn new(limits: &Limits, memory: Account) -> Self {
        let stack_bytes = (limits.script_stack_bytes).clamp(MIN_SCRIPT_STACK, MAX_SCRIPT_STACK);
        let memory = Memory {
            used: 0,
            // The script has been admitted, and may be one that must be resumed.
            reservation: memory.overdraw(stack_bytes + RESERVATION_STEP),
            is_compiling: true,
            ceiling: OVERDRAFT,
        };
        Self {
            stack_bytes,
            cpu_limit: millis(limits.script_cpu_ms),
            memory_limit: limits.script_memory_bytes.max(MIN_SCRIPT_MEMORY),
            call_limit: limits.script_calls,
            output_limit: limits.script_output_bytes,
            cpu_time: Mutex::default(),
            memory: Mutex::new(memory),
            stop_cause: OnceLock::new(),
        }
    }

    /// Stops the script, and returns the cause of its first stop.
    pub(super) fn stop(&self, cause: Failure) -> &Failure {
        self.stop_cause.get_or_init(|| cause)
    }

    pub(super) fn stop_cause(&self) -> Option<&Failure> {
        self.stop_cause.get()
    }

    pub(super) fn cpu_time(&self) -> Duration {
        *self.cpu_time.lock()
    }

    /// Reads the CPU time of this thread, which must be the script's, and stops the script if that
    /// is over the limit.
    pub(super) fn check_cpu_time(&self) {
        let used = ThreadTime::now().as_duration();
        *self.cpu_time.lock() = used;
        if used > self.cpu_limit {
            self.stop_for_cpu_time();
        }
    }

    pub(super) fn stop_for_cpu_time(&self) -> &Failure {
        let limit = self.cpu_limit.as_millis().try_into().unwrap_or(usize::MAX);
        self.stop(over_limit("its CPU time", limit, "ms", "scriptCpuMs"))
    }

    /// Stops the script if `calls` are too many.
    pub(super) fn check_calls(&self, calls: usize) {
        if calls > self.call_limit {
            let what = "the number of its calls";
            self.stop(over_limit(what, self.call_limit, "calls", "scriptCalls"));
        }
    }

    /// Fails if a result of this many bytes is too large.
    pub(super) fn check_output(&self, bytes: usize) -> Result<(), String> {
        if bytes <= self.output_limit {
            return Ok(());
        }
        let what = format!("its result, which has {bytes} bytes,");
        let limit = self.output_limit;
        Err(exceeded(&what, limit, "bytes", "scriptOutputBytes"))
    }

    /// Returns the cause to give for an overflow of the stack.
    pub(super) fn stack_overflow(&self) -> String {
        exceeded("its stack", self.stack_bytes, "bytes", "scriptStackBytes")
    }

    /// Notes that the engine is set up and the code is compiled, so that memory may be refused.
    pub(super) fn end_compiling(&self) {
        self.memory.lock().is_compiling = false;
    }

    /// Counts `bytes` of memory, and stops the script if there is no room for them. Returns false
    /// if they are refused.
    #[must_use]
    pub(super) fn take_memory(&self, bytes: usize) -> bool {
        let mut memory = self.memory.lock();
        let total = memory.used.saturating_add(bytes);
        if self.stop_cause().is_none() {
            match self.reserve(&mut memory.reservation, total) {
                Ok(()) => memory.ceiling = total.saturating_add(OVERDRAFT),
                Err(cause) => _ = self.stop(cause),
            }
        }

        let is_granted = self.stop_cause().is_none()
            || memory.is_compiling
            || (bytes <= SMALL_BYTES && total <= memory.ceiling);
        if is_granted {
            memory.used = total;
        } else if memory.used < self.memory_limit.saturating_add(2 * OVERDRAFT) {
            // The engine answers a refusal with an error.
            memory.make_room_for_error();
        }
        is_granted
    }

    fn reserve(&self, reservation: &mut Reservation, total: usize) -> Result<(), Failure> {
        if total > self.memory_limit {
            let limit = self.memory_limit;
            return Err(over_limit(
                "its memory",
                limit,
                "bytes",
                "scriptMemoryBytes",
            ));
        }
        let heap = total
            .div_ceil(RESERVATION_STEP)
            .saturating_mul(RESERVATION_STEP);
        let reserving = reservation.try_grow_to(heap.saturating_add(self.stack_bytes));
        reserving.map_err(|refusal| {
            let kind = if refusal.is_too_large {
                FailureKind::Limit
            } else {
                FailureKind::Busy
            };
            Failure::new(kind, refusal.message)
        })
    }

    pub(super) fn return_memory(&self, bytes: usize) {
        self.memory.lock().used -= bytes;
    }

    /// Lets the engine of a stopped script make one more error.
    pub(super) fn make_room_for_error(&self) {
        self.memory.lock().make_room_for_error();
    }
}

fn over_limit(what: &str, limit: usize, unit: &str, setting: &str) -> Failure {
    Failure::new(FailureKind::Limit, exceeded(what, limit, unit, setting))
}
