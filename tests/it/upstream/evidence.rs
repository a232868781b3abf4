//! Builds synthetic evidence: lines of a log, stack traces, and real event streams with changes.

use serde_json::{Value, json};

use crate::common::Capture;

/// Stands for the release in evidence, so that one trace can be tried on several.
pub const RELEASE: &str = "{release}";
/// Starts another file of the evidence. The rest of its line is the path.
pub const NEXT_FILE: char = '\u{c}';
pub const ALLOC: &str = "0b8ee3d0-8596-4fd9-9c11-62e2532fac18";
pub const SECOND: i64 = 1_000_000_000;
pub const NIL: &str = "runtime error: invalid memory address or nil pointer dereference";

/// A line of an agent's log, at a minute and second.
pub fn line(time: &str, level: &str, text: &str) -> String {
    format!("2026-12-25T12:{time}.000Z {:<7} {text}\n", format!("[{level}]"))
}

/// The line of an event of task `web`.
pub fn event(time: &str, kind: &str, message: &str) -> String {
    let fields = format!("alloc_id={ALLOC} task=web type={kind:?} msg={message:?} failed=false");
    line(time, "INFO", &format!("client.alloc_runner.task_runner: Task event: {fields}"))
}

/// Shows that a client's log goes on until then.
pub fn quiet_until(time: &str) -> String {
    line(time, "INFO", "client: node registration complete")
}

/// One goroutine, innermost function first. A package with no host is Nomad's.
pub fn stack(functions: &[&str]) -> String {
    let frame = |function: &&str| {
        let host = if function.starts_with("github.com/") { "" } else { "github.com/hashicorp/nomad/" };
        format!("{host}{function}(0x0)\n\tfile.go:9 +0x1\n")
    };
    format!("goroutine 9 [running]:\n{}", functions.iter().map(frame).collect::<String>())
}

pub fn panic(message: &str, functions: &[&str]) -> String {
    format!("panic: {message}\n\n{}", stack(functions))
}

/// A file of a capture, with [`RELEASE`] for the release that it was recorded on.
pub fn recorded(capture: &str, path: &str) -> String {
    Capture::named(capture).text(path).replace(capture.split_once('@').unwrap().1, RELEASE)
}

/// The frames of an event stream.
pub struct Stream(pub Vec<Value>);

impl Stream {
    pub fn of(capture: &str) -> Self {
        Self(recorded(capture, "events.ndjson").lines().flat_map(serde_json::from_str).collect())
    }

    fn events(&mut self) -> impl Iterator<Item = &mut Vec<Value>> {
        self.0.iter_mut().filter_map(|frame| frame.get_mut("Events")?.as_array_mut())
    }

    /// Changes each object of a topic, given the index at which it was written.
    pub fn change(mut self, topic: &str, mut change: impl FnMut(&mut Value, u64)) -> Self {
        for event in self.events().flatten().filter(|event| event["Topic"] == topic) {
            let index = event["Index"].as_u64().unwrap();
            change(&mut event["Payload"][topic], index);
        }
        self
    }

    /// Leaves out some events.
    pub fn without(mut self, is_unwanted: impl Fn(&Value) -> bool) -> Self {
        self.events().for_each(|events| events.retain(|event| !is_unwanted(event)));
        self.0.retain(|frame| frame["Events"].as_array().is_none_or(|events| !events.is_empty()));
        self
    }

    /// Ends after this index, with ten minutes of heartbeats.
    pub fn silent_after(mut self, index: u64) -> Self {
        let last = self.0.iter().rposition(|frame| frame["Index"].as_u64().is_some_and(|at| at <= index)).unwrap();
        self.0.truncate(last + 1);
        self.0.extend(vec![json!({}); 21]);
        self
    }

    /// Follows each event of a topic with a changed copy, unless `change` gives `None`.
    pub fn with_twins(mut self, topic: &str, change: impl Fn(&mut Value) -> Option<()>) -> Self {
        for events in self.events() {
            let twin = |event: &Value| {
                let mut twin = event.clone();
                change(&mut twin["Payload"][topic])?;
                twin["Key"] = twin["Payload"][topic]["ID"].clone();
                twin["Namespace"] = twin["Payload"][topic]["Namespace"].clone();
                Some(twin)
            };
            let twins: Vec<_> = events.iter().filter(|event| event["Topic"] == topic).filter_map(twin).collect();
            events.extend(twins);
        }
        self
    }

    /// Gives a job a namesake in another namespace.
    pub fn with_namesake(self, job: &str) -> Self {
        self.with_twins("Job", |twin| (twin["ID"] == job).then(|| twin["Namespace"] = json!("other")))
    }

    pub fn text(self) -> String {
        self.0.iter().map(|frame| format!("{frame}\n")).collect()
    }
}

/// The lists of events of an allocation's tasks.
pub fn task_events(alloc: &mut Value) -> impl Iterator<Item = &mut Vec<Value>> {
    let tasks = alloc.get_mut("TaskStates").and_then(Value::as_object_mut).into_iter().flatten();
    tasks.filter_map(|(_, task)| task["Events"].as_array_mut())
}

/// Replaces text that must be there.
#[track_caller]
pub fn replaced(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "no {from}");
    text.replace(from, to)
}
