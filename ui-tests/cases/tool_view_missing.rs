/// A map.
#[toolnexus::tool(ui = "views/missing.html")]
fn map() -> String {
    String::new()
}

fn main() {}
