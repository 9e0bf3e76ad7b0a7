/// A map.
#[toolnexus::tool(ui(html = "views/remote.html", connect_domains("https://cdn.example")))]
fn map() -> String {
    String::new()
}

fn main() {}
