use toolnexus::tool;

#[tool]
fn page(#[param(min = "1")] _size: u8) {}

fn main() {}
