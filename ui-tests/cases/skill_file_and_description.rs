use toolnexus::skill;

#[skill(path = "skills/good", description = "Packs.")]
const PACK: &str;

fn main() {}
