//! What a run has spent, with all the runs that it has delegated to.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Client, Limit, Usage};
use crate::support::carried::Carried;
use crate::tool::{CallingRun, Context};

pub(crate) struct Meter {
    pub(crate) client: Client,
    parent: Option<Arc<Self>>,
    spent: Mutex<Spent>,
}

impl Carried for CallingRun {
    type Value = Arc<Meter>;
}

#[derive(Default)]
struct Spent {
    turns: u32,
    usage: Usage,
    /// A delegation below it went deeper than allowed.
    is_too_deep: bool,
}

/// A reply that has been paid for. If none comes, the turn is given back.
pub(super) struct Turn<'a>(Vec<&'a Meter>);

impl Meter {
    pub(super) fn new(client: &Client, parent: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            client: client.clone(),
            parent,
            spent: Mutex::default(),
        })
    }

    /// That of the run which has made the call `cx`, if one has.
    pub(crate) fn of(cx: &Context) -> Option<Arc<Self>> {
        cx.delegation.run.clone()
    }

    /// This run, and each above it.
    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |meter| meter.parent.as_deref())
    }

    /// Goes on from what a run had spent before it stopped. Those above it have counted that
    /// already.
    pub(super) fn restore(&self, turns: u32, usage: Usage) {
        *self.spent.lock() = Spent {
            turns,
            usage,
            is_too_deep: false,
        };
    }

    pub(super) fn read(&self) -> (u32, Usage) {
        let spent = self.spent.lock();
        (spent.turns, spent.usage)
    }

    /// Takes a turn from each budget, before the model is asked, so that runs side by side cannot
    /// overdraw one.
    pub(super) fn take_turn(&self) -> Result<Turn<'_>, Limit> {
        if let Some(limited) = self
            .chain()
            .enumerate()
            .position(|(depth, meter)| depth > meter.client.max_depth)
        {
            self.chain()
                .take(limited + 1)
                .for_each(|meter| meter.spent.lock().is_too_deep = true);
        }
        let mut turn = Turn(Vec::new());
        for meter in self.chain() {
            let mut spent = meter.spent.lock();
            match () {
                () if spent.is_too_deep => return Err(Limit::Depth),
                () if spent.turns >= meter.client.max_turns => return Err(Limit::Turns),
                () if spent.usage.total() >= meter.client.max_tokens => return Err(Limit::Tokens),
                () => spent.turns += 1,
            }
            turn.0.push(meter);
        }
        Ok(turn)
    }

    pub(super) fn has_tokens(&self) -> bool {
        self.chain()
            .all(|meter| meter.spent.lock().usage.total() < meter.client.max_tokens)
    }

    pub(super) fn add(&self, usage: Usage) {
        self.chain()
            .for_each(|meter| meter.spent.lock().usage += usage);
    }
}

impl Turn<'_> {
    pub(super) fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0
            .iter()
            .for_each(|meter| meter.spent.lock().turns -= 1);
    }
}
