/// A map.
#[toolnexus::tool(ui(visibility = "user"))]
fn map() -> String {
    String::new()
}

fn main() {}
