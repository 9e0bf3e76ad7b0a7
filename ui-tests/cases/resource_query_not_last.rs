/// A note.
#[toolnexus::resource(uri = "notes://all{?tag}/latest")]
fn note(tag: Option<String>) -> String {
    tag.unwrap_or_default()
}

fn main() {}
