use toolnexus::tool;

struct Shop;

trait Open {
    fn open(&self);
}

#[tool]
impl Open for Shop {
    #[tool]
    fn open(&self) {}
}

fn main() {}
