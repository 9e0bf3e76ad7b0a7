/// A map.
#[toolnexus::tool(meta(tier = "gold"))]
fn map() -> String {
    String::new()
}

fn main() {}
