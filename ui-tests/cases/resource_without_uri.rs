/// A note.
#[toolnexus::resource]
fn note() -> String {
    String::new()
}

fn main() {}
