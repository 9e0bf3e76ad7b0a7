//! Expands the settings from which a local server's process is started.

use super::{McpServer, Transport};
use crate::support::process::{self, Launch};
use crate::support::vars::sounds_secret;

impl McpServer {
    /// The values that are expanded once for each connection, and not for each request. They may be
    /// secrets.
    #[cfg(feature = "config")]
    pub(crate) fn expanded_at_start(&self) -> Vec<String> {
        match &self.transport {
            Transport::Stdio(command) => {
                let Ok(launch) = self.launch(command) else {
                    return Vec::new();
                };
                // The variables of `envFile` come in no fixed order.
                let env = launch
                    .env
                    .iter()
                    .map(|(name, value)| format!("{name}={value}"));
                let mut env: Vec<_> = env.collect();
                env.sort();
                [vec![launch.program], launch.arguments, env].concat()
            }
            Transport::Remote(url, _) => Vec::from_iter(self.vars.expand(url)),
        }
    }

    /// Expands a local server's command, environment, working directory and sandbox.
    pub(super) fn launch(&self, command: &[String]) -> Result<Launch, String> {
        let expand = |text: &String| self.vars.expand(text).map_err(|error| error.to_string());
        let command: Vec<_> = command.iter().map(expand).collect::<Result<_, _>>()?;

        let mut env: Vec<_> = self.vars.exported().collect();
        for (name, value) in &self.env {
            env.push((name.clone(), expand(value)?));
        }
        // The server may print these values, so they are marked for redaction.
        for (_, value) in env.iter().filter(|(name, _)| sounds_secret(name)) {
            self.vars.record_secret(value.clone());
        }

        let mut words = command.into_iter();
        let program = words.next().ok_or("its command is empty")?;
        let cwd = match &self.cwd {
            Some(cwd) => Some(self.vars.workspace.join(expand(cwd)?)),
            None => None,
        };
        let folder = cwd.as_ref().unwrap_or(&self.vars.workspace);
        let sandbox = self.sandbox.as_ref();
        let sandbox = sandbox.map(|sandbox| sandbox.expand(&self.vars, folder));
        Ok(Launch {
            program,
            arguments: words.collect(),
            env,
            inheritance: self.inheritance.clone(),
            cwd,
            sandbox: (sandbox.transpose()).map_err(|cause| format!("its sandbox: {cause}"))?,
        })
    }

    /// Says what the server's sandbox does not do although its settings may suggest it.
    pub(super) fn sandbox_warnings(&self) -> Vec<String> {
        match &self.transport {
            _ if self.sandbox.is_none() => Vec::new(),
            Transport::Stdio(command) => {
                let sandbox = self.launch(command).ok().and_then(|launch| launch.sandbox);
                sandbox.map_or(Vec::new(), |it| process::sandbox_warnings(&it))
            }
            Transport::Remote(..) => vec!["is remote, so its sandbox has no effect".into()],
        }
    }

    /// Records the secrets that the settings read from variables.
    pub(super) fn note_secrets(&self) {
        match &self.transport {
            Transport::Stdio(command) => self.vars.note_secrets_in_command(command),
            Transport::Remote(url, _) => self.vars.note_secrets_in("", url),
        }
        for (name, template) in self.env.iter().chain(&self.headers) {
            self.vars.note_secrets_in(name, template);
        }
    }

    /// Whether this is a local server that gets the variable `name` only by inheriting it.
    #[cfg(feature = "cli")]
    pub(crate) fn only_inherits(&self, name: &str) -> bool {
        let is_meant = self.env.iter().any(|(own, _)| own == name)
            || self.vars.overrides.contains_key(name)
            || self.inheritance.only.iter().flatten().any(|it| it == name)
            || self.variables().iter().any(|own| own == name);
        !self.is_remote() && !is_meant && self.inheritance.passes(name)
    }

    /// The names of the environment variables that the settings read.
    #[cfg(feature = "cli")]
    pub(crate) fn variables(&self) -> Vec<String> {
        let templates = self.templates().into_iter();
        let names = templates.flat_map(|it| crate::support::vars::names_in(it));
        names
            .filter(|name| !self.vars.overrides.contains_key(name))
            .collect()
    }
}
