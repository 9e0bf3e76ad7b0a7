use toolnexus::agent;

#[agent]
struct Helper<T>(T);

fn main() {}
