use toolnexus::tool;

#[tool]
fn add(a: u8, #[param(rename = "a")] b: u8) -> u8 {
    a + b
}

fn main() {}
