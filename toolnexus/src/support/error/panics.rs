//! Catches and describes panics.

/// The text of a caught panic.
pub(crate) fn panic_message(panic: &(dyn std::any::Any + Send)) -> &str {
    if let Some(text) = panic.downcast_ref::<&str>() {
        text
    } else if let Some(text) = panic.downcast_ref::<String>() {
        text
    } else {
        "no message"
    }
}

/// Runs a user's callback and logs its panic, if any, so that the panic does not end the request or
/// the task that called it.
pub(crate) fn catch_panic(name: &str, callback: impl FnOnce()) {
    if let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(callback)) {
        tracing::error!("the `{name}` callback panicked: {}", panic_message(&*panic));
    }
}
