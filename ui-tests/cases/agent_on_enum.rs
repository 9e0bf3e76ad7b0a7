use toolnexus::agent;

#[agent]
enum Helper {}

fn main() {}
