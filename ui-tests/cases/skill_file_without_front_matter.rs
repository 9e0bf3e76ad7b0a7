use toolnexus::skill;

#[skill(path = "skills/bare")]
const PACK: &str;

fn main() {}
