use toolnexus::tool;

#[tool]
fn show<T: ToString>(
    /// Stripped on the error path too.
    value: T,
) -> String {
    value.to_string()
}

fn main() {}
