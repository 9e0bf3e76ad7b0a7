use toolnexus::agent;

#[agent(handler = Helper::reply)]
struct Helper;

impl Helper {
    async fn reply(&self, text: String) -> String {
        text
    }
}

fn main() {}
