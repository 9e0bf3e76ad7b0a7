//! A log of side effects, and the tools and apps that write to it.

use std::sync::{Arc, Mutex};

use toolnexus::{
    A2aProfile, Agent, App, Arguments, Context, FnTool, Hint, IntoReply, TaskContext, ToolError,
    ToolSpec, Toolkit, ToolkitBuilder,
};

use crate::support::mcp_and_a2a;

/// Stands for the outside world. It logs each side effect, so that a test can see what ran and how
/// often. Clones share the log, which outlives a simulated crash.
#[derive(Clone, Default)]
pub(super) struct World {
    effects: Arc<Mutex<Vec<String>>>,
}

impl World {
    /// Logs `effect` and returns it. It yields in between, as a request would, so that concurrent
    /// work gets a turn.
    pub(super) async fn act(&self, effect: impl Into<String>) -> Result<String, ToolError> {
        let effect = effect.into();
        self.effects.lock().unwrap().push(effect.clone());
        for _ in 0..3 {
            tokio::task::yield_now().await;
        }
        Ok(effect)
    }

    /// Logs `effect`, and then fails with `error`.
    pub(super) async fn act_and_fail(
        &self,
        effect: &str,
        error: ToolError,
    ) -> Result<String, ToolError> {
        self.act(effect).await?;
        Err(error)
    }

    /// Every effect so far, oldest first.
    pub(super) fn effects(&self) -> Vec<String> {
        self.effects.lock().unwrap().clone()
    }

    pub(super) fn count(&self, effect: &str) -> usize {
        let effects = self.effects();
        effects.iter().filter(|logged| *logged == effect).count()
    }

    pub(super) fn count_starting_with(&self, prefix: &str) -> usize {
        let effects = self.effects();
        effects
            .iter()
            .filter(|logged| logged.starts_with(prefix))
            .count()
    }

    /// Runs the step `name`, which logs its name and returns it.
    pub(super) async fn step(&self, cx: &Context, name: &str) -> Result<String, ToolError> {
        cx.step(name, |_| self.act(name)).await
    }

    /// Runs the step `name`, which logs its name and returns it. Its undo logs `undo {name}`.
    pub(super) async fn undoable_step(
        &self,
        cx: &Context,
        name: &str,
    ) -> Result<String, ToolError> {
        let world = self.clone();
        cx.step(name, |_| self.act(name))
            .undo(async move |name: String| world.act(format!("undo {name}")).await)
            .await
    }

    /// Makes a tool whose `body` is given this world.
    pub(super) fn tool<F>(
        &self,
        spec: ToolSpec,
        body: impl Fn(Self, Arguments, Context) -> F + Send + Sync + 'static,
    ) -> FnTool
    where
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        let world = self.clone();
        FnTool::new(spec, move |arguments, cx| {
            body(world.clone(), arguments, cx)
        })
    }

    /// The tools that most tests share: `charge`, `look`, `confirm` and `book`.
    pub(super) fn tools(&self) -> ToolkitBuilder {
        let read_only_look = ToolSpec::new("look", "").with_hint(Hint::ReadOnly, true);
        Toolkit::builder()
            .tool(self.tool(ToolSpec::new("charge", ""), charge))
            .tool(self.tool(read_only_look, look))
            .tool(self.tool(ToolSpec::new("confirm", ""), confirm))
            .tool(self.tool(ToolSpec::new("book", "").durable(), book))
    }

    /// Binds `build` to this world. A simulation calls the result to build its app at the start,
    /// and again after each crash.
    pub(super) fn app(
        &self,
        build: impl Fn(&Self) -> App + Send + Sync + 'static,
    ) -> impl Fn() -> App + Send + Sync + 'static {
        let world = self.clone();
        move || build(&world)
    }

    /// Builds apps with the shared tools, and with `body` as the durable tool `flow`.
    pub(super) fn flow_app<F>(
        &self,
        body: impl Fn(Self, Context) -> F + Clone + Send + Sync + 'static,
    ) -> impl Fn() -> App + Send + Sync + 'static
    where
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        self.app(move |world| {
            let body = body.clone();
            let spec = ToolSpec::new("flow", "").durable();
            let flow = world.tool(spec, move |world, _, cx| body(world, cx));
            mcp_and_a2a(world.tools().tool(flow))
        })
    }

    /// Builds apps with the shared tools, and with an agent `clerk` that runs `handler`. `declare`
    /// is `Agent::durable`, `Agent::idempotent` or [`not_durable`].
    pub(super) fn clerk_app<F>(
        &self,
        declare: fn(Agent) -> Agent,
        handler: impl Fn(Self, TaskContext) -> F + Clone + Send + Sync + 'static,
    ) -> impl Fn() -> App + Send + Sync + 'static
    where
        F: Future<Output: IntoReply> + Send + 'static,
    {
        self.app(move |world| {
            let tools = world.tools();
            let world = world.clone();
            let handler = handler.clone();
            let clerk =
                Agent::over_toolkit("Clerk").handler(move |task| handler(world.clone(), task));
            App::new(tools).a2a(A2aProfile::new().agent(declare(clerk)))
        })
    }
}

/// Declares an agent neither durable nor idempotent, like one written for the first release.
pub(super) fn not_durable(agent: Agent) -> Agent {
    agent
}

/// Logs `charge`, followed by the argument `what` if there is one. It is not safe to repeat.
async fn charge(world: World, arguments: Arguments, _: Context) -> Result<String, ToolError> {
    match arguments.take::<Option<String>>("what").unwrap() {
        Some(what) => world.act(format!("charge {what}")).await,
        None => world.act("charge").await,
    }
}

/// Logs `look`. It is read-only, so it is safe to repeat.
async fn look(world: World, _: Arguments, _: Context) -> Result<String, ToolError> {
    world.act("look").await
}

/// Asks `Confirm {what}?`, and has no effect.
async fn confirm(_: World, arguments: Arguments, cx: Context) -> Result<String, ToolError> {
    let what = arguments.take::<Option<String>>("what").unwrap();
    cx.approve(format!("Confirm {}?", what.unwrap_or_default()))?;
    Ok("confirmed".into())
}

/// Runs the step `seat`, which has an undo, and then asks.
async fn book(world: World, _: Arguments, cx: Context) -> Result<String, ToolError> {
    world.undoable_step(&cx, "seat").await?;
    cx.approval("Keep the seat?").await?;
    Ok("booked".into())
}
