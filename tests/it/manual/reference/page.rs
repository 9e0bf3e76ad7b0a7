//! Reads the tables and the code blocks of a page of the manual.

use std::path::{Path, PathBuf};

pub(crate) struct Page {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

/// One row of a table.
pub(crate) struct Row {
    /// The heading under which its table stands.
    pub(crate) heading: String,
    cells: Vec<String>,
}

impl Page {
    /// Reads `docs/reference/{name}.md`.
    pub(crate) fn reference(name: &str) -> Self {
        Self::read(repository().join(format!("docs/reference/{name}.md")))
    }

    /// Reads the README and every page below `docs`.
    pub(crate) fn all() -> Vec<Self> {
        let mut pages = vec![Self::read(repository().join("README.md"))];
        let mut folders = vec![repository().join("docs")];
        while let Some(folder) = folders.pop() {
            for entry in std::fs::read_dir(folder).unwrap() {
                let path = entry.unwrap().path();
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|it| it == "md") {
                    pages.push(Self::read(path));
                }
            }
        }
        pages
    }

    fn read(path: PathBuf) -> Self {
        let text = std::fs::read_to_string(&path).unwrap().replace('\r', "");
        Self { path, text }
    }

    pub(crate) fn headings(&self) -> impl Iterator<Item = &str> {
        self.text.lines().filter_map(heading_in)
    }

    /// The rows of every table whose first columns have these `titles`.
    pub(crate) fn rows(&self, titles: &[&str]) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut heading = "";
        let mut is_wanted = None;
        for line in self.text.lines() {
            heading = heading_in(line).unwrap_or(heading);
            let Some(cells) = line.strip_prefix('|') else {
                is_wanted = None;
                continue;
            };

            let cells: Vec<_> = cells.split('|').map(str::trim).collect();
            match is_wanted {
                None => is_wanted = Some(cells.starts_with(titles)),
                Some(true) if !cells[0].starts_with("--") => rows.push(Row {
                    heading: heading.to_owned(),
                    cells: cells.into_iter().map(str::to_owned).collect(),
                }),
                Some(_) => {}
            }
        }
        assert!(!rows.is_empty(), "{:?} has no table {titles:?}", self.path);
        rows
    }

    /// The content of each fenced block in `language`.
    pub(crate) fn blocks(&self, language: &str) -> Vec<&str> {
        let opening = format!("```{language}\n");
        let starts = self.text.split(opening.as_str()).skip(1);
        starts
            .map(|rest| rest.split_once("```").unwrap().0)
            .collect()
    }
}

impl Row {
    pub(crate) fn cell(&self, column: usize) -> &str {
        &self.cells[column]
    }

    /// The first piece of code in the first cell.
    pub(crate) fn name(&self) -> &str {
        let cell = self.cell(0);
        code_in(cell).next().expect(cell)
    }
}

/// The pieces of `text` that stand between backticks.
pub(crate) fn code_in(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// The title of a section. A line with a single `#` may be a comment in a code block.
fn heading_in(line: &str) -> Option<&str> {
    let title = line.strip_prefix("##")?;
    Some(title.trim_start_matches('#').trim())
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
