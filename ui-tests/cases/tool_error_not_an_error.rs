use toolnexus::tool;

#[tool]
fn query() -> Result<u8, u8> {
    Err(1)
}

fn main() {}
