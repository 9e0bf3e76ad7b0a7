/// A map.
#[toolnexus::tool(icon = "views/fragment.html")]
fn map() -> String {
    String::new()
}

fn main() {}
