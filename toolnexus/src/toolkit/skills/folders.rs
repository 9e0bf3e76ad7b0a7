//! Finds and loads the skills under a folder, at any depth and through symlinks.

use std::collections::{HashSet, VecDeque};
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use super::{Skill, front_matter};
use crate::support::error::Problem;
use crate::support::files::read_bounded;
use crate::support::limits::{Limits, exceeded};

/// The most folders that are searched, in case the search was pointed at a whole disk.
const MAX_FOLDERS: usize = 200_000;
/// The names, in lower case, of folders that are never searched.
const IGNORED_FOLDERS: [&str; 2] = [".git", "__macosx"];

/// Loads the skills under `root`, and returns each with the path of its SKILL.md.
///
/// Shallower skills come first, and those at one depth are sorted by path. `root` may also be a
/// single SKILL.md.
pub(crate) fn load(
    root: &Path,
    limits: &Limits,
    problems: &mut Vec<Problem>,
) -> Vec<(Skill, PathBuf)> {
    let files = match std::fs::metadata(root) {
        Ok(metadata) if metadata.is_dir() => find_skill_files(root, problems),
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
        problems.push(Problem::warning(format!(
            "{}: no SKILL.md was found at any depth; \
             each skill is a folder that holds a file of that name",
            root.display()
        )));
    }

    let mut skills = Vec::new();
    for file in files {
        match read_skill(&file, limits) {
            Ok(parsed) => {
                for warning in &parsed.warnings {
                    problems.push(Problem::warning(format!("{}: {warning}", file.display())));
                }
                skills.push((parsed.skill, file));
            }
            Err(cause) => problems.push(Problem::bad_entry(format!("{}: {cause}", file.display()))),
        }
    }
    skills
}

/// Searches breadth first for SKILL.md files.
fn find_skill_files(root: &Path, problems: &mut Vec<Problem>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut visited = HashSet::new();
    let mut queue = VecDeque::from([root.to_owned()]);

    while let Some(folder) = queue.pop_front() {
        if visited.len() >= MAX_FOLDERS {
            problems.push(Problem::bad_entry(format!(
                "{}: the search stopped after {MAX_FOLDERS} folders; name a smaller one",
                root.display()
            )));
            break;
        }

        match unvisited_entries(&folder, &mut visited) {
            Ok(entries) => files.extend(scan_entries(entries, &mut queue, problems)),
            Err(error) => problems.push(skipped(&folder, error)),
        }
    }
    files
}

/// Returns the entries of `folder`, or none if it has been visited, as through another symlink.
fn unvisited_entries(folder: &Path, visited: &mut HashSet<PathBuf>) -> io::Result<Vec<PathBuf>> {
    let is_first_visit = visited.insert(folder.canonicalize()?);
    if is_first_visit {
        sorted_entries(folder)
    } else {
        Ok(Vec::new())
    }
}

/// Returns the SKILL.md among the entries of one folder, and adds its subfolders to `queue`.
fn scan_entries(
    entries: Vec<PathBuf>,
    queue: &mut VecDeque<PathBuf>,
    problems: &mut Vec<Problem>,
) -> Option<PathBuf> {
    let mut skill_file = None;
    for path in entries {
        let metadata = match std::fs::metadata(&path) {
            Ok(metadata) => metadata,
            Err(error) => {
                let cause = format!("the link leads nowhere, or round in a loop: {error}");
                problems.push(skipped(&path, cause));
                continue;
            }
        };

        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        if metadata.is_dir() {
            if !IGNORED_FOLDERS.contains(&name.as_str()) {
                queue.push_back(path);
            }
            continue;
        }

        match name.as_str() {
            "skill.md" if skill_file.is_some() => {
                problems.push(skipped(&path, "its folder has a SKILL.md already"));
            }
            "skill.md" => skill_file = Some(path),
            // Windows hides the extension that Notepad adds.
            "skill.md.txt" | "skill.md.md" => {
                problems.push(skipped(&path, "rename it to SKILL.md"))
            }
            _ => {}
        }
    }
    skill_file
}

fn skipped(path: &Path, cause: impl Display) -> Problem {
    Problem::warning(format!("{}: skipped: {cause}", path.display()))
}

pub(super) fn sorted_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = std::fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Reads one SKILL.md. If its front matter gives no name, the skill is named after its folder.
fn read_skill(file: &Path, limits: &Limits) -> Result<front_matter::Parsed, String> {
    let bytes = read_file(file, limits.skill_bytes)?;

    let absolute = std::path::absolute(file).unwrap_or_default();
    let folder = absolute.parent().unwrap_or(Path::new(""));
    let real_folder = folder
        .canonicalize()
        .map_err(|error| format!("cannot read its folder: {error}"))?;
    let folder_name = folder
        .file_name()
        .or(real_folder.file_name())
        .map(|name| name.to_string_lossy());

    let mut parsed = front_matter::parse(bytes, folder_name.as_deref())?;
    parsed.skill.folder = Some(real_folder);
    Ok(parsed)
}

/// Reads a regular file of at most `max_bytes`.
pub(super) fn read_file(file: &Path, max_bytes: usize) -> Result<Vec<u8>, String> {
    // Opening a named pipe would block forever.
    if std::fs::metadata(file).is_ok_and(|metadata| !metadata.is_file()) {
        return Err("it is not a regular file".into());
    }
    read_bounded(file, max_bytes as u64).map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => exceeded("the file", max_bytes, "bytes", "skillBytes"),
        _ => format!("cannot read it: {error}"),
    })
}
