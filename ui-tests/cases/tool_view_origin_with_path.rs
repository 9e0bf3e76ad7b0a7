/// A map.
#[toolnexus::tool(ui(html = "views/remote.html", resource_domains("https://cdn.example/a.css")))]
fn map() -> String {
    String::new()
}

fn main() {}
