use toolnexus::tool;

struct Shop;

#[tool]
impl Shop {
    fn open(&self) {}
}

fn main() {}
