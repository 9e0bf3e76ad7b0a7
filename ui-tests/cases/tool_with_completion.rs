/// Greet.
#[toolnexus::tool]
fn greet(#[param(complete = names)] name: String) -> String {
    name
}

fn main() {}
