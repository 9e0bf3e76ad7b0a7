//! The rules with which other hosts forbid tools, or ask their user before a call.

use super::{at, items, members, texts};
use crate::config::tree::Member;
use crate::sources::mcp::{HostRules, Verdict};

/// One list of rules, of which the last that matches counts.
#[derive(Debug)]
pub(super) struct ToolRules {
    /// What the host puts before a tool's name, with `{}` for the name of its server.
    prefix: &'static str,
    rules: Vec<(String, Verdict)>,
}

impl ToolRules {
    pub(super) fn for_server(&self, name: &str) -> HostRules {
        HostRules {
            prefix: self.prefix.replace("{}", name),
            rules: self.rules.clone(),
        }
    }

    /// Returns the rules without the restrictions that do not have the server's `name` in them.
    pub(super) fn naming(&self, name: &str) -> Option<HostRules> {
        let HostRules { prefix, mut rules } = self.for_server(name);
        rules.retain(|(pattern, verdict)| {
            *verdict == Verdict::Allow || pattern.starts_with(&prefix)
        });
        (!prefix.is_empty() && restricts(&rules)).then_some(HostRules { prefix, rules })
    }
}

pub(super) fn read(root: &Member) -> Vec<ToolRules> {
    let of_gemini = gemini(root);
    let of_amp = amp(root);
    let lists = [
        ("mcp__{}__", claude_code(root)),
        ("", of_gemini.clone()),
        ("{}__", of_gemini.clone()),
        ("mcp_{}_", of_gemini),
        ("{}_", opencode(root)),
        ("mcp:{}:", zed_permissions(root)),
        ("{}:", zed_profile(root)),
        ("", of_amp.clone()),
        ("mcp__{}__", of_amp),
    ];

    let lists = lists.into_iter().filter(|(_, rules)| restricts(rules));
    lists
        .map(|(prefix, rules)| ToolRules { prefix, rules })
        .collect()
}

type Rules = Vec<(String, Verdict)>;

fn restricts(rules: &Rules) -> bool {
    rules.iter().any(|(_, verdict)| *verdict != Verdict::Allow)
}

fn each(list: Option<&Member>, verdict: Verdict) -> impl Iterator<Item = (String, Verdict)> {
    texts(list).into_iter().map(move |name| (name, verdict))
}

/// Reads a word or a boolean. Of a map of further rules, the strictest counts.
fn verdict_of(member: &Member) -> Option<Verdict> {
    match (member.flag(), member.text()) {
        (Some(true), _) | (_, Some("allow")) => Some(Verdict::Allow),
        (_, Some("ask" | "confirm" | "delegate")) => Some(Verdict::Ask),
        (Some(false), _) | (_, Some("deny" | "reject")) => Some(Verdict::Deny),
        _ => member.members().iter().filter_map(verdict_of).max(),
    }
}

/// `permissions.ask` and `permissions.deny`.
fn claude_code(root: &Member) -> Rules {
    let asked = each(at(root, &["permissions", "ask"]), Verdict::Ask);
    let denied = each(at(root, &["permissions", "deny"]), Verdict::Deny);
    let mut rules = Vec::new();
    for (rule, verdict) in asked.chain(denied) {
        // A condition on the arguments cannot be checked here, so the rule holds for every call.
        let pattern = rule.split('(').next().unwrap_or_default();
        rules.push((format!("{pattern}__*"), verdict));
        rules.push((pattern.to_owned(), verdict));
    }
    rules.retain(|(pattern, _)| pattern.starts_with("mcp") || pattern.starts_with('*'));
    rules
}

/// `tools.confirmationRequired`, `tools.exclude` and the older `excludeTools`.
fn gemini(root: &Member) -> Rules {
    each(at(root, &["tools", "confirmationRequired"]), Verdict::Ask)
        .chain(each(at(root, &["tools", "exclude"]), Verdict::Deny))
        .chain(each(root.get("excludeTools"), Verdict::Deny))
        .collect()
}

/// `tools` and `permission`.
fn opencode(root: &Member) -> Rules {
    let permission = root.get("permission");
    let switches = members(root.get("tools"))
        .iter()
        .filter(|it| it.flag().is_some());
    let mut rules = Vec::new();
    for rule in switches.chain(members(permission)) {
        match verdict_of(rule) {
            // A `?` stands for one character there, and widening it must not allow more.
            Some(Verdict::Allow) => rules.push((rule.key.clone(), Verdict::Allow)),
            Some(verdict) => rules.push((rule.key.replace('?', "*"), verdict)),
            None => {}
        }
    }
    let for_all = permission.filter(|it| !it.is_map()).and_then(verdict_of);
    rules.extend(for_all.map(|verdict| ("*".into(), verdict)));
    rules
}

/// `agent.tool_permissions`.
fn zed_permissions(root: &Member) -> Rules {
    let Some(permissions) = at(root, &["agent", "tool_permissions"]) else {
        return Vec::new();
    };
    let default_of = |member: &Member| verdict_of(member.get("default")?);
    let mut rules = Vec::from_iter(default_of(permissions).map(|it| ("*".to_owned(), it)));
    for tool in members(permissions.get("tools")) {
        // A pattern for the arguments cannot be checked here, so it holds for every call.
        let if_any = |list, verdict| (!items(tool.get(list)).is_empty()).then_some(verdict);
        let by_pattern =
            if_any("always_deny", Verdict::Deny).or(if_any("always_confirm", Verdict::Ask));
        let by_default = default_of(tool).or(default_of(permissions));
        rules.extend(
            by_pattern
                .max(by_default)
                .map(|verdict| (tool.key.clone(), verdict)),
        );
    }
    rules
}

/// The profile that `agent.default_profile` names.
fn zed_profile(root: &Member) -> Rules {
    let name = at(root, &["agent", "default_profile"]).and_then(Member::text);
    let Some(profile) = name.and_then(|name| at(root, &["agent", "profiles", name])) else {
        return Vec::new();
    };
    let for_all = profile
        .get("enable_all_context_servers")
        .and_then(verdict_of);
    let mut rules = Vec::from_iter(for_all.map(|verdict| ("*".to_owned(), verdict)));
    for server in members(profile.get("context_servers")) {
        for tool in members(server.get("tools")) {
            let name = format!("{}:{}", server.key, tool.key);
            rules.extend(verdict_of(tool).map(|verdict| (name, verdict)));
        }
    }
    rules
}

/// `amp.permissions`, of which the first that matches counts, and `amp.tools.disable`.
fn amp(root: &Member) -> Rules {
    let mut rules = Vec::new();
    for rule in items(root.get("amp.permissions")).iter().rev() {
        let verdict = rule.get("action").and_then(verdict_of);
        // A condition cannot be checked here, so it never allows and always restricts.
        let verdict = verdict.filter(|it| *it != Verdict::Allow || !rule.has("matches"));
        let tool = rule.get("tool").and_then(Member::text).map(str::to_owned);
        rules.extend(tool.zip(verdict));
    }
    rules.extend(each(root.get("amp.tools.disable"), Verdict::Deny));
    rules
}
