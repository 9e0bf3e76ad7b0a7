//! A gateway for people who write no Rust: `serve!()` with nothing registered.

fn main() {
    toolnexus::serve!()
}
