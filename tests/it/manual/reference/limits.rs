//! `docs/reference/limits.md`.

use std::collections::BTreeSet;

use toolnexus::Limits;

use super::assert_same;
use super::page::Page;

/// Reads a default such as `24 MiB`, `30 s` or `1,024`, in bytes, milliseconds or items.
fn quantity(text: &str) -> u64 {
    let (number, unit) = text.split_once(' ').unwrap_or((text, ""));
    let factor = match unit {
        "" => 1,
        "KiB" => 1 << 10,
        "MiB" => 1 << 20,
        "s" => 1000,
        "min" => 60 * 1000,
        "h" => 60 * 60 * 1000,
        "days" => 24 * 60 * 60 * 1000,
        other => panic!("`{other}` is no unit"),
    };
    number.replace(',', "").parse::<u64>().unwrap() * factor
}

#[test]
fn every_limit_is_listed_with_its_default() {
    let mut defaults = serde_json::to_value(Limits::default()).unwrap();
    // The value 0 stands for one that is worked out from the other limits.
    assert_eq!(defaults["inFlightBytes"], 0);
    defaults["inFlightBytes"] = (16 * Limits::default().request_bytes).into();
    let mut in_program = BTreeSet::new();
    for (name, default) in defaults.as_object().unwrap() {
        in_program.insert((name.clone(), default.as_u64().unwrap()));
    }

    let rows = Page::reference("limits").rows(&["Setting", "Default"]);
    let on_page = rows
        .iter()
        .map(|row| (row.name().to_owned(), quantity(row.cell(1))));

    assert_same(&on_page.collect(), &in_program);
}
