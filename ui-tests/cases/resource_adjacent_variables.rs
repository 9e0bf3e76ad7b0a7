/// A note.
#[toolnexus::resource(uri = "notes://{a}{b}")]
fn note(a: String, b: String) -> String {
    a + &b
}

fn main() {}
