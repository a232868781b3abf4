//! Takes the fields that can hold secrets out of Nomad's JSON and log lines.
//!
//! Free text, such as an error message, is left as it is.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// The random key behind the stand-ins of one run. It is never written, so a guess cannot be tested against them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Salt(RandomState);

impl Salt {
    fn stand_in(&self, secret: &str) -> Value {
        format!("redacted-{:08x}", self.0.hash_one(secret) >> 32).into()
    }
}

/// Replaces every secret by a short stand-in, and keeps keys, shapes and all other values exactly.
///
/// With the same `salt` equal secrets get equal stand-ins, so a change between job versions still shows.
pub(crate) fn scrub(value: &mut Value, salt: &Salt) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| scrub(item, salt)),
        Value::Object(fields) => {
            let is_submission = fields.contains_key("Format") || fields.contains_key("VariableFlags");
            for (key, field) in fields {
                if is_secret(key, field) || (is_submission && key == "Source") {
                    replace(field, salt);
                } else if let (true, Value::Object(named)) = (is_keyed_by_names(key), &mut *field) {
                    named.values_mut().for_each(|item| scrub(item, salt));
                } else {
                    scrub(field, salt);
                }
            }
        }
        _ => {}
    }
}

fn is_secret(key: &str, value: &Value) -> bool {
    match key {
        // What a job hands to its tasks, checks, actions and proxies.
        "Env" | "Meta" | "CanaryMeta" | "Config" | "EmbeddedTmpl" | "Command" | "Args" | "Body" | "Header"
        | "RequestHeaders" | "ResponseHeaders" | "GetterSource" | "GetterOptions" | "GetterHeaders" | "MountFlags"
        | "Parameters" | "CanaryTags" | "Variables" | "VariableFlags" | "JobHCL" => true,
        // Credentials.
        "VaultToken"
        | "ConsulToken"
        | "SecretID"
        | "LeaderACL"
        | "SignedIdentities"
        | "NodeIdentity"
        | "DispatchIdempotencyToken" => true,
        // What tasks and checks produce, and the two sides of a job diff.
        "LocalState" | "DriverState" | "Output" | "Old" | "New" => true,
        // Each of these names has a harmless twin of another shape: an event's payload, a server's tags, and the
        // identities and secrets that a task asks for.
        "Payload" => value.is_string(),
        "Tags" => value.is_array(),
        "Identities" | "Secrets" | "Policy" => value.is_object(),
        _ => false,
    }
}

/// Maps whose keys users choose. A task that is called `Config` is no secret.
pub(crate) fn is_keyed_by_names(key: &str) -> bool {
    matches!(
        key,
        "TaskStates"
            | "Tasks"
            | "TaskResources"
            | "TaskLifecycles"
            | "TaskGroups"
            | "Summary"
            | "FailedTGAllocs"
            | "QueuedAllocations"
            | "DesiredTGUpdates"
            | "Volumes"
    )
}

fn replace(value: &mut Value, salt: &Salt) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, salt)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace(field, salt)),
        Value::String(text) if !text.is_empty() => *value = salt.stand_in(text),
        Value::Number(number) => *value = salt.stand_in(&number.to_string()),
        _ => {}
    }
}

/// Query parameters that say what was asked of Nomad, and cannot hold more.
const HARMLESS_PARAMETERS: [&str; 14] = [
    "all",
    "global",
    "index",
    "log_level",
    "namespace",
    "no_shutdown_delay",
    "node_id",
    "per_page",
    "purge",
    "region",
    "server_id",
    "task",
    "topic",
    "wait",
];

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a valid constant")
}

/// Older releases escape nothing inside quotes, so `driver_cfg` and the dump of a Go struct, such as a whole task,
/// are cut to the end of the line.
static COMMAND_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"( driver_cfg=).+|( \w+=)"?&\{.*|( (?:args|command|labels)=)(?:"(?:\\"|[^"])*"?|\[.*\]|\S+)"#)
});
static BLOCK_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ +(?:driver_cfg|args|command|labels)=$"));
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([?&])([\w.-]+)=[^&\s"]*"#));

/// Takes command lines and URL queries out of the lines of one agent's text log, given in order.
#[derive(Debug, Default)]
pub(crate) struct LogScrubber {
    /// A value with line breaks is written as a block, each line after a `|`.
    in_secret_block: bool,
}

impl LogScrubber {
    pub(crate) fn line<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        if line.trim_start().strip_prefix('|').is_some_and(|value| self.in_secret_block || value.starts_with(" &{")) {
            self.in_secret_block = true;
            return "  | redacted".into();
        }
        self.in_secret_block = BLOCK_START.is_match(line);
        let line = COMMAND_LINE.replace_all(line, "${1}${2}${3}redacted");
        if !line.contains('?') {
            return line;
        }
        let hide = |found: &Captures<'_>| match &found[2] {
            name if HARMLESS_PARAMETERS.contains(&name) => found[0].to_owned(),
            name => format!("{}{name}=redacted", &found[1]),
        };
        PARAMETER.replace_all(&line, hide).into_owned().into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scrubbed(mut value: Value, salt: &Salt) -> Value {
        scrub(&mut value, salt);
        value
    }

    #[test]
    fn no_secret_field_survives() {
        let task = json!({
            "Env": {"KEY": "hunter2"}, "Config": {"auth": [{"password": "hunter2", "pin": 73914682905_u64}]},
            "Templates": [{"EmbeddedTmpl": "hunter2"}],
            "Artifacts": [{"GetterSource": "hunter2", "GetterOptions": {"k": "hunter2"}, "GetterHeaders": {"k": "hunter2"}}],
            "Services": [{"Tags": ["auth=hunter2"], "Checks": [{"Header": {"k": ["hunter2"]}, "Args": ["hunter2"]}]}],
        });
        let job = json!({"Payload": "hunter2", "VaultToken": "hunter2", "Meta": {"k": "hunter2"}, "TaskGroups": [{"Tasks": [task]}]});
        let value = json!([
            {"Events": [{"Payload": {"Job": job}}]},
            {"Format": "hcl2", "Source": "hunter2", "Variables": "hunter2"},
            {"LeaderACL": "hunter2", "SecretID": "hunter2", "SignedIdentities": {"web": "hunter2"}},
            {"Tasks": {"web": {"LocalState": {"TaskEnv": {"k": "hunter2"}}}}},
        ]);
        let text = scrubbed(value, &Salt::default()).to_string();
        assert!(!text.contains("hunter2") && !text.contains("73914682905"), "{text}");
        assert!(text.contains(r#""Env":{"KEY":"redacted-"#), "{text}");
    }

    #[test]
    fn look_alikes_and_nanoseconds_are_kept() {
        let value = json!({
            "Payload": {"Allocation": {"TaskStates": {"Config": {"Events": [{"Time": 1798199117402872181_i64}]}}}},
            "Members": [{"Tags": {"build": "1.11.3"}}],
            "Identities": [{"Name": "vault", "Env": true}], "Volumes": {"Meta": {"Source": "data"}}, "VaultToken": "",
        });
        assert_eq!(scrubbed(value.clone(), &Salt::default()), value);
    }

    #[test]
    fn stand_ins_show_changes_within_a_run_and_nothing_across_runs() {
        let (env, salt) = (json!({"Env": {"A": "one", "B": "one", "C": "two"}}), Salt::default());
        let first = scrubbed(env.clone(), &salt);
        assert_eq!(first["Env"]["A"], first["Env"]["B"]);
        assert_ne!(first["Env"]["A"], first["Env"]["C"]);
        assert_ne!(first, scrubbed(env, &Salt::default()));
    }

    #[test]
    fn log_lines_lose_command_lines_and_queries() {
        let mut scrubber = LogScrubber::default();
        for (line, expected) in [
            (
                r#"starting task: driver=exec driver_cfg="{Args:["a b" s]}""#,
                "starting task: driver=exec driver_cfg=redacted",
            ),
            (
                r#"launch: command=/bin/sh args="-c \"s \\" s" task=web"#,
                "launch: command=redacted args=redacted task=web",
            ),
            (r#"exec: command=["sh", "s"] tty=true"#, "exec: command=redacted tty=true"),
            (r#"path="/v1/x?namespace=a&token=s" code=500"#, r#"path="/v1/x?namespace=a&token=redacted" code=500"#),
            ("  driver_cfg=", "  driver_cfg="),
            ("  | s", "  | redacted"),
            ("  | s", "  | redacted"),
            (r#"waiting: task=web task="&{web exec map[args:[s]]}""#, "waiting: task=web task=redacted"),
            ("  task=", "  task="),
            ("  | &{web exec map[k:s", "  | redacted"),
            ("  | s]}", "  | redacted"),
            ("  error=", "  error="),
            ("  | 1 error occurred:", "  | 1 error occurred:"),
        ] {
            assert_eq!(scrubber.line(line), expected);
        }
    }
}
