use toolnexus::tool;

struct Shop;

#[tool]
impl Shop {
    #[tool]
    fn open(&self) {}

    #[tool(name = "open")]
    fn unlock(&self) {}
}

fn main() {}
