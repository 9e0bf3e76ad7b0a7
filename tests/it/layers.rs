//! Imports in `toolnexus/src` run one way, through the folders that `docs/architecture.md` lists.

use std::collections::BTreeSet;
use std::path::Path;

const ARCHITECTURE: &str = include_str!("../../docs/architecture.md");

/// The folders whose own modules must not import each other in a circle either. In the others, one
/// type has its methods in several files, which need each other.
const GROUPS: [&str; 14] = [
    "support",
    "auth",
    "wire",
    "sources",
    "sources/a2a",
    "sources/http",
    "sources/mcp",
    "sources/openapi",
    "llm",
    "tasks",
    "serve",
    "serve/a2a",
    "serve/mcp",
    "cli",
];

/// The only files that may erase a type or downcast, each with its reason. None of them does so to
/// reach a later folder.
const MAY_ERASE_TYPES: [(&str, &str); 8] = [
    (
        "support/error/public.rs",
        "it looks at the causes of an error",
    ),
    (
        "support/error/panics.rs",
        "the payload of a panic is `dyn Any`",
    ),
    ("tool/state.rs", "it holds the user's own types"),
    ("tool/binding.rs", "it makes the user's own types"),
    (
        "tool/conversion.rs",
        "it looks at the cause of a user's error",
    ),
    ("serve/mcp/errors.rs", "it looks at the cause of an error"),
    ("support/net/client/body.rs", "a library boxes our error"),
    (
        "tasks/store/sql/postgres/appends.rs",
        "a library boxes its error",
    ),
];

/// A file of the library, without its comments and its unit tests.
struct SourceFile {
    /// The path below `toolnexus/src`.
    path: String,
    code: String,
}

impl SourceFile {
    fn new(path: &str, text: &str) -> Self {
        let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines: Vec<_> = before_tests
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect();
        Self {
            path: path.to_owned(),
            code: lines.join("\n"),
        }
    }

    /// The path of its module, such as `["serve", "mcp"]` for `serve/mcp/mod.rs`.
    fn module(&self) -> Vec<&str> {
        let without_extension = self.path.trim_end_matches(".rs");
        without_extension
            .trim_end_matches("/mod")
            .split('/')
            .collect()
    }

    /// Each path that it names through `crate::` or `super::`, from the root of the crate.
    fn imports(&self) -> Vec<Vec<&str>> {
        let mut imports = Vec::new();
        for written in written_paths(&self.code) {
            let mut resolved = self.module();
            for segment in written {
                match segment {
                    "crate" => resolved.clear(),
                    "super" => resolved.truncate(resolved.len() - 1),
                    name => resolved.push(name),
                }
            }
            imports.push(resolved);
        }
        imports
    }
}

/// The segments of each path in `code` that starts with `crate` or `super`. A group such as
/// `crate::{a, b}` gives a path for each member.
fn written_paths(code: &str) -> Vec<Vec<&str>> {
    let mut paths = Vec::new();
    let starts = code
        .match_indices("crate::")
        .chain(code.match_indices("super::"));
    for (start, _) in starts {
        if code[..start].ends_with("::") {
            continue;
        }
        let prefix = leading_path(&code[start..]);
        let members = match code[start + prefix.len()..].strip_prefix('{') {
            Some(group) => group.split('}').next().unwrap().split(',').collect(),
            None => vec![""],
        };
        for member in members {
            let member = leading_path(member.trim_start());
            let segments = prefix.split("::").chain(member.split("::"));
            paths.push(segments.filter(|segment| !segment.is_empty()).collect());
        }
    }
    paths
}

fn is_in_path(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == ':'
}

fn leading_path(text: &str) -> &str {
    text.split(|c| !is_in_path(c)).next().unwrap()
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// Every file in a folder of the library. `lib.rs` and `bin/` stand above all folders.
fn library() -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../toolnexus/src");
    let mut files = Vec::new();
    let mut folders = vec![root.clone()];
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().unwrap() {
            let path = entry.unwrap().path();
            let relative = path.strip_prefix(&root).unwrap().to_str().unwrap();
            let relative = relative.replace('\\', "/");
            if relative == "lib.rs" || relative == "bin" || relative.ends_with("/tests.rs") {
                continue;
            }
            if path.is_dir() {
                folders.push(path);
            } else if relative.ends_with(".rs") {
                let text = std::fs::read_to_string(path).unwrap();
                files.push(SourceFile::new(&relative, &text));
            }
        }
    }
    assert!(files.len() > 100, "the library's files are found");
    files
}

/// The first cell of each row of the table under `heading` in the architecture page.
fn first_column(heading: &str) -> Vec<&'static str> {
    let (_, section) = ARCHITECTURE.split_once(heading).unwrap();
    let section = section.split("\n#").next().unwrap();
    let rows = section.lines().filter_map(|line| line.strip_prefix("| `"));
    rows.map(|row| row.split('`').next().unwrap()).collect()
}

/// The folders, in the order in which they may import each other.
fn folders() -> Vec<&'static str> {
    let cells = first_column("## Folders\n");
    cells
        .iter()
        .map(|cell| cell.trim_end_matches('/'))
        .collect()
}

/// What `file` imports from later folders, or through a name at the root of the crate.
fn upward_imports(file: &SourceFile) -> Vec<String> {
    let folders = folders();
    let position = |name: &str| folders.iter().position(|folder| *folder == name);
    let own = position(file.module()[0])
        .unwrap_or_else(|| panic!("{} is in no folder of the table", file.path));
    let mut upward = Vec::new();
    for import in file.imports() {
        let Some(folder) = import.first() else {
            continue;
        };
        if position(folder).is_none_or(|imported| imported > own) {
            upward.push(format!("{} imports {}", file.path, import.join("::")));
        }
    }
    upward
}

/// A folder, with the files in it and below it.
struct Group<'a> {
    path: Vec<&'a str>,
    files: Vec<&'a SourceFile>,
}

impl<'a> Group<'a> {
    fn new(folder: &'a str, library: &'a [SourceFile]) -> Self {
        let path: Vec<_> = folder.split('/').collect();
        let files: Vec<_> = library
            .iter()
            .filter(|file| file.module().starts_with(&path))
            .collect();
        assert!(files.len() > 1, "{folder} is a folder of the library");
        Self { path, files }
    }

    /// The module of this group that `file` belongs to. The group's `mod.rs` is called `mod`.
    fn member_of(&self, file: &'a SourceFile) -> &'a str {
        file.module().get(self.path.len()).unwrap_or(&"mod")
    }

    fn members(&self) -> BTreeSet<&'a str> {
        self.files.iter().map(|file| self.member_of(file)).collect()
    }

    /// The statements of the group's `mod.rs`, without their semicolons.
    fn root_statements(&self) -> impl Iterator<Item = &'a str> {
        let root = self.files.iter().find(|file| file.module() == self.path);
        root.map_or("", |file| &file.code).split(';')
    }

    /// The member that `name` is, or that `mod.rs` takes it from. Else `mod.rs` defines it itself.
    fn owner_of(&self, name: &str) -> &'a str {
        let members = self.members();
        if let Some(member) = members.get(name) {
            return member;
        }
        for statement in self.root_statements() {
            if let Some((_, used)) = statement.split_once("use ")
                && words(used).any(|word| word == name)
                && let Some(member) = words(used).next().and_then(|first| members.get(first))
            {
                return member;
            }
        }
        "mod"
    }

    /// Each pair of members of which the first imports from the second.
    fn imports(&self) -> BTreeSet<(&'a str, &'a str)> {
        let mut pairs = BTreeSet::new();
        for file in &self.files {
            for import in file.imports() {
                if let Some([name, ..]) = import.strip_prefix(self.path.as_slice()) {
                    pairs.insert((self.member_of(file), self.owner_of(name)));
                }
            }
        }
        // `mod.rs` names its modules without `super::`. Re-exporting from one is no use of it.
        for statement in self.root_statements() {
            if statement.contains("pub use ") || statement.contains(") use ") {
                continue;
            }
            for path in statement.split(|c| !is_in_path(c)) {
                if let Some((first, _)) = path.split_once("::")
                    && let Some(member) = self.members().get(first)
                {
                    pairs.insert(("mod", member));
                }
            }
        }
        pairs.retain(|(from, to)| from != to);
        pairs
    }
}

/// The imports between the modules of `folder` that are part of a circle, or lead to one.
fn circles<'a>(folder: &'a str, library: &'a [SourceFile]) -> BTreeSet<(&'a str, &'a str)> {
    let mut edges = Group::new(folder, library).imports();
    // An import of a module that imports nothing is in no circle. Remove those until none is left.
    loop {
        let importers: BTreeSet<_> = edges.iter().map(|(from, _)| *from).collect();
        let count = edges.len();
        edges.retain(|(_, to)| importers.contains(to));
        if edges.len() == count {
            return edges;
        }
    }
}

fn erases_a_type(file: &SourceFile) -> bool {
    let downcasts = words(&file.code).any(|word| word.contains("downcast"));
    let names_any = file.code.contains("dyn Any") || file.code.contains("any::Any");
    names_any || downcasts
}

#[test]
fn no_folder_imports_from_a_later_one() {
    let upward: Vec<_> = library().iter().flat_map(upward_imports).collect();
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for code in [
        "use crate::serve::mcp::Service;",
        "use crate::{\n    auth::Caller,\n    app::App,\n};",
        "use super::super::toolkit::Toolkit;",
        "fn f() { crate::Toolkit::default(); }",
    ] {
        let file = SourceFile::new("tool/context.rs", code);
        assert_eq!(upward_imports(&file).len(), 1, "{code}");
    }
}

#[test]
fn the_modules_of_a_group_import_each_other_in_no_circle() {
    let files = library();
    for group in GROUPS {
        assert_eq!(circles(group, &files), BTreeSet::new(), "in {group}");
    }
}

#[test]
fn a_circle_within_a_group_is_found() {
    let files = [
        SourceFile::new("serve/mcp/call.rs", "use crate::serve::{a2a, admission};"),
        SourceFile::new("serve/a2a/mod.rs", "use super::mcp::Service;"),
    ];
    let expected = BTreeSet::from([("a2a", "mcp"), ("mcp", "a2a")]);
    assert_eq!(circles("serve", &files), expected);
}

#[test]
fn a_circle_through_a_reexport_is_found() {
    let files = [
        SourceFile::new("llm/mod.rs", "pub use client::{Client, ModelClient};"),
        SourceFile::new("llm/client.rs", "use super::meter::Meter;"),
        SourceFile::new("llm/meter.rs", "use super::Client;"),
    ];
    let expected = BTreeSet::from([("client", "meter"), ("meter", "client")]);
    assert_eq!(circles("llm", &files), expected);
}

#[test]
fn a_circle_through_the_root_of_a_group_is_found() {
    let files = [
        SourceFile::new(
            "cli/mod.rs",
            "const STATUS: u8 = 1; fn run() { check::run(); }",
        ),
        SourceFile::new("cli/check.rs", "use super::STATUS;"),
    ];
    let expected = BTreeSet::from([("check", "mod"), ("mod", "check")]);
    assert_eq!(circles("cli", &files), expected);
}

#[test]
fn only_the_listed_files_erase_a_type() {
    let files = library();
    let erasing = files.iter().filter(|file| erases_a_type(file));
    let found: BTreeSet<_> = erasing.map(|file| file.path.as_str()).collect();
    let allowed = BTreeSet::from(MAY_ERASE_TYPES.map(|(path, _reason)| path));
    assert_eq!(found, allowed);
}

#[test]
fn each_value_that_is_carried_for_a_later_folder_is_documented() {
    let files = library();
    let mut markers = BTreeSet::new();
    for file in &files {
        for rest in file.code.split("impl Carried for ").skip(1) {
            markers.insert(leading_path(rest));
        }
    }
    let documented = BTreeSet::from_iter(first_column("### Carried values\n"));
    assert_eq!(markers, documented);
}

#[test]
fn each_file_that_the_architecture_page_names_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../toolnexus/src");
    let in_backticks = ARCHITECTURE.split('`').skip(1).step_by(2);
    let named: Vec<_> = in_backticks.filter(|text| text.ends_with(".rs")).collect();
    assert!(named.len() > 20, "the page follows requests through files");
    let missing: Vec<_> = named
        .iter()
        .filter(|file| !root.join(file).exists())
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}
