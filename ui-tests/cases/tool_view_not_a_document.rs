/// A map.
#[toolnexus::tool(ui = "views/fragment.html")]
fn map() -> String {
    String::new()
}

fn main() {}
