use toolnexus::agent;

#[agent]
struct Tools;

fn main() {}
