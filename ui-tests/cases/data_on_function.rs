#[toolnexus::data]
fn point() {}

fn main() {}
