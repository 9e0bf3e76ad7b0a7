/// A note.
#[toolnexus::resource(uri = "my notes")]
fn note() -> String {
    String::new()
}

fn main() {}
