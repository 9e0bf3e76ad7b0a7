//! An agent that hands a task to a member of its team. A script stands in for the model.

use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{A2aProfile, App, Client, Toolkit, agent, json, tool};

/// Count the words in a text.
#[tool(read_only)]
fn count_words(text: &str) -> usize {
    text.split_whitespace().count()
}

/// Says whether a text is short enough for a poster.
#[agent(tools(count_words))]
struct Critic;

/// Writes slogans, and has each one checked.
#[agent(team(Critic))]
struct Writer;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The first and the last reply are the writer's, and the two between them are the critic's. The
    // writer never sees the critic's call of `count_words`.
    let model = ScriptedModel::new()
        .call(
            "critic",
            json!({ "task": "Is 'Tea, any time' short enough?" }),
        )
        .call("count_words", json!({ "text": "Tea, any time" }))
        .text("Three words will do.")
        .text("Tea, any time");
    let service = App::new(Toolkit::builder().discover())
        .a2a(A2aProfile::new())
        .client(Client::with_provider(model.clone()))
        .build()
        .await?;

    let writer = a2a_client(&service, "/a2a/writer").await?;
    let answer = writer.send("A slogan for a tea shop, please.").await?;

    for request in model.requests() {
        println!(
            "{} messages for: {}",
            request.messages.len(),
            request.system
        );
    }
    println!("{}", answer.text());
    Ok(())
}
