//! Limits how many lines of the log something outside this program can cause.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::Instant;

/// The period for which a [`Throttle`] counts.
const WINDOW: Duration = Duration::from_secs(10);

/// Lets a number of lines through in each ten seconds, and then logs how many it has left out.
#[derive(Clone)]
pub(crate) struct Throttle(Arc<Shared>);

struct Shared {
    /// What the lines are, to complete "12 … were dropped from the log".
    subject: String,
    lines_per_window: u64,
    window: Mutex<Window>,
}

struct Window {
    start: Instant,
    allowed: u64,
    /// The lines that have been left out, and not yet reported.
    dropped: u64,
}

impl Throttle {
    pub(crate) fn new(lines_per_window: u64, subject: impl Into<String>) -> Self {
        let window = Window {
            start: Instant::now(),
            allowed: 0,
            dropped: 0,
        };
        Self(Arc::new(Shared {
            subject: subject.into(),
            lines_per_window,
            window: Mutex::new(window),
        }))
    }

    /// Returns whether one more line may be logged. If not, it is counted.
    pub(crate) fn allows(&self) -> bool {
        let mut window = self.0.window.lock();
        if window.start.elapsed() >= WINDOW {
            window.start = Instant::now();
            window.allowed = 0;
        }
        if window.allowed < self.0.lines_per_window {
            window.allowed += 1;
            return true;
        }

        window.dropped += 1;
        if window.dropped == 1 {
            self.report_soon();
        }
        false
    }

    /// Logs the count in a second, so that it appears even if the flood has ended by then.
    /// Outside a runtime it is logged when the throttle is dropped.
    fn report_soon(&self) {
        let Ok(runtime) = Handle::try_current() else {
            return;
        };
        let shared = Arc::downgrade(&self.0);
        runtime.spawn(async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Some(shared) = shared.upgrade() {
                shared.report();
            }
        });
    }
}

impl Shared {
    fn report(&self) {
        let dropped = std::mem::take(&mut self.window.lock().dropped);
        if dropped > 0 {
            tracing::warn!("{dropped} {} were dropped from the log", self.subject);
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.report();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn lines_pass_again_ten_seconds_after_a_flood_began() {
        let throttle = Throttle::new(2, "lines");
        let three_lines = || [(); 3].map(|()| throttle.allows());
        assert_eq!(three_lines(), [true, true, false]);

        tokio::time::advance(Duration::from_secs(9)).await;
        assert_eq!(three_lines(), [false; 3]);

        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(three_lines(), [true, true, false]);
    }
}
