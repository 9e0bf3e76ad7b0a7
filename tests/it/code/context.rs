//! How much reaches a model for one job over real data, with and without code mode.
//!
//! The data are the first 1,000 events of a week in the earthquake feed of the United States
//! Geological Survey. The model is scripted, so the figures count what the loop sends, and say
//! nothing of how well any model writes scripts. `docs/reference/code-mode.md` has them.

use toolnexus::llm::Style;
use toolnexus::{Client, State, Toolkit, Value, json, tool};

use super::script;
use crate::interop::variable;
use crate::llm::provider::{Provider, ScriptedResponse, calls, says, whole};
use crate::manual::reference::page;

const RECORDS: usize = 1000;
const PAGE_SIZE: usize = 100;
const PAGES: usize = RECORDS / PAGE_SIZE;
const PROMPT: &str =
    "How many earthquakes had a magnitude of 4.5 or more? Name the five strongest.";

const CODE: &str = "\
const first = await tools.earthquakes({ page: 0 });
const numbers = Array.from({ length: first.pages - 1 }, (_, index) => index + 1);
const rest = await Promise.all(numbers.map((page) => tools.earthquakes({ page })));
const strong = [first, ...rest]
  .flatMap((it) => it.events.map((event) => event.properties))
  .filter((it) => it.mag >= 4.5)
  .sort((a, b) => b.mag - a.mag);
return { count: strong.length, strongest: strong.slice(0, 5).map((it) => it.title) };";

struct Feed {
    events: Vec<Value>,
}

#[toolnexus::data]
struct Page {
    /// GeoJSON features, whose `properties` have `mag` and `title`.
    events: Vec<Value>,
    /// How many pages there are.
    pages: usize,
}

/// List the earthquakes of the week, a page at a time.
#[tool(read_only)]
fn earthquakes(
    /// The number of the page, from 0.
    page: usize,
    feed: State<Feed>,
) -> Page {
    Page {
        events: feed.events.chunks(PAGE_SIZE).nth(page).unwrap().to_vec(),
        pages: PAGES,
    }
}

/// A reply that asks for these pages at once.
fn asks_for(pages: std::ops::Range<usize>) -> ScriptedResponse {
    let call = |page| {
        let arguments = json!({ "page": page }).to_string();
        let function = json!({ "name": "earthquakes", "arguments": arguments });
        json!({ "id": format!("c{page}"), "function": function })
    };
    whole(
        json!({ "choices": [{ "message": { "tool_calls": Value::from_iter(pages.map(call)) } }] }),
    )
}

/// Runs the job with a model that gives `replies` and then answers. Prints the row `title` of the
/// manual's table and compares it with that. Returns the bytes of all requests, and the last result
/// that the model has read.
async fn measure(
    title: &str,
    toolkit: &Toolkit,
    configure: fn(Client) -> Client,
    replies: impl IntoIterator<Item = ScriptedResponse>,
) -> (usize, Value) {
    let provider = Provider::start(replies.into_iter().chain([says("The answer.")])).await;
    let client = configure(provider.client(Style::OpenAi).max_turns(20));

    let run = client.run(PROMPT, toolkit).await.unwrap();

    assert_eq!(run.text, "The answer.");
    let bodies = provider.bodies();
    let bytes: usize = bodies.iter().map(|body| body.to_string().len()).sum();
    println!("| {title} | {} | {bytes} |", bodies.len());
    let rows = page::Page::reference("code-mode").rows(&["The model"]);
    let row = rows.iter().find(|row| row.cell(0) == title).unwrap();
    let on_page = [1, 2].map(|column| row.cell(column).replace(',', "").parse());
    assert_eq!(on_page, [Ok(bodies.len()), Ok(bytes)], "{title}");
    let messages = bodies.last().unwrap()["messages"].as_array().unwrap();
    let result = messages.last().unwrap()["content"].as_str().unwrap();
    (bytes, result.parse().expect(result))
}

/// The answer to the job, as Rust computes it.
fn expected(events: &[Value]) -> Value {
    let magnitude = |event: &Value| event["properties"]["mag"].as_f64().unwrap();
    let mut strong: Vec<_> = events.iter().filter(|it| magnitude(it) >= 4.5).collect();
    strong.sort_by(|a, b| magnitude(b).total_cmp(&magnitude(a)));
    let titles = strong[..5]
        .iter()
        .map(|it| it["properties"]["title"].clone());
    json!({ "count": strong.len(), "strongest": Value::from_iter(titles) })
}

#[tokio::test]
#[ignore = "needs the data that tests/interop/code unpacks"]
async fn a_script_over_a_thousand_records_sends_the_model_less_than_a_tenth() {
    let feed = std::fs::read_to_string(variable("EARTHQUAKES")).unwrap();
    let feed: Value = feed.parse().unwrap();
    let events = &feed["features"].as_array().unwrap()[..RECORDS];
    let toolkit = Toolkit::builder().function(earthquakes).state(Feed {
        events: events.into(),
    });
    let toolkit = toolkit.build().await.unwrap();

    let in_turn = (0..PAGES).map(|page| asks_for(page..page + 1));
    let (slowest, _) = measure("Asks for one page in each turn", &toolkit, |it| it, in_turn).await;
    let at_once = [asks_for(0..PAGES)];
    let (best, last_page) = measure(
        "Asks for all ten pages in one turn",
        &toolkit,
        |it| it,
        at_once,
    )
    .await;
    let one_script = [calls("run_code", &script(CODE).to_string())];
    let (scripted, answer) =
        measure("Writes a script", &toolkit, Client::code_mode, one_script).await;

    assert_eq!(last_page["events"][PAGE_SIZE - 1], events[RECORDS - 1]);
    assert_eq!(answer, expected(events));
    assert!(scripted * 10 < best.min(slowest));
}
