use toolnexus::skill;

#[skill]
fn pack() {}

fn main() {}
