use toolnexus::skill;

#[skill(path = "skills/good", resources("../bare/SKILL.md"))]
const PACK: &str;

fn main() {}
