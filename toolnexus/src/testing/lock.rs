//! The lock file as a contract test.

use std::path::Path;

use crate::support::error::Level;
use crate::toolkit::Toolkit;
use crate::toolkit::lock::LockSettings;

/// Checks that no change to the toolkit's tools would break a caller who relies on the lock file at
/// `path`. It is the check that the command `check` makes.
///
/// A tool that is removed fails it, and so does an argument that is removed, renamed, newly
/// required or narrower in type, and a result that has lost a member. A new tool or a new optional
/// argument passes. The tools of the toolkit's sources must be just as the file has them.
///
/// The command `lock` writes the file, and so does [`Toolkit::write_lock`].
///
/// ```no_run
/// use toolnexus::{Toolkit, testing};
///
/// # #[tokio::main] async fn main() -> Result<(), toolnexus::Error> {
/// let toolkit = Toolkit::builder().discover().build().await?;
/// testing::check_lock(&toolkit, "toolnexus.lock");
/// # Ok(()) }
/// ```
///
/// # Panics
///
/// Panics with each such change, and if the file is missing or cannot be read.
#[track_caller]
pub fn check_lock(toolkit: &Toolkit, path: impl AsRef<Path>) {
    let settings = LockSettings {
        path: Some(path.as_ref().to_owned()),
        except: toolkit.unlocked_sources(),
    };
    let problems = match settings.read() {
        Ok(lock) => lock.map_or_else(Vec::new, |lock| toolkit.compare_with(&lock)),
        Err(cause) => panic!("{cause}"),
    };
    let errors = problems.iter().filter(|it| it.level() == Level::Error);
    let messages: Vec<_> = errors.map(|problem| problem.message()).collect();
    assert!(messages.is_empty(), "{}", messages.join("\n"));
}
