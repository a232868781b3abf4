//! Saves the end of the standard error of each task that fails, before its allocation is collected.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::Value;

use super::access::Capability;
use super::client::{ApiError, Client, escape, items, text};
use super::lock;
use super::recorder::{Recorder, file_name};

const TAIL_BYTES: u64 = 16 * 1024;
const MOST_TASKS: usize = 200;
/// Also lets the task's last words reach its log file.
const INTERVAL: Duration = Duration::from_millis(500);
/// After these an exit is Nomad's doing, whatever its code.
const STOP_REQUESTS: [&str; 4] =
    ["Killing", "Restart Signaled", "Waiting for shutdown delay", "Skipping shutdown delay"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Task {
    allocation: String,
    name: String,
    namespace: String,
}

#[derive(Default)]
struct Failures {
    /// When each task last failed, and whether its tail has been fetched since.
    tasks: BTreeMap<Task, (i64, bool)>,
    overflowed: bool,
}

pub(super) struct TaskLogs {
    /// Failures before this Unix time in nanoseconds are passed over. `None` passes over all.
    since: Option<i64>,
    failures: Mutex<Failures>,
}

impl TaskLogs {
    pub(super) fn new(since: Option<i64>) -> Self {
        Self { since, failures: Mutex::default() }
    }

    /// Notes the tasks of an allocation that have failed anew.
    pub(super) fn consider(&self, allocation: &Value) {
        let (Some(since), Some(states)) = (self.since, allocation["TaskStates"].as_object()) else { return };
        for (name, state) in states {
            let Some(time) = last_failure(items(&state["Events"])).filter(|time| *time >= since) else { continue };
            let [id, namespace] = ["ID", "Namespace"].map(|field| text(allocation, field).to_owned());
            let task = Task { allocation: id, name: name.clone(), namespace };
            let mut failures = lock(&self.failures);
            match failures.tasks.get(&task) {
                Some((known, _)) if *known >= time => {}
                None if failures.tasks.len() >= MOST_TASKS => failures.overflowed = true,
                _ => failures.tasks.extend([(task, (time, false))]),
            }
        }
    }

    pub(super) fn follow(&self, client: &Client, recorder: &Recorder<'_>) {
        while client.pause(INTERVAL) {
            self.fetch(client, recorder);
        }
    }

    pub(super) fn finish(&self, client: &Client, recorder: &Recorder<'_>) {
        self.fetch(client, recorder);
        if lock(&self.failures).overflowed {
            recorder.say(&format!(
                "more than {MOST_TASKS} tasks failed. Only the logs of the first {MOST_TASKS} were saved"
            ));
        }
    }

    fn fetch(&self, client: &Client, recorder: &Recorder<'_>) {
        let due: Vec<_> = lock(&self.failures).tasks.clone().into_iter().filter(|(_, (_, done))| !done).collect();
        for (task, (time, _)) in due {
            match tail(client, &task) {
                Ok(tail) if tail.is_empty() => {}
                Ok(tail) => {
                    let (allocation, name) = (file_name(&task.allocation), file_name(&task.name));
                    recorder.replace_log(&format!("alloc/{allocation}/alloc/logs/{name}.stderr.0"), &tail);
                }
                Err(_) if client.is_closed() => return,
                Err(ApiError::Denied) => recorder.denial(Capability::InNamespace("read-logs", &task.namespace)),
                // A task that never started has no log, and no rule rests on one.
                Err(ApiError::NotFound) => {}
                Err(error) => {
                    recorder.say(&format!(
                        "cannot read the log of task {} in allocation {}: {error}",
                        task.name, task.allocation
                    ));
                    if !client.answers() {
                        return;
                    }
                }
            }
            lock(&self.failures).tasks.entry(task).and_modify(|(latest, done)| *done = *latest == time);
        }
    }
}

fn last_failure(events: &[Value]) -> Option<i64> {
    let failed = |at: usize| {
        let event = &events[at];
        let was_asked = at > 0 && STOP_REQUESTS.contains(&text(&events[at - 1], "Type"));
        let crashed = text(event, "Type") == "Terminated" && !was_asked && event["ExitCode"].as_i64() != Some(0);
        let unhealthy = text(&event["Details"], "restart_reason").starts_with("healthcheck");
        crashed || unhealthy || event["FailsTask"] == true
    };
    (0..events.len()).rev().find(|at| failed(*at)).and_then(|at| events[at]["Time"].as_i64())
}

fn tail(client: &Client, task: &Task) -> Result<String, ApiError> {
    let offset = TAIL_BYTES.to_string();
    let place = [("namespace", task.namespace.as_str()), ("task", &task.name), ("type", "stderr")];
    let extent = [("origin", "end"), ("offset", &offset), ("plain", "true")];
    let path = format!("client/fs/logs/{}", escape(&task.allocation));
    let bytes = client.bytes(&path, &[place, extent].concat(), TAIL_BYTES)?;
    // A full tail starts in the middle of a line.
    let torn = memchr::memchr(b'\n', &bytes).filter(|at| bytes.len() as u64 == TAIL_BYTES && at + 1 < bytes.len());
    Ok(String::from_utf8_lossy(&bytes[torn.map_or(0, |at| at + 1)..]).into_owned())
}
