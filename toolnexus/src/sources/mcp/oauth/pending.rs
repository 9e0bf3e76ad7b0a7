//! A login that is under way.
//!
//! All of its state is in a vault. With a database, one replica can therefore start it, a second
//! receive the browser, and a third be told the code.
//!
//! A link to log in can be passed on. Whoever then followed it would hand their account to the
//! caller who sent it. So unless the browser proves to be that caller's, its page shows a code, and
//! the tokens are saved only when the same caller enters that code through their own client.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ring::rand::{SystemRandom, generate};
use rmcp::transport::auth::{AuthorizationMetadata, StoredAuthorizationState};
use serde::{Deserialize, Serialize};

use super::account::Account;
use super::tokens::{SavedLogin, TokenStore};
use crate::auth::Caller;
use crate::support::ids::fingerprint;
use crate::support::vault::{Stored, Vault};
use crate::toolkit::{AuditEvent, LoginHosts};

/// How long the person has to log in.
pub(in crate::sources::mcp) const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);
const NAME_BYTES: usize = 32;
const CODE_CHARS: usize = 8;
/// The characters of a code. None looks like another, and there are 32, so each is as likely.
const CODE_ALPHABET: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";
const MAX_WRONG_CODES: u32 = 5;

#[derive(Serialize, Deserialize)]
pub(super) struct Flow {
    pub(super) account: Account,
    /// The caller who has started it.
    pub(super) caller: Option<String>,
    /// Whether only that caller may finish it.
    pub(super) is_personal: bool,
    pub(super) expires_at: Timestamp,
    pub(super) stage: Stage,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Stage {
    /// The person has yet to come back from the authorization server.
    Away(Box<CodeExchange>),
    /// The browser has returned, and the tokens are being fetched or saved.
    Returned,
    Unconfirmed {
        login: Box<SavedLogin>,
        code: String,
        wrong_codes: u32,
    },
    Done,
    Failed(String),
}

/// What is needed to exchange an authorization code for tokens, and to save them.
#[derive(Serialize, Deserialize)]
pub(super) struct CodeExchange {
    /// The URL for the person to open.
    pub(super) url: String,
    pub(super) redirect_uri: String,
    pub(super) client_id: String,
    pub(super) client_secret: Option<String>,
    /// Whether the client was registered for this login, so that its secret must be saved.
    pub(super) is_client_new: bool,
    pub(super) metadata: AuthorizationMetadata,
    pub(super) resource: Option<String>,
    pub(super) state: StoredAuthorizationState,
}

/// How far a login has come, once the person has done their part.
pub(crate) enum Progress {
    Done,
    /// The caller must enter the code that the browser shows.
    NeedsCode,
}

/// The place of one login in a vault.
#[derive(Clone)]
pub(super) struct Pending {
    pub(super) vault: Arc<Vault>,
    pub(super) name: String,
    pub(super) hosts: Arc<LoginHosts>,
}

impl Pending {
    /// The name of the login to `account` that only `caller` may finish, or else anyone.
    pub(super) fn name_for(account: &Account, caller: Option<&str>) -> String {
        let account = account.id();
        let mut parts = vec![account.as_bytes()];
        parts.extend(caller.map(str::as_bytes));
        format!("login/flow/{}", fingerprint(&parts, NAME_BYTES))
    }

    /// The name of the value that leads from a login's `state` parameter to its own name.
    pub(super) fn index_for(state: &str) -> String {
        format!(
            "login/state/{}",
            fingerprint(&[state.as_bytes()], NAME_BYTES)
        )
    }

    pub(super) async fn read(&self) -> Result<Option<Stored<Flow>>, String> {
        self.vault
            .get(&self.name)
            .await
            .map_err(|error| error.to_string())
    }

    /// Stores a new login in place of any other.
    pub(super) async fn create(&self, flow: &Flow, state: &str) -> Result<(), String> {
        let index = Self::index_for(state);
        let storing = async {
            self.vault.put(&index, &self.name, LOGIN_TIMEOUT).await?;
            self.vault.put(&self.name, flow, LOGIN_TIMEOUT).await
        };
        storing.await.map_err(|error| error.to_string())
    }

    /// Moves the login to `stage`. Fails if someone else has changed it since it was read.
    pub(super) async fn advance(
        &self,
        flow: &mut Stored<Flow>,
        stage: Stage,
    ) -> Result<(), String> {
        flow.value.stage = stage;
        let time_left = Timestamp::now().duration_until(flow.value.expires_at);
        let time_left = Duration::try_from(time_left).unwrap_or_default();
        match self.vault.replace(&self.name, flow, time_left).await {
            Ok(true) => Ok(()),
            Ok(false) => Err("the login has expired, or another has taken its place".into()),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Saves the tokens of a login, and marks it as done.
    pub(super) async fn finish(
        &self,
        flow: &mut Stored<Flow>,
        login: &SavedLogin,
    ) -> Result<(), String> {
        let vault = self.hosts.first().map(|host| host.vault());
        let store = TokenStore::new(&flow.value.account, vault);
        if let Err(cause) = store.write(login).await {
            return Err(self.fail(flow, cause).await);
        }
        self.audit(&flow.value, None);
        self.advance(flow, Stage::Done).await
    }

    /// Marks a login as failed, and returns `cause`.
    pub(super) async fn fail(&self, flow: &mut Stored<Flow>, cause: String) -> String {
        self.audit(&flow.value, Some(&cause));
        // If this cannot be stored, whoever waits for the login times out.
        let _ = self.advance(flow, Stage::Failed(cause.clone())).await;
        cause
    }

    fn audit(&self, flow: &Flow, failure: Option<&str>) {
        if let Some(host) = self.hosts.first() {
            let caller = flow.caller.clone().map(Caller::named).unwrap_or_default();
            let outcome = if failure.is_some() { "refused" } else { "done" };
            let mut event = AuditEvent::new("login", &caller, &flow.account.server, outcome);
            event.reason = failure;
            host.audit(&event);
        }
    }

    /// Returns how far the login has come, or `None` while the person has more to do.
    pub(super) async fn progress(&self) -> Result<Option<Progress>, String> {
        let flow = self
            .read()
            .await?
            .ok_or("no login is under way; one lasts ten minutes")?;
        match flow.value.stage {
            Stage::Away(_) | Stage::Returned => Ok(None),
            Stage::Unconfirmed { .. } => Ok(Some(Progress::NeedsCode)),
            Stage::Done => Ok(Some(Progress::Done)),
            Stage::Failed(cause) => Err(cause),
        }
    }

    /// Finishes the login if `entered` is its code. Returns [`Progress::NeedsCode`] if it is not,
    /// and the caller may try again.
    pub(super) async fn confirm(&self, entered: &str) -> Result<Progress, String> {
        const NO_CODE: &str = "no login of this caller's waits for a code";

        let mut flow = self.read().await?.ok_or(NO_CODE)?;
        let stage = std::mem::replace(&mut flow.value.stage, Stage::Returned);
        let Stage::Unconfirmed {
            login,
            code,
            wrong_codes,
        } = stage
        else {
            return match stage {
                Stage::Done => Ok(Progress::Done),
                _ => Err(NO_CODE.into()),
            };
        };

        // Each guess changes the login before it is answered, so guesses at once count one by one.
        if normalize(entered) == normalize(&code) {
            self.advance(&mut flow, Stage::Returned).await?;
            self.finish(&mut flow, &login).await?;
            return Ok(Progress::Done);
        }
        let wrong_codes = wrong_codes + 1;
        if wrong_codes == MAX_WRONG_CODES {
            return Err(self
                .fail(&mut flow, "too many wrong codes were entered".into())
                .await);
        }
        self.advance(
            &mut flow,
            Stage::Unconfirmed {
                login,
                code,
                wrong_codes,
            },
        )
        .await?;
        Ok(Progress::NeedsCode)
    }
}

/// Returns a random code such as `K7PQ-M2XD`.
pub(super) fn new_code() -> String {
    let bytes: [u8; CODE_CHARS] = generate(&SystemRandom::new())
        .expect("the system gives random bytes")
        .expose();
    let to_char = |byte| char::from(CODE_ALPHABET[usize::from(byte) % CODE_ALPHABET.len()]);
    let mut code: String = bytes.into_iter().map(to_char).collect();
    code.insert(CODE_CHARS / 2, '-');
    code
}

/// Drops what a person may type differently: case, spaces and dashes.
fn normalize(code: &str) -> String {
    code.replace(|character: char| !character.is_ascii_alphanumeric(), "")
        .to_ascii_uppercase()
}
