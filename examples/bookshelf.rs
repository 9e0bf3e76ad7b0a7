//! A shelf of books, with typed tools, state, an error and a question.
//!
//! `docs/guides/first-server.md` builds this program, calls it and connects it to a host.

use std::sync::Mutex;

use toolnexus::{Context, State, ToolError, data, tool};

#[data]
#[derive(Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Genre {
    Fiction,
    Science,
}

#[data]
#[derive(Clone)]
struct Book {
    title: String,
    genre: Genre,
}

struct Shelf {
    books: Mutex<Vec<Book>>,
}

/// List the books on the shelf.
#[tool(read_only)]
fn list_books(
    /// Only the books of this genre.
    genre: Option<Genre>,
    #[param(default = 10, min = 1, max = 100)] limit: usize,
    shelf: State<Shelf>,
) -> Vec<Book> {
    let mut books = shelf.books.lock().unwrap().clone();
    if let Some(genre) = genre {
        books.retain(|book| book.genre == genre);
    }
    books.truncate(limit);
    books
}

/// Put a book on the shelf.
#[tool]
fn add_book(title: String, genre: Genre, shelf: State<Shelf>) -> Result<Book, String> {
    let mut books = shelf.books.lock().unwrap();
    if books.iter().any(|book| book.title == title) {
        return Err(format!("{title} is on the shelf already"));
    }
    let book = Book { title, genre };
    books.push(book.clone());
    Ok(book)
}

/// Remove every book from the shelf, once a person agrees.
#[tool(destructive)]
fn clear_shelf(shelf: State<Shelf>, cx: Context) -> Result<String, ToolError> {
    cx.approve("Remove every book?")?;
    shelf.books.lock().unwrap().clear();
    Ok("the shelf is empty".into())
}

fn main() {
    let emma = Book {
        title: "Emma".into(),
        genre: Genre::Fiction,
    };
    let books = Mutex::new(vec![emma]);
    toolnexus::serve!(state = Shelf { books })
}
