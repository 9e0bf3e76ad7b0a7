use toolnexus::skill;

#[skill(path = "skills/none")]
const PACK: &str;

fn main() {}
