use toolnexus::skill;

#[skill(path = "skills/good", resources("list.md"))]
const PACK: &str;

fn main() {}
