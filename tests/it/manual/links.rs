//! The pages of the manual lead to one another, and their Rust is compiled.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// What a Markdown file links to, and what can be linked to in it.
#[derive(Default)]
struct Page {
    /// Each destination of a link or an image, with its line.
    links: Vec<(usize, String)>,
    anchors: BTreeSet<String>,
    has_compiled_rust: bool,
}

impl Page {
    fn read(path: &Path) -> Self {
        Self::parse(&fs::read_to_string(path).unwrap())
    }

    fn parse(text: &str) -> Self {
        let mut page = Self::default();
        let mut heading = String::new();
        let mut repeats = HashMap::<String, usize>::new();
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    let line = text[..range.start].matches('\n').count() + 1;
                    page.links.push((line, dest_url.into_string()));
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    page.has_compiled_rust |= info.starts_with("rust") && !info.contains("ignore");
                }
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::Text(words) | Event::Code(words) => heading.push_str(&words),
                Event::End(TagEnd::Heading(_)) => {
                    let anchor = anchor_of(&heading);
                    let earlier = repeats.entry(anchor.clone()).or_default();
                    page.anchors.insert(match *earlier {
                        0 => anchor,
                        count => format!("{anchor}-{count}"),
                    });
                    *earlier += 1;
                }
                _ => {}
            }
        }
        page
    }
}

/// The anchor that GitHub and rustdoc give a heading.
fn anchor_of(heading: &str) -> String {
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_ ".contains(*letter);
    let kept: String = heading.chars().filter(is_kept).collect();
    kept.to_lowercase().replace(' ', "-")
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn name_of(path: &Path) -> String {
    let relative = path.strip_prefix(root()).unwrap();
    relative.to_string_lossy().replace('\\', "/")
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// The files below a folder, without what builds and package managers leave there.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if !path.is_dir() {
            files.push(path);
        } else if !path.ends_with("target") && !path.ends_with("node_modules") {
            files.extend(files_in(&path));
        }
    }
    files.sort();
    files
}

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let mut pages = files_in(&root().join(folder));
    pages.retain(|path| is_markdown(path));
    assert!(!pages.is_empty(), "{folder} has no pages");
    pages
}

/// A link with a scheme leaves the checkout, and rustdoc checks one such as `crate::Tool`.
fn is_relative(link: &str) -> bool {
    !link.contains(':')
}

/// Checks a link such as `../gateway.md#roles` as it would be followed from the file `from`.
fn resolve(from: &Path, link: &str) -> Result<(), &'static str> {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match path {
        "" => from.to_owned(),
        _ => from.with_file_name(path),
    };
    if !target.exists() {
        return Err("no such file");
    }
    if !anchor.is_empty() && is_markdown(&target) && !Page::read(&target).anchors.contains(anchor) {
        return Err("no such heading");
    }
    Ok(())
}

/// The paths of pages in a line of source, from `docs/` on and with any anchor.
fn pages_named_in(line: &str) -> impl Iterator<Item = &str> {
    line.split(|letter: char| !letter.is_alphanumeric() && !"-_./#:".contains(letter))
        .filter(|word| !word.contains("://"))
        .filter_map(|word| Some(word[word.find("docs/")?..].trim_end_matches(['.', ':'])))
        .filter(|path| path.ends_with(".md") || path.contains(".md#"))
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn a_page_is_read_as_github_shows_it() {
    let page = Page::parse(
        "# The `a2a` block, in 1.0\n## Keys\n## Keys\n```\n# [no](link)\n```\n[a\nb](c.md#d)",
    );
    assert_eq!(
        Vec::from_iter(page.anchors),
        ["keys", "keys-1", "the-a2a-block-in-10"]
    );
    assert_eq!(page.links, [(7, "c.md#d".to_owned())]);
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut pages = vec![root().join("README.md")];
    pages.extend(pages_in("docs"));
    pages.extend(pages_in("toolnexus/docs"));

    let mut faults = Vec::new();
    for page in pages {
        for (line, link) in Page::read(&page).links {
            if is_relative(&link)
                && let Err(fault) = resolve(&page, &link)
            {
                faults.push(format!("{}:{line}: {link}: {fault}", name_of(&page)));
            }
        }
    }
    assert_none(&faults);
}

#[test]
fn every_page_that_source_or_a_script_names_exists() {
    let folders = [
        ".ci",
        "examples",
        "tests",
        "toolnexus",
        "toolnexus-macros",
        "ui-tests",
    ];
    // The library has a `docs` of its own, which rustdoc includes.
    let manifests = ["Cargo.toml", "toolnexus/Cargo.toml"].map(|path| root().join(path));

    let mut faults = Vec::new();
    for file in folders.iter().flat_map(|name| files_in(&root().join(name))) {
        let Ok(text) = fs::read_to_string(&file) else {
            continue;
        };
        for (line, text) in (1..).zip(text.lines()) {
            for page in pages_named_in(text) {
                if manifests.iter().all(|from| resolve(from, page).is_err()) {
                    faults.push(format!("{}:{line}: there is no {page}", name_of(&file)));
                }
            }
        }
    }
    assert_none(&faults);
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = Page::read(&root().join("README.md"));
    let linked: BTreeSet<_> = (readme.links.iter())
        .filter_map(|(_, link)| link.split('#').next())
        .collect();

    let mut faults = Vec::new();
    for name in pages_in("docs").iter().map(|page| name_of(page)) {
        if !linked.contains(name.as_str()) {
            faults.push(format!("README.md has no link to {name}"));
        }
    }
    assert_none(&faults);
}

#[test]
fn the_rust_in_every_reference_page_is_a_doctest() {
    let list = fs::read_to_string(root().join("tests/src/guides.rs")).unwrap();

    let mut faults = Vec::new();
    for page in pages_in("docs/reference") {
        let name = name_of(&page);
        let attribute = format!("#[doc = include_str!(\"../../{name}\")]");
        if Page::read(&page).has_compiled_rust && !list.lines().any(|line| line == attribute) {
            faults.push(format!("tests/src/guides.rs lacks {attribute}"));
        }
    }
    assert_none(&faults);
}
