//! Counts what a script uses, and stops it at a limit.
//!
//! A stop is final. The script may still run a little, and may even catch an error, but whatever it
//! does then is discarded, and its result is the cause of the stop.

use std::sync::OnceLock;
use std::time::Duration;

use cpu_time::ThreadTime;
use parking_lot::Mutex;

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
/// How far such errors may take the heap past its limit.
const OVERDRAFT: usize = 1024 * KIB;

pub(super) struct Guard {
    pub(super) stack_bytes: usize,
    pub(super) cpu_limit: Duration,
    memory_limit: usize,
    call_limit: usize,
    output_limit: usize,
    /// The CPU time of the script's thread when it last checked.
    cpu_time: Mutex<Duration>,
    memory: Mutex<Memory>,
    stop_cause: OnceLock<String>,
}

struct Memory {
    used: usize,
    /// The stack and the most that has been used, as a part of the caller's budget.
    reservation: Reservation,
    /// What may still be taken once the script has been stopped.
    left_for_error: usize,
}

impl Guard {
    pub(super) fn new(limits: &Limits, memory: Account) -> Self {
        let stack_bytes = (limits.script_stack_bytes).clamp(MIN_SCRIPT_STACK, MAX_SCRIPT_STACK);
        let memory = Memory {
            used: 0,
            // The script has been admitted, and may be one that must be resumed.
            reservation: memory.overdraw(stack_bytes + RESERVATION_STEP),
            // A script can be stopped before its engine is set up, and that must not fail halfway.
            left_for_error: RESERVATION_STEP,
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
    pub(super) fn stop(&self, cause: String) -> &str {
        self.stop_cause.get_or_init(|| cause)
    }

    pub(super) fn stop_cause(&self) -> Option<&str> {
        self.stop_cause.get().map(String::as_str)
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

    pub(super) fn stop_for_cpu_time(&self) -> &str {
        let limit = self.cpu_limit.as_millis().try_into().unwrap_or(usize::MAX);
        self.stop(exceeded("its CPU time", limit, "ms", "scriptCpuMs"))
    }

    /// Stops the script if `calls` are too many.
    pub(super) fn check_calls(&self, calls: usize) {
        if calls > self.call_limit {
            let what = "the number of its calls";
            self.stop(exceeded(what, self.call_limit, "calls", "scriptCalls"));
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

    /// Counts `bytes` of memory if there is room for them. Otherwise it stops the script.
    #[must_use]
    pub(super) fn take_memory(&self, bytes: usize) -> bool {
        let mut memory = self.memory.lock();
        let total = memory.used.saturating_add(bytes);
        if self.stop_cause().is_none() {
            match self.reserve(&mut memory.reservation, total) {
                Ok(()) => {
                    memory.used = total;
                    return true;
                }
                Err(cause) => self.stop(cause),
            };
        } else if bytes <= memory.left_for_error {
            memory.left_for_error -= bytes;
            memory.used = total;
            return true;
        }

        // The engine answers a refusal with an error.
        if memory.used < self.memory_limit.saturating_add(OVERDRAFT) {
            memory.left_for_error = ERROR_BYTES;
        }
        false
    }

    fn reserve(&self, reservation: &mut Reservation, total: usize) -> Result<(), String> {
        if total > self.memory_limit {
            let limit = self.memory_limit;
            return Err(exceeded("its memory", limit, "bytes", "scriptMemoryBytes"));
        }
        let heap = total
            .div_ceil(RESERVATION_STEP)
            .saturating_mul(RESERVATION_STEP);
        let reserving = reservation.try_grow_to(heap.saturating_add(self.stack_bytes));
        reserving.map_err(|refusal| refusal.message)
    }

    pub(super) fn return_memory(&self, bytes: usize) {
        self.memory.lock().used -= bytes;
    }

    /// Lets the engine of a stopped script make one more error.
    pub(super) fn make_room_for_error(&self) {
        let mut memory = self.memory.lock();
        memory.left_for_error = memory.left_for_error.max(ERROR_BYTES);
    }
}
