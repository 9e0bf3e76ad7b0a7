use toolnexus::tool;

struct Shop;

#[tool(read_only)]
impl Shop {
    #[tool]
    fn open(&self) {}
}

fn main() {}
