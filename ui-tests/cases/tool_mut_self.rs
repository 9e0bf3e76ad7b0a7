use toolnexus::tool;

struct Shop;

#[tool]
impl Shop {
    #[tool]
    fn open(&mut self) {}
}

fn main() {}
