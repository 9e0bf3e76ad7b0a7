use toolnexus::{TaskContext, agent};

#[agent(model = "fast", handler = reply)]
struct Helper;

async fn reply(task: TaskContext) -> String {
    task.text()
}

fn main() {}
