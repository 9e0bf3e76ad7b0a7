/// A map.
#[toolnexus::tool(meta("my tier" = "gold"))]
fn map() -> String {
    String::new()
}

fn main() {}
