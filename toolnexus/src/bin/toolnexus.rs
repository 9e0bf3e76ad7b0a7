//! The `toolnexus` binary, a gateway for people who write no Rust.
//!
//! It is `serve!()` with no tools of its own, so all of them come from the config and the flags.

fn main() {
    toolnexus::serve!()
}
