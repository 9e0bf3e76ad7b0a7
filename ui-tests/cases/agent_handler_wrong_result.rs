use toolnexus::agent;

#[agent(handler = Helper::reply)]
struct Helper;

impl Helper {
    async fn reply(&self, _: toolnexus::TaskContext) -> u8 {
        1
    }
}

fn main() {}
