//! Reads the members of one server's or peer's entry, however a host spells them.
//!
//! Hosts give the same setting different names and forms, so a reader asks for it by all of its
//! names. Asking removes the member from the entry. Whatever is left at the end is unknown, and
//! gets a warning that suggests one of the names that were asked for.

use std::collections::HashSet;
use std::fmt::Display;

use super::paste::is_invisible;
use super::report::Report;
use super::restricting::{seems_to_exclude_tools, seems_to_restrict};
use super::tree::{Member, Node, normalize};
use crate::support::messages::{did_you_mean, quoted};
use crate::support::vars::{has_shell_variable, redact_name};

/// An entry that is being read.
pub(super) struct Entry<'tree, 'report, 'file> {
    /// Starts each message about the entry, such as ``the server `files` ``.
    label: String,
    pub(super) offset: usize,
    /// The members that have not been taken yet, each with its normalized key.
    unread: Vec<(String, &'tree Member)>,
    /// Every name that was asked for, so that one can be suggested in place of a typo.
    known_names: Vec<&'static str>,
    report: &'report mut Report<'file>,
    is_broken: bool,
}

impl<'tree, 'report, 'file> Entry<'tree, 'report, 'file> {
    /// Starts to read `member`. Messages call it a `kind`, which is `server` or `agent`.
    pub(super) fn new(
        kind: &str,
        name: &str,
        member: &'tree Member,
        report: &'report mut Report<'file>,
    ) -> Self {
        let mut entry = Self {
            label: format!("the {kind} {}", quoted(name)),
            offset: member.offset,
            unread: Vec::new(),
            known_names: Vec::new(),
            report,
            is_broken: false,
        };
        entry.add_members_of(member);
        entry
    }

    fn add_members_of(&mut self, parent: &'tree Member) {
        for member in parent.members() {
            if !member.is_comment() && !member.is_null() {
                self.unread.push((normalize(&member.key), member));
            }
        }
    }

    /// If the member `name` is an object, replaces it with its own members.
    pub(super) fn flatten(&mut self, name: &str) {
        let position = self
            .unread
            .iter()
            .position(|(_, member)| member.is(name) && member.is_map());
        if let Some(position) = position {
            let (_, object) = self.unread.remove(position);
            self.add_members_of(object);
        }
    }

    /// Whether a member with one of `names` has not been taken yet.
    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        self.unread
            .iter()
            .any(|(_, member)| names.iter().any(|name| member.is(name)))
    }

    /// Reports an error, and marks the entry as unusable.
    pub(super) fn fail(&mut self, offset: usize, cause: impl Display) {
        self.is_broken = true;
        self.report
            .bad_entry(offset, format_args!("{}: {cause}", self.label));
    }

    /// Fails the entry because `member` does not have the `expected` form, such as `a string`.
    pub(super) fn fail_type(&mut self, member: &Member, expected: &str) {
        self.fail(
            member.offset,
            format_args!("{} must be {expected}", quoted(&member.key)),
        );
    }

    pub(super) fn warn(&mut self, offset: usize, cause: impl Display) {
        self.report
            .warning(offset, format_args!("{}: {cause}", self.label));
    }

    /// The file and line of the entry.
    pub(super) fn location(&self) -> String {
        self.report.location(self.offset)
    }

    /// Fails the entry for each member whose key is almost `name`.
    pub(super) fn fail_near_misses(&mut self, name: &str) {
        let near_misses: Vec<_> = self
            .unread
            .extract_if(.., |(key, _)| is_near_miss(key, name))
            .collect();
        for (_, member) in near_misses {
            let key = quoted(&member.key);
            self.fail(
                member.offset,
                format_args!("the key {key} is not known; did you mean `{name}`?"),
            );
        }
    }

    /// Takes every member that has one of `names`.
    pub(super) fn take_all(&mut self, names: &[&'static str]) -> Vec<&'tree Member> {
        self.known_names.extend(names);
        let names: Vec<_> = names.iter().map(|name| normalize(name)).collect();
        self.unread
            .extract_if(.., |(key, _)| names.contains(key))
            .map(|(_, member)| member)
            .collect()
    }

    /// Takes every member that has one of `names`, and returns the last, as a JSON parser would.
    /// An earlier member with a different value gets a warning.
    pub(super) fn take(&mut self, names: &[&'static str]) -> Option<&'tree Member> {
        let mut members = self.take_all(names);
        let last = members.pop()?;

        let overridden = members
            .iter()
            .find(|earlier| earlier.to_value() != last.to_value());
        if let Some(overridden) = overridden {
            self.warn(
                last.offset,
                format_args!(
                    "{} replaces the {} before it; remove one",
                    quoted(&last.key),
                    quoted(&overridden.key)
                ),
            );
        }
        Some(last)
    }

    /// Takes a string, and trims it. A blank string counts as absent.
    pub(super) fn text(&mut self, names: &[&'static str]) -> Option<String> {
        self.text_with_offset(names).map(|(text, _)| text)
    }

    /// Takes a string as [`text`](Self::text) does, and also returns the offset of its member.
    pub(super) fn text_with_offset(&mut self, names: &[&'static str]) -> Option<(String, usize)> {
        let member = self.take(names)?;
        let Some(text) = member.text().map(str::trim) else {
            self.fail_type(member, "a string");
            return None;
        };

        self.check_value(member.offset, text);
        if text.is_empty() {
            return None;
        }
        Some((text.to_owned(), member.offset))
    }

    /// Reports the common kinds of damage to a string that still leave the file valid JSON.
    pub(super) fn check_value(&mut self, offset: usize, text: &str) {
        if is_unescaped_windows_path(text) {
            self.fail(
                offset,
                "a path has `\\n`, `\\t` or the like, which JSON reads as a control character; \
                 double each backslash, or use `/`",
            );
        }
        if is_option_with_long_dash(text) {
            self.warn(
                offset,
                "a value starts with a long dash, which a word processor makes of `-` or `--`; \
                 type it again",
            );
        }
        if text.contains(is_invisible) {
            self.warn(
                offset,
                "a value has an invisible character in it; type it again",
            );
        }
        if is_flattened_by_powershell(text) {
            self.fail(
                offset,
                "PowerShell has flattened a value; \
                 write the file again with `ConvertTo-Json -Depth 10`",
            );
        }
        if has_shell_variable(text) {
            self.warn(
                offset,
                "a value has `$NAME`, `$env:NAME` or `%NAME%`, which is passed as typed; \
                 for a variable write `${NAME}`",
            );
        }
    }

    /// Takes a boolean.
    pub(super) fn flag(&mut self, names: &[&'static str]) -> Option<bool> {
        let member = self.take(names)?;
        let flag = member.flag();
        if flag.is_none() {
            self.fail_type(member, "`true` or `false`");
        }
        flag
    }

    /// Takes `enabled` and `disabled`, and returns `true` unless one of them turns the entry off.
    pub(super) fn enabled(&mut self) -> bool {
        let enabled = self.flag(&["enabled", "isActive"]);
        let disabled = self.flag(&["disabled"]);
        if enabled.is_some() && enabled == disabled {
            self.warn(
                self.offset,
                "`enabled` and `disabled` disagree, so it is off; remove one",
            );
        }
        enabled != Some(false) && disabled != Some(true)
    }

    /// Reads `member` as a list of strings. A single string counts as a list of one.
    pub(super) fn list(&mut self, member: &Member) -> Vec<String> {
        let items = match &member.node {
            Node::List(items) => items,
            _ => std::slice::from_ref(member),
        };
        let texts: Option<Vec<_>> = items.iter().map(Member::text).collect();
        let Some(texts) = texts else {
            self.fail_type(member, "a list of strings");
            return Vec::new();
        };

        for (item, text) in items.iter().zip(&texts) {
            self.check_value(item.offset, text);
        }
        texts.into_iter().map(str::to_owned).collect()
    }

    /// Takes names with values, such as environment variables or headers.
    ///
    /// They can be an object, or a list. An item of a list is an object with `name` and `value`, or
    /// a string in which `separator` follows the name.
    pub(super) fn pairs(
        &mut self,
        names: &[&'static str],
        separator: char,
    ) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        for member in self.take_all(names) {
            match member.node {
                Node::List(_) => pairs.extend(self.pairs_from_list(member, separator)),
                Node::Map(_) => pairs.extend(self.pairs_from_object(member)),
                _ => self.fail_type(member, "an object of names and values"),
            }
        }
        pairs
    }

    fn pairs_from_list(&mut self, list: &Member, separator: char) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        for item in list.items() {
            match split_pair(item, separator) {
                Some((name, value)) => {
                    pairs.push((name.trim().to_owned(), value.trim_start().to_owned()));
                }
                None => self.fail(
                    item.offset,
                    format_args!(
                        "each item of {} must be `NAME{separator}value`",
                        quoted(&list.key)
                    ),
                ),
            }
        }
        pairs
    }

    fn pairs_from_object(&mut self, object: &Member) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        let mut seen = HashSet::new();
        for pair in object.members() {
            if pair.is_null() || pair.is_slash_comment() {
                continue;
            }
            if !seen.insert(&pair.key) {
                self.warn(
                    pair.offset,
                    format_args!(
                        "{} is given twice, and the last counts; remove one",
                        quoted(&pair.key)
                    ),
                );
            }

            match pair.text() {
                Some(value) => {
                    self.check_value(pair.offset, value);
                    pairs.push((pair.key.trim().to_owned(), value.to_owned()));
                }
                None => self.fail_type(pair, "a string"),
            }
        }
        pairs
    }

    /// Warns of each member that was not taken, unless it is among `ignored`. One that seems to
    /// restrict something fails the entry instead. Returns whether the entry is usable.
    pub(super) fn finish(mut self, ignored: &[&'static str]) -> bool {
        self.take_all(ignored);
        for (_, member) in std::mem::take(&mut self.unread) {
            let hint = if seems_to_exclude_tools(&member.key) {
                "; did you mean `excludeTools`?".to_owned()
            } else {
                did_you_mean(&member.key, self.known_names.iter().copied())
            };
            let key = quoted(&redact_name(&member.key));
            if seems_to_restrict(member) {
                let cause = format!(
                    "the key {key} seems to restrict it, but is not known and so cannot be \
                     enforced; correct it, or remove it{hint}"
                );
                self.fail(member.offset, cause);
            } else {
                let cause = format!("the key {key} is not known, and is ignored{hint}");
                self.warn(member.offset, cause);
            }
        }
        !self.is_broken
    }
}

/// The name and the value in one item of a list of pairs.
fn split_pair(item: &Member, separator: char) -> Option<(&str, &str)> {
    if let Some(text) = item.text() {
        return text.split_once(separator);
    }
    let name = item.get("name")?.text()?;
    let value = item.get("value")?.text()?;
    Some((name, value))
}

/// Whether `text` looks like a path such as `C:\new`, in which JSON has read `\n` as an escape.
fn is_unescaped_windows_path(text: &str) -> bool {
    let has_drive_letter = text.get(1..2) == Some(":");
    let is_path = has_drive_letter || text.starts_with('.') || text.contains('\\');
    is_path && !text.contains(' ') && text.contains(['\t', '\n', '\r', '\u{8}', '\u{c}'])
}

/// Whether `text` looks like an option whose leading hyphen has become an en dash or an em dash.
fn is_option_with_long_dash(text: &str) -> bool {
    text.strip_prefix(['—', '–'])
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '-'))
}

/// Whether `text` is what `ConvertTo-Json` writes for a list or an object below its depth limit.
fn is_flattened_by_powershell(text: &str) -> bool {
    text == "System.Object[]" || (text.starts_with("@{") && text.ends_with('}'))
}

/// Whether `key` is a misspelling of `name`.
pub(super) fn is_near_miss(key: &str, name: &str) -> bool {
    const MAX_EDITS: usize = 2;

    strsim::damerau_levenshtein(&normalize(key), &normalize(name)) <= MAX_EDITS
}
