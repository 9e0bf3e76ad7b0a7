use toolnexus::{Context, prompt};

#[prompt(durable)]
async fn review(_cx: Context) {}

fn main() {}
