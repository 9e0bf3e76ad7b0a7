//! Tools that record their effects, and whose ends a test can put in order.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use toolnexus::{
    Arguments, Context, FnTool, Hint, Limits, Output, ToolError, ToolSpec, Toolkit, ToolkitBuilder,
    Value, json,
};

use crate::support::{builder, wait_until};

/// What the tools have done, oldest first.
#[derive(Clone, Default)]
pub(super) struct Shop(Arc<Mutex<Vec<String>>>);

impl Shop {
    pub(super) fn note(&self, effect: impl Into<String>) {
        self.0.lock().unwrap().push(effect.into());
    }

    pub(super) fn effects(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub(super) fn count(&self, effect: &str) -> usize {
        self.effects().iter().filter(|it| *it == effect).count()
    }

    pub(super) async fn wait_for(&self, effect: &str) {
        wait_until(async || self.count(effect) > 0).await;
    }

    /// The fixture's tools, and these:
    ///
    /// - `pay` and the read-only `look` note `NAME ID`, wait until the effect `after` has been
    ///   noted if that is given, and return their `id`.
    /// - `reserve` makes a step with an undo, and then asks for an approval.
    /// - `echo` returns its arguments.
    pub(super) fn builder(&self) -> ToolkitBuilder {
        let look = ToolSpec::new("look", "").with_hint(Hint::ReadOnly, true);
        let echo = FnTool::new(
            ToolSpec::new("echo", ""),
            async |arguments: Arguments, _| Ok(Output::from_value(arguments.parse::<Value>()?)),
        );
        builder()
            .tool(self.noting(ToolSpec::new("pay", "")))
            .tool(self.noting(look))
            .tool(self.reserving())
            .tool(echo)
    }

    pub(super) async fn toolkit(&self) -> Toolkit {
        self.limited(|_| {}).await
    }

    /// The toolkit in code mode, with the limits that `set` changes.
    pub(super) async fn limited(&self, set: impl FnOnce(&mut Limits)) -> Toolkit {
        let mut limits = Limits::default();
        set(&mut limits);
        let toolkit = self.builder().limits(limits).build().await.unwrap();
        toolkit.with_code_mode()
    }

    fn noting(&self, spec: ToolSpec) -> FnTool {
        let shop = self.clone();
        let name = spec.name().to_owned();
        let spec = spec.with_input_schema(json!({ "properties": { "id": {}, "after": {} } }));
        FnTool::new(spec, move |arguments: Arguments, cx: Context| {
            let shop = shop.clone();
            let name = name.clone();
            async move {
                let id: String = arguments.take("id")?;
                shop.note(format!("{name} {id}"));
                if let Some(effect) = arguments.take::<Option<String>>("after")? {
                    let token = cx.cancellation().clone();
                    let watcher = shop.clone();
                    let cancelled = format!("cancelled {id}");
                    tokio::spawn(async move {
                        token.cancelled().await;
                        watcher.note(cancelled);
                    });
                    while shop.count(&effect) == 0 {
                        tokio::time::sleep(Duration::from_millis(5)).await;
                    }
                    shop.note(format!("ended {id}"));
                }
                Ok(id)
            }
        })
    }

    fn reserving(&self) -> FnTool {
        let shop = self.clone();
        FnTool::new(ToolSpec::new("reserve", "").durable(), move |_, cx| {
            let shop = shop.clone();
            async move {
                let undoer = shop.clone();
                let hold = async |_| {
                    shop.note("hold");
                    Ok::<_, ToolError>(())
                };
                let release = async move |()| undoer.note("release");
                cx.step("hold", hold).idempotent().undo(release).await?;
                cx.approval("Keep it?").await?;
                Ok("kept")
            }
        })
    }
}

/// The toolkit of a shop whose effects do not matter.
pub(super) async fn toolkit() -> Toolkit {
    Shop::default().toolkit().await
}
