use toolnexus::agent;

struct Packing;

#[agent(skills(Packing))]
struct Helper;

fn main() {}
