//! A `serve!()` program whose items all come from another crate.

use fixtures as _;

fn main() {
    match std::env::var("FIXTURE_RUNTIME").as_deref() {
        Ok("multi") => tokio::runtime::Runtime::new()
            .expect("a runtime")
            .block_on(async { serve() }),
        Ok("single") => tokio::runtime::Builder::new_current_thread()
            .build()
            .expect("a runtime")
            .block_on(async { serve() }),
        _ => serve(),
    }
}

fn serve() {
    toolnexus::serve!(addr = "127.0.0.1:0")
}
