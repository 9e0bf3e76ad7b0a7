//! The durable work that runs during the kills: purchases, scripts, and tasks of a model that share
//! conversations. Each is followed to its end and checked.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use toolnexus::a2a::{Client, SendOptions, Task, TaskState};
use toolnexus::{Message, json};

use super::{Chaos, REQUEST_TIMEOUT, RETRY_PAUSE, try_connect};
use crate::stores::cluster::signal_path;
use crate::stores::scripts::call_of;
use crate::support::{assert_has, http};

/// How many requests may fail in a row, as while the database restarts.
const MAX_TRIES: usize = 2000;

/// Returns how each of four charges has ended. Their names have the time, a random number and, in
/// the last, the order in which the others ended, so a replay that differs cannot go unnoticed.
const SCRIPT: &str = "
    const tag = `${Date.now()} ${Math.random()}`;
    const endings = {};
    const charge = async (job) =>
        (endings[job] = await tools.charge({ job }).catch((it) => it.kind));
    await Promise.all([...'abc'].map((id) => charge(`${id} ${tag}`)));
    await tools.delete({ id: tag }).catch(() => {});
    await charge(`after ${Object.keys(endings)}`);
    return endings";

pub(super) struct Workflows<'a> {
    chaos: &'a Chaos,
    purchases_checked: AtomicUsize,
    scripts_checked: AtomicUsize,
    jobs_checked: AtomicUsize,
}

/// What a buyer means to do with a purchase.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Plan {
    Complete,
    Decline,
    /// Cancel it once it waits for its delivery.
    Cancel,
}

/// Each buyer takes these plans in turn.
const PLANS: [Plan; 4] = [Plan::Complete, Plan::Decline, Plan::Complete, Plan::Cancel];

/// A line that a purchase has added to the ledger.
#[derive(Debug, Clone, PartialEq)]
struct Effect {
    /// One of `reserve`, `order`, `pay` and `release`.
    action: String,
    /// What the action was given, such as an idempotency key or the URL of a signal.
    detail: String,
}

impl<'a> Workflows<'a> {
    pub(super) fn new(chaos: &'a Chaos) -> Self {
        Self {
            chaos,
            purchases_checked: AtomicUsize::new(0),
            scripts_checked: AtomicUsize::new(0),
            jobs_checked: AtomicUsize::new(0),
        }
    }

    /// Runs four buyers, two talkers and one script concurrently, until the kills are over.
    pub(super) async fn run(&self) {
        let buyers = join_all((0..4).map(|buyer| self.keep_buying(buyer)));
        let talkers = join_all((0..2).map(|talker| self.keep_talking(talker)));
        tokio::join!(buyers, talkers, self.keep_scripting());
        println!(
            "{:?} purchases, {:?} scripts, and {:?} tasks in shared conversations",
            self.purchases_checked, self.scripts_checked, self.jobs_checked
        );
        assert!(self.has_done_enough(), "too little work was done to tell");
    }

    /// True once enough work has been checked for the test to mean anything.
    pub(super) fn has_done_enough(&self) -> bool {
        self.purchases_checked.load(Ordering::Relaxed) >= 8
            && self.scripts_checked.load(Ordering::Relaxed) >= 3
            && self.jobs_checked.load(Ordering::Relaxed) >= 6
    }

    /// Calls `request` with the URL of each replica in turn, until it returns `Some`.
    async fn retry<T>(&self, request: impl AsyncFn(String) -> Option<T>) -> T {
        for attempt in 0..MAX_TRIES {
            let urls = self.chaos.urls();
            if let Some(reply) = request(urls[attempt % urls.len()].clone()).await {
                return reply;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        panic!("no replica has taken the request");
    }

    /// Calls `request` with a client of `agent` on each replica in turn, until it returns `Some`.
    async fn retry_on_agent<T>(
        &self,
        agent: &str,
        request: impl AsyncFn(Client) -> Option<T>,
    ) -> T {
        self.retry(async |url| {
            let client = try_connect(&url, agent).await?;
            request(client).await
        })
        .await
    }

    /// Sends `message` without waiting for its task, and returns the id of that task.
    async fn submit(&self, agent: &str, message: Message) -> String {
        self.retry_on_agent(agent, async |client| {
            let options = SendOptions::new().return_immediately();
            let sent = client.send_with(message.clone(), options).await.ok()?;
            Some(sent.into_task()?.id)
        })
        .await
    }

    /// Polls the task until `condition` holds, and returns it.
    async fn wait_for(&self, agent: &str, id: &str, condition: fn(&Task) -> bool) -> Task {
        self.retry_on_agent(agent, async |client| {
            client.task(id).await.ok().filter(condition)
        })
        .await
    }

    async fn keep_buying(&self, buyer: usize) {
        let mut count = 0;
        while !self.chaos.over.is_cancelled() {
            let plan = PLANS[count % PLANS.len()];
            let item = format!("item-{buyer}-{count}");
            let task = self.purchase(&item, plan).await;
            self.check_purchase(&item, plan, &task);
            count += 1;
            self.purchases_checked.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Calls the durable tool `buy`, carries out `plan`, and returns the task once it has ended.
    async fn purchase(&self, item: &str, plan: Plan) -> Task {
        let call = json!({ "tool": "buy", "arguments": { "item": item, "cents": 500 } });
        let id = self.submit("tools", Message::user(call)).await;
        let asked = self.wait_for("tools", &id, is_idle).await;
        let question = asked.question().expect("a purchase asks for approval");
        let answer = match plan {
            Plan::Decline => question.decline("no"),
            Plan::Complete | Plan::Cancel => question.approve(),
        };
        self.submit("tools", Message::answer(&id, &answer)).await;
        self.wait_for("tools", &id, is_idle).await;

        match plan {
            Plan::Complete => self.signal_delivery(item).await,
            Plan::Decline => {}
            Plan::Cancel => {
                self.retry_on_agent("tools", async |client| client.cancel(&id).await.ok())
                    .await;
            }
        }
        self.wait_for("tools", &id, |task| task.state().is_final())
            .await
    }

    /// Posts to the URL that the purchase of `item` gave with its order.
    async fn signal_delivery(&self, item: &str) {
        let order = self.effects_of(item).pop().unwrap();
        let path = signal_path(&order.detail);
        self.retry(async |url| {
            let request = http().post(format!("{url}{path}")).timeout(REQUEST_TIMEOUT);
            let response = request.json(item).send().await.ok()?;
            (response.status() == 202).then_some(())
        })
        .await;
    }

    /// The lines of the ledger that read `{action} {item} {detail}`.
    fn effects_of(&self, item: &str) -> Vec<Effect> {
        let mut effects = Vec::new();
        for line in self.chaos.cluster.ledger() {
            if let Some((action, detail)) = line.split_once(&format!(" {item} ")) {
                effects.push(Effect {
                    action: action.to_owned(),
                    detail: detail.to_owned(),
                });
            }
        }
        effects
    }

    fn check_purchase(&self, item: &str, plan: Plan, task: &Task) {
        let effects = self.effects_of(item);
        // Any action but `pay` may be repeated, though only with the same key or URL.
        let mut distinct = effects.clone();
        distinct.dedup_by(|later, earlier| later == earlier && later.action != "pay");
        let actions: Vec<_> = distinct
            .iter()
            .map(|effect| effect.action.as_str())
            .collect();

        match (plan, task.state()) {
            (Plan::Complete, TaskState::Completed) => {
                assert_eq!(
                    task.text(),
                    format!("{item} came as {item}, approved by anonymous")
                );
                assert_eq!(actions, ["reserve", "order", "pay"], "{effects:?}");
            }
            // A kill interrupted the payment, before or after its effect.
            (Plan::Complete, TaskState::Failed) => {
                assert_has(
                    task.status.text(),
                    &["the step `pay`", "outcome is unknown"],
                );
                assert!(
                    actions == ["reserve", "order", "pay", "release"]
                        || actions == ["reserve", "order", "release"],
                    "{effects:?}"
                );
            }
            (Plan::Decline, TaskState::Failed) => {
                assert_eq!(actions, ["reserve", "release"], "{effects:?}");
            }
            (Plan::Cancel, TaskState::Canceled) => {
                assert_eq!(actions, ["reserve", "order", "release"], "{effects:?}");
            }
            _ => panic!("{plan:?}: {task:?}"),
        }

        let reservations: HashSet<_> = effects
            .iter()
            .filter(|effect| effect.action == "reserve" || effect.action == "release")
            .map(|effect| &effect.detail)
            .collect();
        assert_eq!(
            reservations.len(),
            1,
            "what is released is what was reserved: {effects:?}"
        );
    }

    /// Runs one script after the other, each with parallel calls and an approval.
    async fn keep_scripting(&self) {
        while !self.chaos.over.is_cancelled() {
            let id = self.submit("tools", call_of(SCRIPT)).await;
            let asked = self.wait_for("tools", &id, is_idle).await;
            // A kill may interrupt the call that asks, which the script then goes on without.
            if let Some(question) = asked.question() {
                self.submit("tools", Message::answer(&id, &question.approve()))
                    .await;
            }
            let task = self
                .wait_for("tools", &id, |task| task.state().is_final())
                .await;

            assert_eq!(task.state(), TaskState::Completed, "{task:?}");
            self.check_script(&task.text());
            self.scripts_checked.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Checks the ledger against what a script has returned.
    fn check_script(&self, returned: &str) {
        let endings: BTreeMap<String, String> = serde_json::from_str(returned).unwrap();
        assert_eq!(endings.len(), 4, "{returned}");
        for (job, ending) in endings {
            let runs = self.chaos.cluster.runs(&format!("charge {job}"));
            let is_right = matches!(
                (&*ending, runs),
                ("charge done", 1) | ("outcomeUnknown", 0 | 1)
            );
            assert!(is_right, "`{job}` ran {runs} times: {returned}");
        }
    }

    /// Sends three jobs at a time to a new conversation, until the kills are over.
    async fn keep_talking(&self, talker: usize) {
        let mut count = 0;
        while !self.chaos.over.is_cancelled() {
            let context = format!("talk-{talker}-{count}");
            // With `own`, the fake model names the job in its answer. With `ask`, the job asks.
            let jobs = [
                format!("own ask {context}"),
                format!("own job {context}"),
                format!("own ask too {context}"),
            ];
            join_all(
                jobs.iter()
                    .map(|job| self.finish_and_check_job(job, &context)),
            )
            .await;
            self.check_conversation(&context, &jobs).await;
            count += jobs.len();
            self.jobs_checked.fetch_add(jobs.len(), Ordering::Relaxed);
        }
    }

    async fn finish_and_check_job(&self, job: &str, context: &str) {
        let id = self
            .submit("clerk", Message::user(job).in_context(context))
            .await;
        let mut task = self.wait_for("clerk", &id, is_idle).await;
        if let Some(question) = task.question() {
            self.submit("clerk", Message::answer(&id, &question.approve()))
                .await;
            task = self.wait_for("clerk", &id, is_idle).await;
        }

        assert_eq!(task.state(), TaskState::Completed, "{task:?}");
        let answer = task.text();
        assert!(
            answer.starts_with(&format!("{job}: peek done, ")),
            "`{job}` got `{answer}`"
        );
        match self.chaos.cluster.runs(&format!("charge {job}")) {
            0 => assert!(!answer.contains("charge done"), "`{job}` did not charge"),
            1 => {}
            charges => panic!("`{job}` charged {charges} times"),
        }
    }

    async fn check_conversation(&self, context: &str, jobs: &[String]) {
        let id = self
            .submit("clerk", Message::user("recall").in_context(context))
            .await;
        let recalled = self.wait_for("clerk", &id, is_idle).await.text();

        let mut prompts: Vec<_> = recalled.split(", ").collect();
        prompts.sort_unstable();
        let mut expected: Vec<_> = jobs.iter().map(String::as_str).collect();
        expected.push("recall");
        expected.sort_unstable();
        assert_eq!(
            prompts, expected,
            "a conversation has each of its prompts once"
        );
    }
}

/// True if the task has ended, asks something or waits for its delivery.
fn is_idle(task: &Task) -> bool {
    task.state().is_settled() || task.status.text().contains("`shipped`")
}
