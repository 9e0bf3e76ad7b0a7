/// A map.
#[toolnexus::tool(icon = "http://example.com/pin.png")]
fn map() -> String {
    String::new()
}

fn main() {}
