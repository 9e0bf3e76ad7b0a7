/// A map.
#[toolnexus::tool(ui = "views/latin1.html")]
fn map() -> String {
    String::new()
}

fn main() {}
