//! An MCP App: a poll that a host shows as a page with a button for each option.
//!
//! Run `cargo run --example poll`, add `http://127.0.0.1:8080/mcp` to a host that shows MCP Apps,
//! and ask its model to show the lunch poll.

use std::collections::BTreeMap;
use std::sync::Mutex;

use toolnexus::{data, tool};

#[data]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lunch {
    Curry,
    Pizza,
    Salad,
}

#[data]
struct Tally {
    votes: BTreeMap<Lunch, u32>,
}

static VOTES: Mutex<BTreeMap<Lunch, u32>> = Mutex::new(BTreeMap::new());

/// Show the poll about today's lunch, in which the user can vote.
#[tool(read_only, ui(html = "view.html", prefers_border), icon = "icon.svg")]
fn show_poll() -> Tally {
    let mut votes = VOTES.lock().unwrap().clone();
    for lunch in [Lunch::Curry, Lunch::Pizza, Lunch::Salad] {
        votes.entry(lunch).or_default();
    }
    Tally { votes }
}

/// Count one vote. The buttons of the view call this, and no model is offered it.
#[tool(ui(visibility = "app"))]
fn vote(lunch: Lunch) -> Tally {
    *VOTES.lock().unwrap().entry(lunch).or_default() += 1;
    show_poll()
}

fn main() {
    toolnexus::serve!()
}
