//! Listing tasks, which only A2A 1.0 can do.

use toolnexus::a2a::{Client, ListOptions, Task, TaskList, TaskState};
use toolnexus::{Message, Reply, Server, TaskContext};

use super::common::agents::{self, serve_agents};
use super::common::client::{Protocol, V1_PROTOCOLS, connect, task};
use super::common::codes::INVALID_PARAMS;
use crate::support::assert_has;

/// A context id with characters that the REST binding must escape in its query.
const ODD_CONTEXT: &str = "x y&z";

/// A server whose agent has ended five tasks, for the messages `a` to `e` in that order.
///
/// The task `b` failed, and the others completed. The tasks `a` and `c` are in [`ODD_CONTEXT`].
struct FiveTasks {
    _server: Server,
    client: Client,
    task_d: Task,
}

impl FiveTasks {
    async fn start(protocol: Protocol) -> Self {
        let agent = agents::named("Echo").handler(async |task: TaskContext| {
            if task.text() == "b" {
                Reply::fail("it broke")
            } else {
                Reply::from(format!("echo: {}", task.text()))
            }
        });
        let server = serve_agents([agent]).await;
        let client = connect(&server, "/a2a/echo", protocol).await;

        let send = async |text: &str, context: &str| {
            task(client.send(Message::user(text).in_context(context)).await)
        };
        send("a", ODD_CONTEXT).await;
        send("b", "other").await;
        send("c", ODD_CONTEXT).await;
        let task_d = send("d", "other").await;
        send("e", "other").await;

        Self {
            _server: server,
            client,
            task_d,
        }
    }

    async fn list(&self, options: ListOptions) -> TaskList {
        self.client.tasks(options).await.unwrap()
    }
}

/// Returns the text of the message that started each listed task.
fn first_messages(list: &TaskList) -> Vec<String> {
    let tasks = list.tasks.iter();
    tasks.map(|task| task.history[0].text()).collect()
}

#[tokio::test]
async fn tasks_can_be_filtered_by_context() {
    for protocol in V1_PROTOCOLS {
        let tasks = FiveTasks::start(protocol).await;

        let list = tasks.list(ListOptions::new().context(ODD_CONTEXT)).await;

        assert_eq!(first_messages(&list), ["c", "a"], "{protocol:?}");
    }
}

#[tokio::test]
async fn tasks_can_be_filtered_by_state() {
    for protocol in V1_PROTOCOLS {
        let tasks = FiveTasks::start(protocol).await;

        let options = ListOptions::new().state(TaskState::Failed);
        let list = tasks.list(options).await;

        assert_eq!(first_messages(&list), ["b"], "{protocol:?}");
    }
}

#[tokio::test]
async fn tasks_can_be_filtered_by_the_time_of_their_status() {
    for protocol in V1_PROTOCOLS {
        let tasks = FiveTasks::start(protocol).await;
        let time_of_d = tasks.task_d.status.timestamp.unwrap();

        let list = tasks.list(ListOptions::new().since(time_of_d)).await;

        assert_eq!(first_messages(&list), ["e", "d"], "{protocol:?}");
    }
}

#[tokio::test]
async fn a_new_task_does_not_shift_the_next_page() {
    for protocol in V1_PROTOCOLS {
        let tasks = FiveTasks::start(protocol).await;

        let first_page = tasks.list(ListOptions::new().page_size(3)).await;
        assert_eq!(first_messages(&first_page), ["e", "d", "c"], "{protocol:?}");
        assert_eq!(first_page.total_size, 5, "{protocol:?}");

        tasks.client.send("newer").await.unwrap();

        let token = first_page.next_page_token.unwrap();
        let last_page = tasks.list(ListOptions::new().page(&token)).await;
        assert_eq!(first_messages(&last_page), ["b", "a"], "{protocol:?}");
        assert_eq!(last_page.next_page_token, None, "{protocol:?}");
    }
}

#[tokio::test]
async fn each_page_chooses_whether_it_has_artifacts_and_history() {
    for protocol in V1_PROTOCOLS {
        let tasks = FiveTasks::start(protocol).await;

        let first_page = tasks.list(ListOptions::new().page_size(3)).await;
        assert_eq!(first_page.tasks[0].artifacts, [], "{protocol:?}");

        let options = ListOptions::new()
            .page(&first_page.next_page_token.unwrap())
            .artifacts()
            .history_length(0);
        let last_page = tasks.list(options).await;
        let task_a = &last_page.tasks[1];
        assert_eq!(task_a.text(), "echo: a", "{protocol:?}");
        assert_eq!(task_a.history, [], "{protocol:?}");
        assert_eq!(last_page.next_page_token, None, "{protocol:?}");
    }
}

#[tokio::test]
async fn a_bad_page_size_or_token_is_invalid_params() {
    for protocol in V1_PROTOCOLS {
        let tasks = FiveTasks::start(protocol).await;
        for (options, parameter) in [
            (ListOptions::new().page_size(101), "pageSize"),
            (ListOptions::new().page("junk"), "pageToken"),
        ] {
            let error = tasks.client.tasks(options).await.unwrap_err();

            assert_has(error, &[parameter, &INVALID_PARAMS.to_string()]);
        }
    }
}
