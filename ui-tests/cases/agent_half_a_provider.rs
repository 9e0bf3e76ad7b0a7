use toolnexus::agent;

#[agent(provider(organization = "Example"))]
struct Helper;

fn main() {}
