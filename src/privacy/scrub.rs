//! Takes the secrets out of whole records that are copied: Nomad's JSON and its log lines.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};

use nforensics_parsers::secrets::{LOG_FIELDS, is_secret_json_field, is_secret_log_field};
use nforensics_parsers::template_reads;
use serde_json::Value;

use super::secrets::{MASK, mask, mask_in_place};

/// The random key behind the stand-ins of one run. It is never written, so a guess cannot be tested against them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Salt(RandomState);

impl Salt {
    fn stand_in(&self, secret: &str) -> Value {
        format!("redacted-{:08x}", self.0.hash_one(secret) >> 32).into()
    }
}

/// Replaces every secret field by a short stand-in, masks free text, and keeps keys, shapes and all other values.
///
/// With the same `salt` equal secrets get equal stand-ins, so a change between job versions still shows. That of a
/// template is followed by the names that it reads.
pub(crate) fn scrub(value: &mut Value, salt: &Salt) {
    match value {
        Value::String(text) => mask_in_place(text),
        Value::Array(items) => items.iter_mut().for_each(|item| scrub(item, salt)),
        Value::Object(fields) => {
            let is_submission = fields.contains_key("Format") || fields.contains_key("VariableFlags");
            let text = |key| fields.get(key).and_then(Value::as_str).unwrap_or("");
            let reads = template_reads::in_template(text("EmbeddedTmpl"), text("LeftDelim"), text("RightDelim"));
            for (key, field) in fields {
                if is_secret_json_field(key, field) || (is_submission && key == "Source") {
                    replace(field, salt);
                    if let ("EmbeddedTmpl", Value::String(stand_in)) = (&**key, field) {
                        stand_in.push_str(&template_reads::outline(&reads));
                    }
                } else if key == "LastDrain" {
                    scrub_drain(field, salt);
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

/// A drain's message is free text, though Nomad keeps it in a `Meta`.
fn scrub_drain(drain: &mut Value, salt: &Salt) {
    let message = drain["Meta"]["message"].as_str().map(|message| mask(message).into_owned());
    scrub(drain, salt);
    if let Some(message) = message {
        drain["Meta"]["message"] = message.into();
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

/// Masks the lines of one agent's text log, given in order. A secret can span several.
#[derive(Debug, Default)]
pub(crate) struct LogScrubber(Within);

#[derive(Clone, Copy, Debug, Default)]
enum Within {
    #[default]
    Nothing,
    /// A value with line breaks is written as a block, each line after a `|`.
    Block,
    /// Before Nomad 1.2 such a value runs on over the next lines with nothing to mark them.
    Rest,
    /// A private key does too, up to its last line.
    Key,
}

impl LogScrubber {
    pub(crate) fn line<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        let of_block = line.trim_start().strip_prefix('|');
        let field = line.strip_prefix(' ').and_then(|line| line.trim_start().strip_suffix('='));
        let field = field.filter(|key| key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'));
        let is_secret = match self.0 {
            Within::Nothing => false,
            Within::Block => of_block.is_some(),
            Within::Rest | Within::Key => !starts_a_record(line) && (field.is_none() || of_block.is_some()),
        };
        if is_secret {
            if matches!(self.0, Within::Key) && line.contains("-----END") {
                self.0 = Within::Nothing;
            }
            return format!("  | {MASK}").into();
        }
        let opens_dump = of_block.is_some_and(|value| value.starts_with(" &{"));
        let opens_key = line.contains("-----BEGIN") && line.contains("PRIVATE KEY");
        self.0 = if opens_dump || field.is_some_and(|key| is_secret_log_field(key, "")) {
            Within::Block
        } else if line.contains("driver_cfg=\"") || line.contains("=\"&{") {
            Within::Rest
        } else if opens_key {
            Within::Key
        } else {
            Within::Nothing
        };
        if opens_dump { format!("  | {MASK}").into() } else { mask(line) }
    }
}

/// It starts with a date, a level or the arrow of the agent's banner.
fn starts_a_record(line: &str) -> bool {
    let line = line.trim_start();
    matches!(line.as_bytes(), [b'1' | b'2', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-' | b'/', ..])
        || ["[TRACE]", "[DEBUG]", "[INFO]", "[WARN]", "[ERR", "==>", "{\"@"].iter().any(|start| line.starts_with(start))
}

/// Takes command lines and dumps of objects out of a `log_json` record. [`scrub`] does the rest.
pub(crate) fn scrub_json_log(record: &mut Value) {
    for (key, value) in record.as_object_mut().into_iter().flatten() {
        let is_secret = match &*value {
            Value::Object(_) => true,
            Value::String(text) => !key.starts_with('@') && is_secret_log_field(key, text),
            _ => LOG_FIELDS.contains(&key.as_str()),
        };
        if is_secret {
            *value = MASK.into();
        }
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
                "starting task: driver=exec driver_cfg=[masked]",
            ),
            ("the rest of an old release's dump]}\"", "  | [masked]"),
            (
                r#"[INFO] launch: command=/bin/sh args="-c \"s \\" s" task=web"#,
                "[INFO] launch: command=[masked] args=[masked] task=web",
            ),
            (r#"2024-06-11 exec: command=["sh", "s"] tty=true"#, "2024-06-11 exec: command=[masked] tty=true"),
            (r#"path="/v1/x?namespace=a&token=abc" code=500"#, r#"path="/v1/x?namespace=a&token=[masked]" code=500"#),
            ("  driver_cfg=", "  driver_cfg="),
            ("  | s", "  | [masked]"),
            ("  | s", "  | [masked]"),
            (r#"waiting: task=web task="&{web exec map[args:[s]]}""#, "waiting: task=web task=[masked]"),
            ("  task=", "  task="),
            ("  | &{web exec map[k:s", "  | [masked]"),
            ("  | s]}", "  | [masked]"),
            ("  error=", "  error="),
            ("  | 1 error occurred:", "  | 1 error occurred:"),
            ("  | -----BEGIN EC PRIVATE KEY-----", "  | -----BEGIN EC PRIVATE KEY-----"),
            ("  | s", "  | [masked]"),
            ("[WARN] bad login: password=s", "[WARN] bad login: password=[masked]"),
        ] {
            assert_eq!(scrubber.line(line), expected);
        }
    }
}
