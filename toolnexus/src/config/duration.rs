//! Reads a timeout or an interval, which is a bare number or a string such as `"90s"`.

use std::time::Duration;

use super::entry::Entry;
use super::numbers;
use crate::support::limits::millis;
use crate::support::messages::quoted;
use crate::support::vars::Vars;

const MILLIS_PER_SECOND: f64 = 1000.0;

/// What a bare number counts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Seconds,
    Milliseconds,
}

impl Unit {
    fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Milliseconds => "milliseconds",
        }
    }

    fn to_duration(self, count: f64) -> Option<Duration> {
        let seconds = match self {
            Self::Seconds => count,
            Self::Milliseconds => count / MILLIS_PER_SECOND,
        };
        Duration::try_from_secs_f64(seconds).ok()
    }
}

/// Takes the duration that has one of `names`. A duration of zero gets a warning and counts as
/// absent, so that the default applies.
pub(super) fn read(
    entry: &mut Entry<'_, '_, '_>,
    names: &[&'static str],
    unit: Unit,
    vars: &Vars,
) -> Option<Duration> {
    let member = entry.take(names)?;
    let text = numbers::expand(member.text().unwrap_or_default(), vars)
        .inspect_err(|cause| {
            entry.fail(
                member.offset,
                format_args!("{}: {cause}", quoted(&member.key)),
            );
        })
        .ok()?;
    let bare_number = text.parse::<f64>().ok();

    let duration = match bare_number {
        Some(count) => unit.to_duration(count),
        None => parse_with_unit(&text),
    };
    let Some(duration) = duration else {
        let expected = format!("a number of {}, or a time such as \"90s\"", unit.name());
        entry.fail_type(member, &expected);
        return None;
    };

    if duration.is_zero() {
        entry.warn(
            member.offset,
            format_args!(
                "{} is 0 {}, so the default holds; remove it, or give a time",
                quoted(&member.key),
                unit.name()
            ),
        );
        return None;
    }

    // Hosts disagree on the unit of `timeout`, so a small number was probably meant as seconds.
    if let Some(count) = bare_number
        && count < MILLIS_PER_SECOND
        && unit == Unit::Milliseconds
        && let Some(key) = ["timeout", "idleMs"].into_iter().find(|key| member.is(key))
    {
        entry.warn(
            member.offset,
            format_args!(
                "`{key}` is {count} milliseconds; if you mean seconds, write \"{count}s\""
            ),
        );
    }

    let longest = millis(u64::MAX);
    Some(duration.min(longest))
}

fn parse_with_unit(text: &str) -> Option<Duration> {
    let signed: jiff::SignedDuration = text.parse().ok()?;
    signed.try_into().ok()
}
