use toolnexus::skill;

#[skill(path = "skills/terse")]
const PACK: &str;

fn main() {}
