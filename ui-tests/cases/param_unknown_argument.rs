use toolnexus::tool;

#[tool]
fn page(#[param(maximum = 9)] _size: u8) {}

fn main() {}
