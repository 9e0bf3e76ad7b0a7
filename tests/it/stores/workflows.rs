//! The durable work that `chaos` runs while it kills: purchases, and tasks of a model that share
//! conversations.
#![cfg(unix)]

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use toolnexus::a2a::{Client, SendOptions, Task, TaskState};
use toolnexus::{CancellationToken, Message, Peer, json};

use super::office::Office;
use crate::support::{assert_has, http};

/// Requests that may fail in a row, as while the database restarts.
const MAX_TRIES: usize = 2000;

/// Someone who sends each request to any replica, again and again until one takes it.
pub(super) struct Customer<'a> {
    office: &'a Office,
    urls: &'a Mutex<Vec<String>>,
    done: &'a CancellationToken,
    /// The purchases, and the tasks in shared conversations, that have ended and been checked.
    purchases: AtomicUsize,
    jobs: AtomicUsize,
}

/// What a buyer means to do with a purchase.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Plan {
    Complete,
    Decline,
    /// Cancel it once it waits for its delivery.
    Cancel,
}

impl<'a> Customer<'a> {
    pub(super) fn new(
        office: &'a Office,
        urls: &'a Mutex<Vec<String>>,
        done: &'a CancellationToken,
    ) -> Self {
        Self {
            office,
            urls,
            done,
            purchases: AtomicUsize::new(0),
            jobs: AtomicUsize::new(0),
        }
    }

    /// Whether enough work has been checked for the test to tell anything.
    pub(super) fn has_done_enough(&self) -> bool {
        self.purchases.load(Ordering::Relaxed) >= 8 && self.jobs.load(Ordering::Relaxed) >= 6
    }

    async fn persist<T>(&self, request: impl AsyncFn(String) -> Option<T>) -> T {
        for attempt in 0..MAX_TRIES {
            let urls = self.urls.lock().unwrap().clone();
            if let Some(reply) = request(urls[attempt % urls.len()].clone()).await {
                return reply;
            }
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        panic!("no replica has taken the request");
    }

    async fn ask<T>(&self, agent: &str, request: impl AsyncFn(Client) -> Option<T>) -> T {
        let peer = |url| Peer::new(format!("{url}/a2a/{agent}")).timeout(Duration::from_secs(2));
        self.persist(async |url| request(Client::connect(peer(url)).await.ok()?).await)
            .await
    }

    async fn send(&self, agent: &str, message: Message) -> Task {
        let options = SendOptions::new().return_immediately();
        self.ask(agent, async |client| {
            client
                .send_with(message.clone(), options.clone())
                .await
                .ok()?
                .into_task()
        })
        .await
    }

    /// The task, once it has ended, asks something or waits for its delivery.
    async fn idle(&self, agent: &str, id: &str) -> Task {
        let is_idle =
            |task: &Task| task.state().is_settled() || task.status.text().contains("`shipped`");
        self.ask(agent, async |client| {
            client.task(id).await.ok().filter(is_idle)
        })
        .await
    }

    /// What the ledger has of one item, each request with its detail.
    fn requests(&self, item: &str) -> Vec<(String, String)> {
        let read = |line: String| {
            line.split_once(&format!(" {item} "))
                .map(|(what, detail)| (what.into(), detail.into()))
        };
        self.office.ledger().into_iter().filter_map(read).collect()
    }

    /// Makes purchases until it is done, and checks each.
    async fn buy(&self, buyer: usize) {
        let mut count = 0;
        while !self.done.is_cancelled() {
            let plan = [Plan::Complete, Plan::Decline, Plan::Complete, Plan::Cancel][count % 4];
            let item = format!("item-{buyer}-{count}");
            let task = self.purchase(&item, plan).await;
            self.check_purchase(&item, plan, &task);
            count += 1;
            self.purchases.fetch_add(1, Ordering::Relaxed);
        }
    }

    async fn purchase(&self, item: &str, plan: Plan) -> Task {
        let call =
            Message::user(json!({ "tool": "buy", "arguments": { "item": item, "cents": 500 } }));
        let id = self.send("tools", call).await.id;
        let question = self
            .idle("tools", &id)
            .await
            .question()
            .expect("a purchase is asked about");
        let answer = if plan == Plan::Decline {
            question.decline("no")
        } else {
            question.approve()
        };
        self.send("tools", Message::answer(&id, &answer)).await;
        self.idle("tools", &id).await;
        if plan == Plan::Cancel {
            self.ask("tools", async |client| client.cancel(&id).await.ok())
                .await;
        } else if plan == Plan::Complete {
            // The URL names the replica that made it, as a load balancer's would name them all.
            let (_, signal) = self.requests(item).pop().unwrap();
            let path = &signal[signal.find("/toolnexus").unwrap()..];
            let post = async |url| {
                http()
                    .post(format!("{url}{path}"))
                    .timeout(Duration::from_secs(2))
                    .json(item)
                    .send()
                    .await
                    .ok()
            };
            self.persist(async |url| post(url).await.filter(|response| response.status() == 202))
                .await;
        }
        self.ask("tools", async |client| {
            client
                .task(&id)
                .await
                .ok()
                .filter(|task| task.state().is_final())
        })
        .await
    }

    fn check_purchase(&self, item: &str, plan: Plan, task: &Task) {
        let all = self.requests(item);
        let mut requests = all.clone();
        // What is safe to repeat may be repeated, but only with the same key or URL.
        requests.dedup_by(|later, earlier| later == earlier && later.0 != "pay");
        let made: Vec<_> = requests.iter().map(|(what, _)| what.as_str()).collect();
        match (plan, task.state()) {
            (Plan::Complete, TaskState::Completed) => {
                assert_eq!(
                    task.text(),
                    format!("{item} came as {item}, approved by anonymous")
                );
                assert_eq!(made, ["reserve", "order", "pay"], "{all:?}");
            }
            (Plan::Complete, TaskState::Failed) => {
                assert_has(
                    task.status.text(),
                    &["the step `pay`", "outcome is unknown"],
                );
                assert!(
                    made == ["reserve", "order", "pay", "release"]
                        || made == ["reserve", "order", "release"],
                    "{all:?}"
                );
            }
            (Plan::Decline, TaskState::Failed) => {
                assert_eq!(made, ["reserve", "release"], "{all:?}")
            }
            (Plan::Cancel, TaskState::Canceled) => {
                assert_eq!(made, ["reserve", "order", "release"], "{all:?}")
            }
            _ => panic!("{plan:?}: {task:?}"),
        }
        let holds: HashSet<_> = all
            .iter()
            .filter(|(what, _)| what.starts_with("re"))
            .map(|(_, hold)| hold)
            .collect();
        assert_eq!(
            holds.len(),
            1,
            "what is released is what was reserved: {all:?}"
        );
    }

    /// Sends three jobs at a time to one conversation until it is done, and checks each answer.
    async fn converse(&self, talker: usize) {
        let mut count = 0;
        while !self.done.is_cancelled() {
            let context = format!("talk-{talker}-{count}");
            let jobs = ["ask", "job", "ask too"].map(|kind| format!("own {kind} {context}"));
            join_all(jobs.iter().map(|job| self.finish_job(job, &context))).await;

            let id = self
                .send("clerk", Message::user("recall").in_context(&context))
                .await
                .id;
            let recalled = self.idle("clerk", &id).await.text();
            let mut prompts: Vec<_> = recalled.split(", ").collect();
            prompts.sort_unstable();
            let mut expected: Vec<_> = jobs.iter().map(String::as_str).chain(["recall"]).collect();
            expected.sort_unstable();
            assert_eq!(
                prompts, expected,
                "a conversation has each of its prompts once"
            );
            count += jobs.len();
            self.jobs.fetch_add(jobs.len(), Ordering::Relaxed);
        }
    }

    async fn finish_job(&self, job: &str, context: &str) {
        let id = self
            .send("clerk", Message::user(job).in_context(context))
            .await
            .id;
        let mut task = self.idle("clerk", &id).await;
        if let Some(question) = task.question() {
            self.send("clerk", Message::answer(&id, &question.approve()))
                .await;
            task = self.idle("clerk", &id).await;
        }
        assert_eq!(task.state(), TaskState::Completed, "{task:?}");
        assert!(
            task.text().starts_with(&format!("{job}: peek done, ")),
            "`{job}` got `{}`",
            task.text()
        );
        let charges = self.office.runs(&format!("charge {job}"));
        assert!(
            charges == 1 || charges == 0 && !task.text().contains("charge done"),
            "`{job}` charged {charges} times"
        );
    }

    /// Runs both kinds of work side by side until it is done.
    pub(super) async fn work(&self) {
        let buying = join_all((0..4).map(|buyer| self.buy(buyer)));
        let talking = join_all((0..2).map(|talker| self.converse(talker)));
        tokio::join!(buying, talking);
        println!(
            "{:?} purchases, and {:?} tasks in shared conversations",
            self.purchases, self.jobs
        );
        assert!(self.has_done_enough(), "too little work was done to tell");
    }
}
