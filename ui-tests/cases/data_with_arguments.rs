#[toolnexus::data(rename_all = "camelCase")]
struct Point {
    x: i32,
}

fn main() {}
