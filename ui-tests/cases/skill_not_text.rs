use toolnexus::skill;

/// Packs.
#[skill]
const PACK: u8 = 1;

fn main() {}
