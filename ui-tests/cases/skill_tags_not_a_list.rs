use toolnexus::skill;

/// Packs.
#[skill(tags = ["travel"])]
const PACK: &str = "Pack.";

fn main() {}
