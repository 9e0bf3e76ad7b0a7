use toolnexus::agent;

#[agent(handler = "Helper::reply")]
struct Helper;

fn main() {}
