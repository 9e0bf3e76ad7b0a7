/// A map.
#[toolnexus::tool(ui = "views/relative.html")]
fn map() -> String {
    String::new()
}

fn main() {}
