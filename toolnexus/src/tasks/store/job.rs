//! The unit of work that a lease covers.

use crate::tasks::model::Delivery;

/// Work that one process at a time should do: the run of a task, or the deliveries to one of its
/// webhooks.
///
/// A run is *due* unless its task [is idle](super::TaskRecord::is_idle). Deliveries are due while
/// [`Delivery::next`] is at most the task's version. Each job has a lease, which is described under
/// [Jobs and leases](super::TaskStore#jobs-and-leases).
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Job {
    /// The task's id.
    pub task_id: String,
    /// The webhook's id, or `None` if the job is the task's run.
    pub webhook_id: Option<String>,
}

impl Job {
    /// Returns the job that runs the task `task_id`.
    pub fn run(task_id: impl Into<String>) -> Self {
        Self {
            task_id: task_id.into(),
            webhook_id: None,
        }
    }

    /// Returns the job that delivers a task's events to the webhook of `delivery`.
    pub fn delivery(delivery: &Delivery) -> Self {
        Self {
            task_id: delivery.webhook.task_id.clone(),
            webhook_id: Some(delivery.webhook.id.clone()),
        }
    }
}
