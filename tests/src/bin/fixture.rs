//! A `serve!()` program whose items all come from another crate.
//!
//! With the variable `FIXTURE_RUNTIME` set to `multi` or `single`, it calls `serve!()` from within
//! a Tokio runtime of that kind.

// The linker leaves out a crate that the program never names.
use fixtures as _;
use tokio::runtime::{Builder, Runtime};

fn main() {
    let runtime = match std::env::var("FIXTURE_RUNTIME").as_deref() {
        Ok("multi") => Runtime::new(),
        Ok("single") => Builder::new_current_thread().build(),
        _ => return serve(),
    };
    runtime.expect("a runtime").block_on(async { serve() });
}

fn serve() {
    toolnexus::serve!(addr = "127.0.0.1:0")
}
