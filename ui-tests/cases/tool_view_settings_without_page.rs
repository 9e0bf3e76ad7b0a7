/// A map.
#[toolnexus::tool(ui(prefers_border))]
fn map() -> String {
    String::new()
}

fn main() {}
