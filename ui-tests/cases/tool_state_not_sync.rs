use std::cell::RefCell;

use toolnexus::{State, tool};

struct Connection(RefCell<Vec<String>>);

#[tool]
async fn count(database: State<Connection>) -> usize {
    database.0.0.borrow().len()
}

fn main() {}
