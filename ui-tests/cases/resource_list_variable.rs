/// A note.
#[toolnexus::resource(uri = "notes://{/path*}")]
fn note(path: String) -> String {
    path
}

fn main() {}
