//! Finds the skills under a folder: at any depth, through symlinks, and each folder once.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use super::{Skill, front_matter};
use crate::support::error::Problem;
use crate::support::files::read_bounded;
use crate::support::limits::{Limits, exceeded};

/// Ends a search that was pointed at a whole disk.
const MAX_FOLDERS: usize = 200_000;

/// The skills under `root`, each with the path of its file: shallower ones first, then by path.
pub(crate) fn load(
    root: &Path,
    limits: &Limits,
    problems: &mut Vec<Problem>,
) -> Vec<(Skill, PathBuf)> {
    let files = match std::fs::metadata(root) {
        Ok(found) if found.is_dir() => find(root, problems),
        Ok(_) => vec![root.to_owned()],
        Err(error) => {
            problems.push(Problem::error(format!(
                "{}: cannot read the skills folder: {error}",
                root.display()
            )));
            return Vec::new();
        }
    };
    if files.is_empty() {
        let cure = "each skill is a folder that holds a file of that name";
        problems.push(Problem::warning(format!(
            "{}: no SKILL.md was found at any depth; {cure}",
            root.display()
        )));
    }
    let mut skills = Vec::new();
    for file in files {
        match read(&file, limits) {
            Ok(parsed) => {
                problems.extend(
                    parsed
                        .warnings
                        .iter()
                        .map(|text| Problem::warning(format!("{}: {text}", file.display()))),
                );
                skills.push((parsed.skill, file));
            }
            Err(cause) => problems.push(Problem::bad_entry(format!("{}: {cause}", file.display()))),
        }
    }
    skills
}

fn find(root: &Path, problems: &mut Vec<Problem>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    let mut queue = VecDeque::from([root.to_owned()]);
    while let Some(folder) = queue.pop_front() {
        if seen.len() >= MAX_FOLDERS {
            let message = format!(
                "{}: the search stopped after {MAX_FOLDERS} folders; name a smaller one",
                root.display()
            );
            problems.push(Problem::bad_entry(message));
            break;
        }
        let mut skip = |path: &Path, cause: &dyn std::fmt::Display| {
            problems.push(Problem::warning(format!(
                "{}: skipped: {cause}",
                path.display()
            )));
        };
        let listed = folder
            .canonicalize()
            .and_then(|real| match seen.insert(real) {
                true => sorted_entries(&folder),
                false => Ok(Vec::new()),
            });
        let mut found: Option<PathBuf> = None;
        for path in listed
            .inspect_err(|error| skip(&folder, error))
            .unwrap_or_default()
        {
            let name = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .to_lowercase();
            match std::fs::metadata(&path) {
                Ok(kind) if kind.is_dir() && !matches!(name.as_str(), ".git" | "__macosx") => {
                    queue.push_back(path)
                }
                Ok(_) if name == "skill.md" && found.is_some() => {
                    skip(&path, &"its folder has a SKILL.md already")
                }
                Ok(_) if name == "skill.md" => found = Some(path),
                // Windows hides the extension that Notepad adds.
                Ok(_) if matches!(name.as_str(), "skill.md.txt" | "skill.md.md") => {
                    skip(&path, &"rename it to SKILL.md")
                }
                Ok(_) => {}
                Err(error) => skip(
                    &path,
                    &format_args!("the link leads nowhere, or round in a loop: {error}"),
                ),
            }
        }
        files.extend(found);
    }
    files
}

pub(super) fn sorted_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = std::fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn read(file: &Path, limits: &Limits) -> Result<front_matter::Parsed, String> {
    let bytes = read_file(file, limits.skill_bytes)?;
    let folder = std::path::absolute(file)
        .ok()
        .and_then(|file| Some(file.parent()?.to_owned()))
        .unwrap_or_default();
    let real = folder
        .canonicalize()
        .map_err(|error| format!("cannot read its folder: {error}"))?;
    let name = folder
        .file_name()
        .or(real.file_name())
        .map(|name| name.to_string_lossy());
    let mut parsed = front_matter::parse(bytes, name.as_deref())?;
    parsed.skill.folder = Some(real);
    Ok(parsed)
}

pub(super) fn read_file(file: &Path, limit: usize) -> Result<Vec<u8>, String> {
    // Opening a named pipe would wait for ever.
    if std::fs::metadata(file).is_ok_and(|kind| !kind.is_file()) {
        return Err("it is not a regular file".into());
    }
    read_bounded(file, limit as u64).map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => exceeded("the file", limit, "bytes", "skillBytes"),
        _ => format!("cannot read it: {error}"),
    })
}
