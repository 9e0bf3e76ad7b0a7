//! Each misuse of a macro gives one error, at the right token, that names the fix.
//!
//! After changing a message, run with `TRYBUILD=overwrite` and read the difference.

#[test]
fn misuses_do_not_compile() {
    trybuild::TestCases::new().compile_fail("cases/*.rs");
}

#[test]
fn each_misuse_gives_exactly_one_error() {
    let cases = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/cases"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let reports: Vec<_> = cases
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "stderr")
        })
        .collect();
    assert!(reports.len() >= 30);
    for path in reports {
        let report = std::fs::read_to_string(&path).unwrap();
        let count = |level: &str| {
            report
                .lines()
                .filter(|line| line.starts_with(level))
                .count()
        };
        assert_eq!(
            (count("error"), count("warning")),
            (1, 0),
            "{}",
            path.display()
        );
    }
}
