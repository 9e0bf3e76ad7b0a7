//! A set of skills, and how it is put to a model within a budget.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::Arc;

use super::Skill;
use crate::support::messages::clip;

/// Skills by name. Clones are cheap.
#[derive(Debug, Clone, Default)]
pub(crate) struct Skills(Arc<BTreeMap<String, Skill>>);

impl Skills {
    /// Adds a skill, replacing one of the same name.
    pub(crate) fn insert(&mut self, skill: Skill) {
        Arc::make_mut(&mut self.0).insert(skill.name.clone(), skill);
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Skill> {
        self.0.get(name)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Skill> {
        self.0.values()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The text for a system prompt, in at most `budget` characters. Descriptions shrink first and
    /// then go; when even the names do not fit, the model is told how to search for the rest.
    pub(crate) fn catalogue(&self, budget: usize) -> String {
        const HEADING: &str = "# Skills\n\nWhen a task fits one of these, first load its instructions with the `skill` tool.\n";
        if self.is_empty() {
            return String::new();
        }
        let pointer = format!(
            "\nThere are {} skills in all. To search them, call `skill` with a `query`.\n",
            self.0.len()
        );
        let room = budget.saturating_sub(HEADING.len() + pointer.len());
        let whole = |width| {
            Some(lines_within(self.iter(), width, room)).filter(|(_, count)| *count == self.0.len())
        };
        if let Some((lines, _)) = whole(usize::MAX) {
            return format!("{HEADING}\n{lines}");
        }
        let (lines, _) = [250, 80]
            .into_iter()
            .find_map(whole)
            .unwrap_or_else(|| lines_within(self.iter(), 0, room));
        format!("{HEADING}\n{lines}{pointer}")
    }
}

impl FromIterator<Skill> for Skills {
    fn from_iter<I: IntoIterator<Item = Skill>>(skills: I) -> Self {
        Self(Arc::new(
            skills
                .into_iter()
                .map(|skill| (skill.name.clone(), skill))
                .collect(),
        ))
    }
}

/// A line for each skill while they fit in `room`, and how many did. Descriptions are cut at
/// `width`.
pub(super) fn lines_within<'a>(
    skills: impl Iterator<Item = &'a Skill>,
    width: usize,
    room: usize,
) -> (String, usize) {
    let (mut text, mut count, mut used) = (String::new(), 0, 0);
    for skill in skills {
        let mut line = format!("- {}", skill.name);
        if width > 0 {
            let _ = write!(line, ": {}", clip(&skill.description, width));
        }
        used += line.chars().count() + 1;
        if used >= room {
            break;
        }
        let _ = writeln!(text, "{}", line.replace('\n', " "));
        count += 1;
    }
    (text, count)
}
