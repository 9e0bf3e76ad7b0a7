use toolnexus::tool;

struct Shop;

impl Shop {
    #[tool]
    fn open(&self) {}
}

fn main() {}
