use toolnexus::skill;

/// Packs.
#[skill]
const PACK: &str;

fn main() {}
