use toolnexus::agent;

#[agent(output = "Verdict")]
struct Judge;

fn main() {}
