//! Imports run one way, through the rows that `docs/architecture.md` gives.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                sources(&path)
            } else {
                vec![path]
            }
        })
        .filter(|path| path.extension().is_some_and(|kind| kind == "rs"))
        .collect()
}

fn rows() -> BTreeMap<&'static str, u32> {
    let cells = include_str!("../../docs/architecture.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split_once(" | "));
    let rows = cells.filter_map(|(number, modules)| Some((number.parse().ok()?, modules)));
    rows.flat_map(|(row, modules)| {
        modules
            .split('`')
            .skip(1)
            .step_by(2)
            .map(move |module| (module, row))
    })
    .collect()
}

/// Each path that `code` names from the crate's root, up to its first group.
fn imports(code: &str) -> Vec<String> {
    let code: String = code
        .split("#[cfg(test)]")
        .take(1)
        .flat_map(str::lines)
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect();
    let path = |text: &str| {
        text.trim_start()
            .chars()
            .take_while(|c| c.is_alphanumeric() || "_:".contains(*c))
            .collect::<String>()
    };
    let named = |rest: &str| match rest.strip_prefix('{') {
        Some(group) => group
            .split('}')
            .take(1)
            .flat_map(|group| group.split(','))
            .map(path)
            .collect(),
        None => vec![path(rest)],
    };
    code.split("crate::").skip(1).flat_map(named).collect()
}

#[test]
fn a_module_imports_from_no_later_row_and_in_no_circle() {
    let (rows, root) = (
        rows(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../toolnexus/src"),
    );
    let module_of = |path: &str| {
        rows.keys()
            .copied()
            .find(|module| format!("{path}::").starts_with(&format!("{module}::")))
    };
    let (mut edges, mut faults) = (BTreeSet::new(), BTreeSet::new());
    for file in sources(&root) {
        let path = file
            .strip_prefix(&root)
            .unwrap()
            .with_extension("")
            .iter()
            .map(|step| step.to_str().unwrap())
            .collect::<Vec<_>>()
            .join("::");
        // These only gather their modules' names.
        if ["lib", "bin::toolnexus", "a2a::mod", "mcp::mod"].contains(&path.as_str()) {
            continue;
        }
        let own = module_of(&path).unwrap_or_else(|| panic!("{path} is in no row"));
        for import in imports(&std::fs::read_to_string(&file).unwrap()) {
            // What `a2a` and `mcp` themselves export comes from their servers, or from rows above
            // those.
            match module_of(&import)
                .or_else(|| module_of(&format!("{}::server", import.split("::").next()?)))
            {
                Some(used) if rows[used] <= rows[own] => {
                    edges.extend((used != own).then_some((own, used)))
                }
                _ => faults.extend([format!("{path} imports {import}")]),
            }
        }
    }
    assert!(edges.len() > 100, "the imports are found");
    // What is left once every module that leads nowhere is gone is a circle, or leads to one.
    while let Some(edge) = edges
        .iter()
        .find(|(_, used)| edges.iter().all(|(user, _)| user != used))
        .copied()
    {
        edges.remove(&edge);
    }
    assert!(
        faults.is_empty() && edges.is_empty(),
        "{faults:#?} {edges:?}"
    );
}
