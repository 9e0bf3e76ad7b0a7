//! An app that is used from the command line, with no server and no tasks.

use std::sync::Arc;

use super::{App, Plan};
use crate::auth::Caller;
use crate::llm::Client;
#[cfg(feature = "oauth")]
use crate::serve::logins::Logins;
use crate::support::error::{Error, Level, fail_on_fatal};
use crate::toolkit::{AuditStore, Recorder, Toolkit};

/// What a command needs to use an app's toolkit as one caller.
pub(crate) struct Local {
    /// The toolkit as the caller may use it. Its sources are started through the plan.
    pub(crate) toolkit: Toolkit,
    pub(crate) caller: Caller,
    pub(crate) client: Option<Client>,
    /// Whether the config has an entry that cannot be used, and so may be missing from the toolkit.
    pub(crate) has_broken_entry: bool,
    /// Whether a script may be run from the command line.
    #[cfg(feature = "code")]
    pub(crate) has_code_mode: bool,
    recorder: Option<Arc<Recorder>>,
    /// Keeps the toolkit's logins in the app's database.
    #[cfg(feature = "oauth")]
    logins: Option<Arc<Logins>>,
}

impl App {
    /// Applies the config without starting any source. It fails if a problem is fatal, and logs the
    /// other problems.
    ///
    /// If a caller is named, the access rules and the audit apply. The database is opened only for
    /// that audit, or for the logins and the budgets that it holds.
    pub(crate) async fn into_local(self) -> Result<(Plan, Local), Error> {
        let mut problems = Vec::new();
        let (plan, mut setup) = self.resolve(&mut problems);
        setup.is_without_http = true;
        setup.serves_builtins = true;
        let needs_app = setup.local_caller.is_some()
            || !setup.encryption_keys.is_empty()
            || !setup.budgets.is_empty();
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        if needs_app {
            setup = setup.with_database(&mut problems).await;
        }

        let mut local = Local {
            toolkit: plan.toolkit.clone(),
            caller: Caller::default(),
            client: setup.models.default.take(),
            has_broken_entry: problems.iter().any(|it| it.level() == Level::Error),
            #[cfg(feature = "code")]
            has_code_mode: setup.code_mode_for_clients.is_some() || setup.offers_code_mode(),
            recorder: None,
            #[cfg(feature = "oauth")]
            logins: None,
        };
        if needs_app {
            let (admission, recorder) = setup.admission(&plan, &Arc::default(), &mut problems);
            local.toolkit = local.toolkit.with_budgets(admission.toolkit.budgets());
            if let Some(caller) = setup.local_caller.clone() {
                local.caller = admission.with_roles(caller);
                local.toolkit = admission.toolkit.view_for(&local.caller);
            }
            local.recorder = recorder;
            #[cfg(feature = "oauth")]
            {
                let vault = setup.vault(&admission.limits, &mut problems);
                local.logins = Some(Logins::new(admission, vault, None));
            }
        }
        fail_on_fatal(problems)?;

        if let Some(recorder) = &local.recorder {
            recorder.start();
        }
        Ok((plan, local))
    }

    /// Opens the store in which the app keeps its audit.
    pub(crate) async fn into_audit_store(self) -> Result<Arc<dyn AuditStore>, Error> {
        let mut problems = Vec::new();
        let (_, setup) = self.resolve(&mut problems);
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        let setup = setup.with_existing_database(&mut problems).await;
        fail_on_fatal(problems)?;

        let store = setup.store.and_then(|store| store.audit_store());
        store.ok_or_else(|| {
            Error::setup(
                "the audit is stored only in a database; \
                 name one with `--store` or `toolnexus.store`",
            )
        })
    }
}

impl Local {
    /// Disconnects the sources, and stores what is left of the audit.
    pub(crate) async fn close(&self) {
        self.toolkit.close().await;
        if let Some(recorder) = &self.recorder {
            recorder.flush().await;
        }
    }
}
