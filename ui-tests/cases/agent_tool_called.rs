use toolnexus::agent;

#[agent(tools(add()))]
struct Helper;

fn main() {}
