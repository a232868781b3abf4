//! The one list of what is secret. The readers drop these values, and whatever writes text out masks them.

use serde_json::Value;

/// Fields of a log line that hold a task's command line, settings or environment.
pub const LOG_FIELDS: [&str; 5] = ["driver_cfg", "args", "command", "env", "labels"];

/// How the tokens of Vault, GitHub, GitLab, Slack, Docker Hub, Google and Stripe start.
pub const TOKEN_PREFIXES: [&str; 36] = [
    "hvs.",
    "hvb.",
    "hvr.",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "glrt-",
    "glrtr-",
    "gldt-",
    "glcbt-",
    "glptt-",
    "glft-",
    "gloas-",
    "glsoat-",
    "glimt-",
    "glagent-",
    "glffct-",
    "xoxa-",
    "xoxb-",
    "xoxc-",
    "xoxe-",
    "xoxp-",
    "xoxr-",
    "xoxs-",
    "xapp-",
    "dckr_pat_",
    "dckr_oat_",
    "AIza",
    "ya29.",
    "GOCSPX-",
    "sk_live_",
    "rk_live_",
];

/// Addresses of which the rest is the credential.
pub const WEBHOOKS: [&str; 5] =
    ["hooks.slack.com/", "discord.com/api/webhooks/", ".webhook.office.com/", "api.telegram.org/bot", "hc-ping.com/"];

/// Query parameters that say what was asked of Nomad, and cannot hold more.
pub const HARMLESS_PARAMETERS: [&str; 18] = [
    "all",
    "eval_priority",
    "global",
    "index",
    "log_level",
    "namespace",
    "no_shutdown_delay",
    "node_id",
    "per_page",
    "prefix",
    "purge",
    "region",
    "server_id",
    "stale",
    "task",
    "topic",
    "type",
    "wait",
];

/// Every name for which [`named`] has an answer holds one of these, in any case.
pub const NAME_SIGNS: [&str; 9] =
    ["token", "secret", "pass", "pwd", "key", "credential", "signature", "encrypt", "cookie"];

/// How a name says that its value is a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    /// `password`, `api_key`, `client_secret`.
    Plainly,
    /// `token`, `secret`: also the last word of many errors, as in `failed to renew token: permission denied`.
    AsErrorsDo,
    /// `SECRET_STRIPE`: also the name of a task or a host, as in `token-service:8080`.
    InPassing,
}

/// Whether the name of a variable, field or flag says that its value is a secret.
pub fn named(name: &str) -> Option<Named> {
    const PLAIN: [&str; 3] = ["password", "passwd", "passphrase"];
    const IN_ERRORS: [&str; 5] = ["token", "secret", "credential", "credentials", "signature"];
    const KEYS: [&str; 12] = [
        "api",
        "access",
        "secret",
        "private",
        "ssh",
        "account",
        "license",
        "encryption",
        "auth",
        "signing",
        "master",
        "app",
    ];
    /// A last word that makes the value a fact about the secret, as in `token_ttl`.
    const ABOUT: [&str; 27] = [
        "ttl",
        "accessor",
        "dir",
        "path",
        "file",
        "name",
        "type",
        "count",
        "policies",
        "role",
        "url",
        "expiration",
        "expiry",
        "time",
        "length",
        "size",
        "provider",
        "index",
        "period",
        "duration",
        "interval",
        "mode",
        "source",
        "enabled",
        "required",
        "error",
        "version",
    ];
    /// A last word that changes nothing, as in `SECRET_KEY_BASE`.
    const FORMS: [&str; 7] = ["id", "base", "value", "hash", "b64", "base64", "pem"];

    let words = words_of(name);
    let all = words.len();
    let last = words.last()?.as_str();
    if ABOUT.contains(&last) {
        return None;
    }
    let kind_at = |at: usize| {
        let (word, before) = (words[at].trim_end_matches(|c: char| c.is_ascii_digit()), words[..at].last());
        let kind_of_key =
            word.strip_suffix("key").map(|kind| before.filter(|_| kind.is_empty()).map_or(kind, |word| word));
        let is_plain = PLAIN.iter().any(|plain| word.ends_with(plain))
            || kind_of_key.is_some_and(|kind| KEYS.contains(&kind))
            // Alone, `pass` is a result and `PWD` a folder.
            || at + 1 == all && (matches!(word, "pass" | "pwd") && at > 0 || name == "Pwd")
            || word == "secret" && name.contains('_');
        let is_in_errors = IN_ERRORS.iter().any(|noun| word.ends_with(noun)) || matches!(word, "encrypt" | "cookie");
        is_plain.then_some(Named::Plainly).or(is_in_errors.then_some(Named::AsErrorsDo))
    };
    let (at, kind) = (0..all).rev().find_map(|at| Some((at, kind_at(at)?)))?;
    Some(if words[at + 1..].iter().all(|word| FORMS.contains(&&**word)) { kind } else { Named::InPassing })
}

/// The words of `clientSecret`, `CLIENT_SECRET` or `client-secret`, in lower case.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 4);
    let mut after_lower = false;
    for letter in name.chars() {
        spaced.extend((after_lower && letter.is_ascii_uppercase()).then_some(' '));
        spaced.push(if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
        after_lower = letter.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(Into::into).collect()
}

fn is_named_secret(key: &str) -> bool {
    let has = |sign: &&str| key.as_bytes().windows(sign.len()).any(|part| part.eq_ignore_ascii_case(sign.as_bytes()));
    NAME_SIGNS.iter().any(has) && named(key).is_some()
}

/// A command line, a credential, or the dump of an object such as a whole task.
pub fn is_secret_log_field(key: &str, value: &str) -> bool {
    LOG_FIELDS.contains(&key) || value.starts_with("&{") || value.starts_with("{\"") || is_named_secret(key)
}

/// Whether a member of one of Nomad's JSON objects can hold a secret.
pub fn is_secret_json_field(key: &str, value: &Value) -> bool {
    match key {
        // What a job hands to its tasks, checks, actions and proxies.
        "Env" | "Meta" | "CanaryMeta" | "Config" | "EmbeddedTmpl" | "Command" | "Args" | "Body" | "Header"
        | "RequestHeaders" | "ResponseHeaders" | "GetterSource" | "GetterOptions" | "GetterHeaders" | "MountFlags"
        | "Parameters" | "CanaryTags" | "Variables" | "VariableFlags" | "JobHCL" => true,
        // Credentials that their names do not give away.
        "LeaderACL" | "SignedIdentities" | "NodeIdentity" => true,
        // What tasks and checks produce, and the two sides of a job diff.
        "LocalState" | "DriverState" | "Output" | "Old" | "New" => true,
        // Each of these names has a harmless twin of another shape: an event's payload, a server's tags, and the
        // identities and secrets that a task asks for.
        "Payload" => value.is_string(),
        "Tags" => value.is_array(),
        "Identities" | "Secrets" | "Policy" => value.is_object(),
        // What a variable holds, and the id that releases its lock.
        "Items" | "Lock" => value.is_object(),
        _ => value.is_string() && is_named_secret(key),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_secrets_and_their_look_alikes() {
        for (expected, names) in [
            (
                Some(Named::Plainly),
                "password PGPASSWORD DB_PASS Pwd api_key apiKey sshkey client_secret SECRET_KEY_BASE",
            ),
            (Some(Named::AsErrorsDo), "token VaultToken SecretID X-Amz-Signature ACLToken encrypt Set-Cookie"),
            (Some(Named::InPassing), "SECRET_STRIPE DB_PASSWORD_PROD token-service"),
            (None, "key key_id monkey PWD pass passing bypass token_ttl SecretsDir secret_path tokens keyring"),
        ] {
            names.split(' ').for_each(|name| assert_eq!(named(name), expected, "{name}"));
        }
    }
}
