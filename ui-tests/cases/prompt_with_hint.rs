/// A greeting.
#[toolnexus::prompt(read_only)]
fn greeting() -> String {
    String::new()
}

fn main() {}
