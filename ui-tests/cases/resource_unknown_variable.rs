/// A note.
#[toolnexus::resource(uri = "notes://{id}")]
fn note() -> String {
    String::new()
}

fn main() {}
