use toolnexus::tool;

#[tool]
unsafe fn poke() {}

fn main() {}
