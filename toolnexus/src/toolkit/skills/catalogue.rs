//! A set of skills, and the text that lists them for a model within a budget of characters.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::Arc;

use super::Skill;
use crate::support::limits::exceeded;
use crate::support::messages::clip;

const HEADING: &str = "# Skills\n\n\
    When a task fits one of these, first load its instructions with the `skill` tool.\n";
/// The lengths to which descriptions are cut, tried in this order, if they do not fit in full.
const SHORTENED_DESCRIPTION_CHARS: [usize; 2] = [250, 80];

/// A set of skills, sorted by name. Cloning it is cheap.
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

    /// Returns the text that lists the skills in a system prompt, in at most `budget` characters.
    ///
    /// If the list does not fit, the descriptions are shortened, then left out, and finally names
    /// are left out too. The model is then told how to search for the rest.
    pub(crate) fn catalogue(&self, budget: usize) -> String {
        if self.is_empty() {
            return String::new();
        }

        let (list, descriptions) = self.fit(budget);
        match descriptions {
            Descriptions::Full => format!("{HEADING}\n{}", list.text),
            _ => format!("{HEADING}\n{}{}", list.text, self.search_hint()),
        }
    }

    /// Returns a warning that says what the catalogue loses to fit in `budget`, if it loses
    /// anything.
    pub(crate) fn catalogue_warning(&self, budget: usize) -> Option<String> {
        let total = self.0.len();
        let loss = match self.fit(budget) {
            (_, Descriptions::Full) => return None,
            (_, Descriptions::CutAt(chars)) => {
                format!("each description is cut to {chars} characters")
            }
            (list, Descriptions::Omitted) => {
                format!(
                    "it has no descriptions, and names {} of the skills",
                    list.count
                )
            }
        };
        let whole = list_within(self.iter(), Descriptions::Full, usize::MAX).text;
        let needed = HEADING.len() + self.search_hint().len() + whole.chars().count() + 1;

        let what = format!("the catalogue of {total} skills");
        let cause = exceeded(&what, budget, "characters", "catalogueChars");
        Some(format!(
            "{cause}, so {loss}; the whole of it needs {needed}"
        ))
    }

    /// Returns the fullest list that fits in a catalogue of `budget` characters.
    fn fit(&self, budget: usize) -> (SkillList, Descriptions) {
        let budget = budget.saturating_sub(HEADING.len() + self.search_hint().len());
        let shortened = SHORTENED_DESCRIPTION_CHARS.map(Descriptions::CutAt);
        for descriptions in [Descriptions::Full].into_iter().chain(shortened) {
            let list = list_within(self.iter(), descriptions, budget);
            if list.count == self.0.len() {
                return (list, descriptions);
            }
        }
        let names = list_within(self.iter(), Descriptions::Omitted, budget);
        (names, Descriptions::Omitted)
    }

    fn search_hint(&self) -> String {
        let total = self.0.len();
        format!("\nThere are {total} skills in all. To search them, call `skill` with a `query`.\n")
    }
}

impl FromIterator<Skill> for Skills {
    fn from_iter<I: IntoIterator<Item = Skill>>(skills: I) -> Self {
        let by_name = skills.into_iter().map(|skill| (skill.name.clone(), skill));
        Self(Arc::new(by_name.collect()))
    }
}

/// How much of each skill's description a list shows.
#[derive(Clone, Copy)]
pub(super) enum Descriptions {
    Full,
    /// Descriptions are cut at this many characters.
    CutAt(usize),
    Omitted,
}

/// A Markdown list of skills.
pub(super) struct SkillList {
    pub(super) text: String,
    /// How many skills the text lists.
    pub(super) count: usize,
}

/// Lists skills, one on each line, and stops before the text reaches `budget` characters.
pub(super) fn list_within<'a>(
    skills: impl Iterator<Item = &'a Skill>,
    descriptions: Descriptions,
    budget: usize,
) -> SkillList {
    let mut text = String::new();
    let mut count = 0;
    let mut used_chars = 0;

    for skill in skills {
        let name = &skill.name;
        let line = match descriptions {
            Descriptions::Full => format!("- {name}: {}", skill.description),
            Descriptions::CutAt(max_chars) => {
                format!("- {name}: {}", clip(&skill.description, max_chars))
            }
            Descriptions::Omitted => format!("- {name}"),
        };

        used_chars += line.chars().count() + "\n".len();
        if used_chars >= budget {
            break;
        }
        let _ = writeln!(text, "{}", line.replace('\n', " "));
        count += 1;
    }
    SkillList { text, count }
}
