use toolnexus::tool;

// This type of another crate can be deserialized, but has no schema.
#[tool]
fn count(_range: std::num::Saturating<u8>) {}

fn main() {}
