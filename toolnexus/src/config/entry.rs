//! Takes the members of one server's or peer's entry by any of their names, in any of their forms.

use std::collections::HashSet;
use std::fmt::Display;
use std::time::Duration;

use super::report::Report;
use super::tree::{Member, Node, plain};
use crate::support::limits::millis;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::vars::name_only;

pub(super) struct Entry<'a, 'r, 't> {
    /// Such as ``the server `files` ``.
    label: String,
    pub(super) at: usize,
    /// The members not yet taken, by plain key.
    unread: Vec<(String, &'a Member)>,
    /// Every name that was asked for, to suggest one in place of a typo.
    known: Vec<&'static str>,
    report: &'r mut Report<'t>,
    is_broken: bool,
}

impl<'a, 'r, 't> Entry<'a, 'r, 't> {
    pub(super) fn new(
        kind: &str,
        name: &str,
        member: &'a Member,
        report: &'r mut Report<'t>,
    ) -> Self {
        let label = format!("the {kind} {}", quoted(name));
        let mut entry = Self {
            label,
            at: member.at,
            unread: Vec::new(),
            known: Vec::new(),
            report,
            is_broken: false,
        };
        entry.include(member);
        entry
    }

    /// Reads the members of `inner` as if they stood in the entry itself.
    pub(super) fn include(&mut self, inner: &'a Member) {
        let given = inner
            .members()
            .iter()
            .filter(|member| !member.is_comment() && !matches!(member.node, Node::Null));
        self.unread
            .extend(given.map(|member| (plain(&member.key), member)));
    }

    /// The same for the member `name`, if it is an object.
    pub(super) fn flatten(&mut self, name: &str) {
        let found = self
            .unread
            .iter()
            .position(|(_, member)| member.is(name) && matches!(member.node, Node::Map(_)));
        if let Some((_, inner)) = found.map(|at| self.unread.remove(at)) {
            self.include(inner);
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.unread.iter().any(|(_, member)| member.is(name))
    }

    pub(super) fn fail(&mut self, at: usize, cause: impl Display) {
        self.is_broken = true;
        self.report
            .bad_entry(at, format_args!("{}: {cause}", self.label));
    }

    pub(super) fn warn(&mut self, at: usize, cause: impl Display) {
        self.report
            .warning(at, format_args!("{}: {cause}", self.label));
    }

    pub(super) fn origin(&self) -> String {
        self.report.place(self.at)
    }

    /// Every member with one of `names`.
    pub(super) fn all(&mut self, names: &[&'static str]) -> Vec<&'a Member> {
        self.known.extend(names);
        let names: Vec<_> = names.iter().map(|name| plain(name)).collect();
        self.unread
            .extract_if(.., |(key, _)| names.contains(key))
            .map(|(_, member)| member)
            .collect()
    }

    /// The last member with one of `names`, as a JSON parser would have it.
    pub(super) fn take(&mut self, names: &[&'static str]) -> Option<&'a Member> {
        let mut given = self.all(names);
        let last = given.pop()?;
        if let Some(earlier) = given
            .into_iter()
            .find(|earlier| earlier.to_value() != last.to_value())
        {
            self.warn(
                last.at,
                format_args!(
                    "{} replaces the {} before it; remove one",
                    quoted(&last.key),
                    quoted(&earlier.key)
                ),
            );
        }
        Some(last)
    }

    fn expect<T>(&mut self, member: &Member, value: Option<T>, form: &str) -> Option<T> {
        if value.is_none() {
            self.fail(
                member.at,
                format_args!("{} must be {form}", quoted(&member.key)),
            );
        }
        value
    }

    /// A string that is not blank, with its place.
    pub(super) fn text(&mut self, names: &[&'static str]) -> Option<(usize, String)> {
        let member = self.take(names)?;
        let text = self.expect(member, member.text(), "a string")?;
        Some((member.at, self.checked(member.at, text.trim()))).filter(|(_, text)| !text.is_empty())
    }

    /// `text`, after a look for the damage that is valid JSON.
    pub(super) fn checked(&mut self, at: usize, text: &str) -> String {
        let is_windows_path =
            text.get(1..2) == Some(":") || text.starts_with('.') || text.contains('\\');
        if is_windows_path
            && !text.contains(' ')
            && text.contains(['\t', '\n', '\r', '\u{8}', '\u{c}'])
        {
            self.fail(at, "a path has `\\n`, `\\t` or the like, which JSON reads as a control character; double each backslash, or use `/`");
        }
        if text.starts_with(['—', '–'])
            && text
                .chars()
                .nth(1)
                .is_some_and(|c| c.is_ascii_alphabetic() || c == '-')
        {
            self.warn(
                at,
                "a value starts with a long dash, which a word processor makes of `-` or `--`; type it again",
            );
        }
        if text.contains(super::paste::is_invisible) {
            self.warn(
                at,
                "a value has an invisible character in it; type it again",
            );
        }
        if text == "System.Object[]" || text.starts_with("@{") && text.ends_with('}') {
            self.fail(at, "PowerShell has flattened a value; write the file again with `ConvertTo-Json -Depth 10`");
        }
        if crate::support::vars::has_shell_variable(text) {
            self.warn(at, "a value has `$NAME`, `$env:NAME` or `%NAME%`, which is passed as typed; for a variable write `${NAME}`");
        }
        text.to_owned()
    }

    pub(super) fn flag(&mut self, names: &[&'static str]) -> Option<bool> {
        let member = self.take(names)?;
        self.expect(member, member.flag(), "`true` or `false`")
    }

    pub(super) fn enabled(&mut self) -> bool {
        let (enabled, disabled) = (
            self.flag(&["enabled", "isActive"]),
            self.flag(&["disabled"]),
        );
        if enabled.is_some() && enabled == disabled {
            self.warn(
                self.at,
                "`enabled` and `disabled` disagree, so it is off; remove one",
            );
        }
        enabled != Some(false) && disabled != Some(true)
    }

    /// A list of strings, or one string.
    pub(super) fn list(&mut self, member: &Member) -> Vec<String> {
        let texts = match &member.node {
            Node::List(items) => items
                .iter()
                .map(|item| Some((item.at, item.text()?)))
                .collect(),
            _ => member.text().map(|text| vec![(member.at, text)]),
        };
        self.expect(member, texts, "a list of strings")
            .into_iter()
            .flatten()
            .map(|(at, text)| self.checked(at, text))
            .collect()
    }

    /// Names with values: an object, or a list of `NAME=value` with this `separator`.
    pub(super) fn pairs(
        &mut self,
        names: &[&'static str],
        separator: char,
    ) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        for member in self.all(names) {
            self.expect(
                member,
                member.text().is_none().then_some(()),
                "an object of names and values",
            );
            for item in member.items() {
                let named = item
                    .get("name")
                    .and_then(Member::text)
                    .zip(item.get("value").and_then(Member::text));
                match item
                    .text()
                    .and_then(|text| text.split_once(separator))
                    .or(named)
                {
                    Some((name, value)) => {
                        pairs.push((name.trim().to_owned(), value.trim_start().to_owned()))
                    }
                    None => self.fail(
                        item.at,
                        format_args!(
                            "each item of {} must be `NAME{separator}value`",
                            quoted(&member.key)
                        ),
                    ),
                }
            }
            let mut seen = HashSet::new();
            for pair in member
                .members()
                .iter()
                .filter(|pair| !matches!(pair.node, Node::Null) && !pair.key.starts_with("//"))
            {
                if !seen.insert(&pair.key) {
                    self.warn(
                        pair.at,
                        format_args!(
                            "{} is given twice, and the last counts; remove one",
                            quoted(&pair.key)
                        ),
                    );
                }
                let value = self
                    .expect(pair, pair.text(), "a string")
                    .map(|value| self.checked(pair.at, value));
                pairs.extend(value.map(|value| (pair.key.trim().to_owned(), value)));
            }
        }
        pairs
    }

    /// A number of milliseconds or of `seconds`, or a string with its unit.
    pub(super) fn duration(&mut self, names: &[&'static str], seconds: bool) -> Option<Duration> {
        let member = self.take(names)?;
        let text = member.text().unwrap_or_default().trim();
        let bare = text.parse::<f64>().ok();
        let with_unit = || {
            text.parse::<jiff::SignedDuration>()
                .ok()
                .and_then(|time| time.try_into().ok())
        };
        let time = bare.map_or_else(with_unit, |count| {
            Duration::try_from_secs_f64(if seconds { count } else { count / 1000.0 }).ok()
        });
        let unit = if seconds { "seconds" } else { "milliseconds" };
        let time = self.expect(
            member,
            time,
            &format!("a number of {unit}, or a time such as \"90s\""),
        )?;
        if time.is_zero() {
            self.warn(
                member.at,
                format_args!(
                    "{} is 0 {unit}, so the default holds; remove it, or give a time",
                    quoted(&member.key)
                ),
            );
            return None;
        }
        if let Some(count) =
            bare.filter(|count| !seconds && *count < 1000.0 && member.is("timeout"))
        {
            self.warn(
                member.at,
                format_args!(
                    "`timeout` is {count} milliseconds; if you mean seconds, write \"{count}s\""
                ),
            );
        }
        Some(time.min(millis(u64::MAX)))
    }

    /// Warns of each member that was not taken, unless it is among `ignored`. Returns whether the
    /// entry is usable.
    pub(super) fn finish(mut self, ignored: &[&'static str]) -> bool {
        self.all(ignored);
        for (_, member) in std::mem::take(&mut self.unread) {
            let hint = did_you_mean(&member.key, self.known.iter().copied());
            self.warn(
                member.at,
                format_args!(
                    "the key {} is not known, and is ignored{hint}",
                    quoted(&name_only(&member.key))
                ),
            );
        }
        !self.is_broken
    }
}
