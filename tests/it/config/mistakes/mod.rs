//! Config files that are broken or ambiguous.
//!
//! In these tests `hunter2` stands for a secret, which no message may repeat.

mod reading;
mod servers;
mod settings;

#[track_caller]
fn assert_no_secret(output: &str) {
    assert!(!output.contains("hunter2"), "a secret is in: {output}");
}
