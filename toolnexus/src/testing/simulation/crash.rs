//! The points at which a simulation can crash.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A scenario with more commits than this is taken to be endless.
const MAX_COMMITS: usize = 10_000;

/// One point at which a [`Simulation`](super::Simulation) crashes: just before or just after one
/// commit of its store.
///
/// Before a commit, a step may have had its effect with no record of that. After one, a step may be
/// on record as begun that has done nothing. [`each_crash`] goes through all of them.
#[derive(Debug, Clone)]
pub struct Crash {
    /// Counted from 1.
    commit: usize,
    moment: Moment,
    commits: Arc<AtomicUsize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    Before,
    After,
}

impl Crash {
    /// Whether the simulation has come to this point.
    pub fn has_happened(&self) -> bool {
        self.commits.load(Ordering::Relaxed) >= self.commit
    }

    /// Counts a commit, and tells if the crash is due at it.
    pub(super) fn at_commit(&self) -> Option<Moment> {
        (self.commits.fetch_add(1, Ordering::Relaxed) + 1 == self.commit).then_some(self.moment)
    }
}

impl std::fmt::Display for Crash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let moment = if self.moment == Moment::Before {
            "before"
        } else {
            "after"
        };
        write!(f, "a crash {moment} commit {}", self.commit)
    }
}

/// Runs `scenario` once for each point at which it can crash, and last with no crash. Gives the
/// number of crashes.
///
/// The scenario passes its [`Crash`] to [`Simulation::start_with`](super::Simulation::start_with),
/// drives its workflow to the end, and checks the outcome. It makes its own state anew each time.
///
/// # Panics
///
/// If the scenario never uses its `Crash`, or makes more than 10,000 commits. If the scenario
/// panics, the point of the crash is printed.
pub async fn each_crash(mut scenario: impl AsyncFnMut(Crash)) -> usize {
    struct Report<'a>(&'a Crash);

    impl Drop for Report<'_> {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("the scenario failed with {}", self.0);
            }
        }
    }

    let mut crashes = 0;
    for commit in 1..=MAX_COMMITS {
        for moment in [Moment::Before, Moment::After] {
            let crash = Crash {
                commit,
                moment,
                commits: Arc::default(),
            };
            let report = Report(&crash);
            scenario(crash.clone()).await;
            drop(report);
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
