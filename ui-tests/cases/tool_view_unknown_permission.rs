/// A map.
#[toolnexus::tool(ui(permissions(webcam)))]
fn map() -> String {
    String::new()
}

fn main() {}
