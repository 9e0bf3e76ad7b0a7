use toolnexus::skill;

#[skill]
const PACK: &str = "Pack.";

fn main() {}
