//! Reports how a toolkit differs from its lock file.

use std::collections::BTreeMap;

use serde_json::Value;

use super::difference::{definition_of, describe};
use super::file::{Definition, LockedSource};
use super::{Lock, key_of};
use crate::support::error::Problem;
use crate::support::messages::quoted;
use crate::support::schema::compatible::{breaks_arguments, breaks_results};
use crate::toolkit::per_caller::CallerLists;
use crate::toolkit::{Contents, Slot, SourceState, Toolkit};

impl Toolkit {
    /// Compares the toolkit with its [lock file](crate::ToolkitBuilder::lock), as the command
    /// `check` does. The list is empty if nothing differs, or if no lock file is set.
    ///
    /// These are errors: a source's tool that is new, changed or gone, and a change to one of the
    /// program's own tools that would break a caller. Any other change to those is a warning. A
    /// source that is not connected is not judged.
    pub fn check_lock(&self) -> Vec<Problem> {
        let lock = self.shared.contents.lock().lock.clone();
        lock.map_or_else(Vec::new, |lock| self.compare_with(&lock))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn has_lock(&self) -> bool {
        self.shared.contents.lock().lock.is_some()
    }

    /// Returns the patterns for the sources that the lock file leaves alone.
    #[cfg(feature = "testing")]
    pub(crate) fn unlocked_sources(&self) -> Vec<String> {
        let lock = self.shared.contents.lock().lock.clone();
        lock.map_or_else(Vec::new, |lock| lock.except.clone())
    }

    pub(crate) fn compare_with(&self, lock: &Lock) -> Vec<Problem> {
        if !lock.exists {
            return vec![Problem::bad_entry(format!(
                "the lock file {} does not exist; run `lock` to write it",
                lock.path.display()
            ))];
        }

        let contents = self.shared.contents.lock();
        let mut problems = compare_own(&lock.file.tools, &contents.own_definitions());
        for (slot, listed) in self.listed_sources(&contents, lock) {
            let Some(listed) = listed else { continue };
            let locked = lock.source(slot).cloned().unwrap_or_default();
            let label = slot.status.label();
            let differences = compare_source(&locked, &listed).into_iter();
            problems.extend(differences.map(|it| Problem::bad_entry(format!("{label} {it}"))));
        }
        problems
    }

    /// Returns each source that `lock` covers, with what it lists now if that is known.
    pub(super) fn listed_sources<'a>(
        &self,
        contents: &'a Contents,
        lock: &Lock,
    ) -> Vec<(&'a Slot, Option<LockedSource>)> {
        let lists = CallerLists::of(self.caller.as_ref(), contents);
        let mut sources = Vec::new();
        for (slot, shown) in contents.sources.iter().zip(lists.sources(contents)) {
            if !lock.covers(slot) {
                continue;
            }
            if !matches!(
                slot.status.state,
                SourceState::Connected | SourceState::Idle
            ) {
                sources.push((slot, None));
                continue;
            }

            // A server may show each caller other tools, so one that is not listed is not gone.
            let mut listed = match lock.source(slot) {
                Some(locked) if slot.may_list_more() => LockedSource::clone(locked),
                _ => LockedSource::default(),
            };
            // Of two tools with one key, the first is inserted last.
            for tool in shown.tools.iter().chain(&slot.tools).rev() {
                if let Some(key) = key_of(tool.spec()) {
                    let definition = definition_of(tool.spec());
                    listed.tools.insert(key.to_owned(), definition);
                    listed.instructions = shown.instructions.cloned();
                }
            }
            sources.push((slot, Some(listed)));
        }
        sources
    }
}

impl Contents {
    /// Returns the definitions of the program's own tools, as far as a caller can use them.
    pub(super) fn own_definitions(&self) -> BTreeMap<String, Definition> {
        let tools = self.own_tools.iter();
        tools
            .filter(|(_, tool)| !tool.spec().is_internal())
            .map(|(name, tool)| (name.clone(), definition_of(tool.spec())))
            .collect()
    }
}

/// Describes each difference as the rest of a sentence that starts with the source.
pub(super) fn compare_source(locked: &LockedSource, listed: &LockedSource) -> Vec<String> {
    let instructions = |source: &LockedSource| {
        let text = source.instructions.iter();
        text.map(|text| ("instructions".to_owned(), Value::from(&**text)))
            .collect()
    };
    let changed_instructions = describe(&instructions(locked), &instructions(listed));

    let mut differences = compare_tools(&locked.tools, &listed.tools);
    if let Some(lines) = changed_instructions {
        differences.push(format!("has changed its instructions:{lines}"));
    }
    differences
}

pub(super) fn compare_tools(
    locked: &BTreeMap<String, Definition>,
    listed: &BTreeMap<String, Definition>,
) -> Vec<String> {
    let mut differences = Vec::new();
    for (key, definition) in listed {
        let (verb, lines) = match locked.get(key) {
            Some(old) => ("changed", describe(old, definition)),
            None => ("added", describe(&Definition::new(), definition)),
        };
        if let Some(lines) = lines {
            let name = quoted(key);
            differences.push(format!(
                "has {verb} the tool {name} since it was locked:{lines}"
            ));
        }
    }
    for key in locked.keys().filter(|key| !listed.contains_key(*key)) {
        let name = quoted(key);
        differences.push(format!("has removed the tool {name} since it was locked"));
    }
    differences
}

/// Checks the program's own tools against their contract.
fn compare_own(
    locked: &BTreeMap<String, Definition>,
    current: &BTreeMap<String, Definition>,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut unrecorded = Vec::new();
    for (name, old) in locked {
        let causes = match current.get(name) {
            Some(new) => breaking_changes(old, new),
            None => vec!["it is removed".to_owned()],
        };
        if !causes.is_empty() {
            problems.push(Problem::bad_entry(format!(
                "the tool {} would break its callers: {}; if that is meant, run `lock`",
                quoted(name),
                causes.join("; ")
            )));
        } else if describe(old, &current[name]).is_some() {
            unrecorded.push(quoted(name));
        }
    }

    let added = current.keys().filter(|name| !locked.contains_key(*name));
    unrecorded.extend(added.map(|name| quoted(name)));
    if !unrecorded.is_empty() {
        problems.push(Problem::warning(format!(
            "the lock file lacks changes that break no caller, to {}; run `lock` to record them",
            unrecorded.join(", ")
        )));
    }
    problems
}

fn breaking_changes(old: &Definition, new: &Definition) -> Vec<String> {
    let schemas = |key| (old.get(key), new.get(key));
    let mut causes = match schemas("inputSchema") {
        (Some(old), Some(new)) => breaks_arguments(old, new),
        _ => Vec::new(),
    };
    match schemas("outputSchema") {
        (Some(old), Some(new)) => causes.extend(breaks_results(old, new)),
        (Some(_), None) => causes.push("its result is no longer structured".into()),
        (None, _) => {}
    }
    causes
}
