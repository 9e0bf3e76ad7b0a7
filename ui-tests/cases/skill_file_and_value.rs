use toolnexus::skill;

#[skill(path = "skills/good")]
const PACK: &str = "Pack.";

fn main() {}
