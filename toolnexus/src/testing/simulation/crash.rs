//! The points at which a simulation can crash.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A scenario with more commits than this is assumed to be an endless loop.
const MAX_COMMITS: usize = 10_000;

/// One point at which a [`Simulation`](super::Simulation) crashes: just before or just after one
/// commit of its store.
///
/// A crash before a commit can leave a step that has had its effect but is not recorded. A crash
/// after one can leave a step that is recorded as started but has done nothing. [`each_crash`] goes
/// through all of these points.
#[derive(Debug, Clone)]
pub struct Crash {
    /// The number of the commit at which to crash, counted from 1.
    commit: usize,
    moment: Moment,
    /// How many commits the simulation has attempted. Clones share the count.
    commits: Arc<AtomicUsize>,
}

/// Which side of its commit a crash is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    Before,
    After,
}

impl Crash {
    /// Returns whether the simulation has reached this point, and so has crashed.
    pub fn has_happened(&self) -> bool {
        self.commits.load(Ordering::Relaxed) >= self.commit
    }

    /// Counts a commit. If it is the one at which to crash, returns on which side of it.
    pub(super) fn count_commit(&self) -> Option<Moment> {
        let number = self.commits.fetch_add(1, Ordering::Relaxed) + 1;
        (number == self.commit).then_some(self.moment)
    }
}

impl std::fmt::Display for Crash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let moment = match self.moment {
            Moment::Before => "before",
            Moment::After => "after",
        };
        write!(f, "a crash {moment} commit {}", self.commit)
    }
}

/// Runs `scenario` once for each point at which it can crash, and finally once with no crash.
/// Returns the number of crashes.
///
/// The scenario passes its [`Crash`] to [`Simulation::start_with`](super::Simulation::start_with),
/// drives its workflow to the end, and checks the outcome. It must set up its own state afresh on
/// each run.
///
/// # Panics
///
/// Panics if the scenario never uses its `Crash`, or makes more than 10,000 commits. If the
/// scenario itself panics, the point of the crash is printed to stderr.
pub async fn each_crash(mut scenario: impl AsyncFnMut(Crash)) -> usize {
    let mut crashes = 0;
    for commit in 1..=MAX_COMMITS {
        for moment in [Moment::Before, Moment::After] {
            let crash = Crash {
                commit,
                moment,
                commits: Arc::default(),
            };
            let guard = ReportOnPanic(&crash);
            scenario(crash.clone()).await;
            drop(guard);

            if !crash.has_happened() {
                assert!(
                    crashes > 0,
                    "the scenario made no commit; pass its `Crash` to `Simulation::start_with`"
                );
                return crashes;
            }
            crashes += 1;
        }
    }
    panic!("the scenario made more than {MAX_COMMITS} commits");
}

/// Prints the point of the crash if it is dropped during a panic.
struct ReportOnPanic<'a>(&'a Crash);

impl Drop for ReportOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the scenario failed with {}", self.0);
        }
    }
}
