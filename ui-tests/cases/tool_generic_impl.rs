use toolnexus::tool;

struct Shop<T>(T);

#[tool]
impl<T> Shop<T> {
    #[tool]
    fn open(&self) {}
}

fn main() {}
