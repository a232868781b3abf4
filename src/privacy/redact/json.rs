//! Nomad's JSON, whose keys say which values are names.

use nforensics_parsers::template_reads;
use serde_json::{Map, Value};

use super::stand_ins::Kind;
use super::{Mode, Redactor};
use crate::privacy::scrub::is_keyed_by_names;

/// Node attributes that say what runs there, and not which machine it is.
const GENERAL_ATTRIBUTES: [&str; 6] = ["nomad.version", "cpu.", "memory.", "kernel.", "os.", "driver."];

impl Redactor {
    /// For a record or a log line that has been through [`crate::privacy::scrub`].
    pub fn json(&mut self, value: &mut Value) {
        self.value("", value);
    }

    fn value(&mut self, key: &str, value: &mut Value) {
        match value {
            Value::String(text) if !text.is_empty() => *text = self.field(key, text),
            Value::Array(items) => items.iter_mut().for_each(|item| match item {
                Value::Object(fields) => *fields = self.object(key, std::mem::take(fields)),
                item => self.value(key, item),
            }),
            Value::Object(named) if is_keyed_by_names(key) => {
                let redact = |(name, mut item): (String, Value)| {
                    self.value("", &mut item);
                    (self.name(&name), item)
                };
                *named = std::mem::take(named).into_iter().map(redact).collect();
            }
            Value::Object(fields) => *fields = self.object(key, std::mem::take(fields)),
            _ => {}
        }
    }

    fn object(&mut self, parent: &str, mut fields: Map<String, Value>) -> Map<String, Value> {
        if self.redaction.mode != Mode::Off && matches!(parent, "Attributes" | "Links") {
            fields.retain(|key, _| GENERAL_ATTRIBUTES.iter().any(|start| key.starts_with(start)));
        }
        let is_job = fields.contains_key("JobSummary") || fields.get("TaskGroups").is_some_and(Value::is_array);
        let is_node = fields.contains_key("SchedulingEligibility") || fields.contains_key("NodeClass");
        let is_named = is_job || matches!(parent, "TaskGroups" | "Tasks" | "Services");
        let is_volume = fields.contains_key("ReadOnly");
        let is_internal = fields.get("Type").is_some_and(|kind| kind == "_core");
        let redact = |(key, mut value): (String, Value)| {
            let meaning = match &*key {
                "Name" if is_node => "NodeName",
                "Name" if is_named => "JobID",
                "ID" if is_job => "JobID",
                "Source" if is_volume => "JobID",
                "JobID" if is_internal => "",
                key => key,
            };
            self.value(meaning, &mut value);
            (if is_field(&key) { key } else { self.text(&key) }, value)
        };
        fields.into_iter().map(redact).collect()
    }

    /// The value of a JSON key or of a log line's field.
    pub fn field(&mut self, key: &str, text: &str) -> String {
        if let Some(outline) = text.find("{{").filter(|_| key == "EmbeddedTmpl") {
            let mut reads = template_reads::in_template(text, "", "");
            reads.iter_mut().for_each(|read| read.name = self.name(&read.name).into());
            return self.field(key, &text[..outline]) + &template_reads::outline(&reads);
        }
        // Numbered, so that the same evidence gives the same bundle.
        if text.strip_prefix("redacted-").is_some_and(|hash| hash.len() == 8) {
            return self.stand_ins.of(Kind::Secret, text).into();
        }
        let hides_names = self.redaction.mode == Mode::Names;
        match key {
            "JobID" | "ParentID" | "Namespace" | "TaskGroup" | "TaskName" | "Task" | "ServiceName"
            | "DestinationName" | "FailedSibling" | "failed_sibling" | "task" | "task_name" | "task_group"
            | "group" | "job_id" | "namespace" | "failed_task" | "leader_task" => {
                match text.strip_prefix("group-").filter(|_| key == "task") {
                    Some(group) if !self.known.has(text) => format!("group-{}", self.name(group)),
                    _ => self.name(text),
                }
            }
            "NodeName" => self.host(text),
            "Key" | "FilterKeys" | "job" if self.known.has(super::launcher_id(text)) => self.name(text),
            "image" | "image_name" if hides_names => self.stand_ins.of(Kind::Image, text).into(),
            "Policies" | "Role" | "VaultNamespace" | "ConsulNamespace" if hides_names => self.name(text),
            "@module" | "@level" | "@timestamp" | "Topic" | "Type" | "Status" | "ClientStatus" | "DesiredStatus"
            | "State" | "Hook" | "TriggeredBy" => text.into(),
            _ => self.text(text),
        }
    }
}

/// One of Nomad's own keys, as opposed to one that a user chose.
fn is_field(key: &str) -> bool {
    key.starts_with('@')
        || key.starts_with(char::is_uppercase)
            && key.contains(char::is_lowercase)
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric())
        || key == "ID"
}
