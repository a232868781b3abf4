//! Follows the event stream across broken connections and new namespaces.

use std::collections::BTreeSet;
use std::io::{BufRead, Read};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::access::{ALL_NAMESPACES, Capability};
use super::client::{ApiError, Client, items, text};
use super::continuity::Continuity;
use super::journal::Source;
use super::lock;
use super::recorder::Recorder;
use super::task_logs::TaskLogs;

const FILE: &str = "events.ndjson";
/// The default, all topics, needs a management token.
const JOB_TOPICS: [&str; 5] = ["Allocation", "Deployment", "Evaluation", "Job", "Service"];
const LARGEST_FRAME: u64 = 256 << 20;
/// For a token that can read only some namespaces, each of which takes a connection.
const MOST_NAMESPACES: usize = 16;
const NAMESPACE_POLL: Duration = Duration::from_millis(200);
/// How often a stream may hang up at once before that counts as a refusal.
const SILENT_REFUSALS: u32 = 3;
const NO_BROKER: &str = "Nomad sends no events. Check that the servers do not have enable_event_broker = false";

pub(super) struct Subscription {
    namespace: String,
    topics: Vec<&'static str>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    continuity: Continuity,
    connection: Option<Arc<Client>>,
    /// Events from this index on have to be asked for again.
    rewind_to: Option<u64>,
}

/// The subscriptions that cover as much of `namespace`, and of the nodes, as the token allows.
pub(super) fn plan(client: &Client, recorder: &Recorder<'_>, namespace: &str) -> Vec<Subscription> {
    let node_topic = Capability::NodeRead.check(client, recorder).then_some("Node");
    let readable = |name: &str| Capability::InNamespace("read-job", name).check(client, recorder);
    let whole = Subscription::new(namespace, JOB_TOPICS.into_iter().chain(node_topic));
    let refusal = if readable(namespace) { whole.refusal(client) } else { Some(Refusal::Denied) };
    if refusal.is_none() {
        return vec![whole];
    }
    let mut plan = Vec::from_iter(node_topic.map(|topic| Subscription::new("default", [topic])));
    if namespace == ALL_NAMESPACES
        && let Ok(known) = client.get("namespaces", &[])
    {
        let names = items(&known.value).iter().map(|namespace| text(namespace, "Name"));
        let mut names = names.filter(|name| readable(name));
        plan.extend(names.by_ref().take(MOST_NAMESPACES).map(|name| Subscription::new(name, JOB_TOPICS)));
        let left_out: Vec<_> = names.collect();
        if !left_out.is_empty() {
            recorder.gap(
                Source::Events,
                &format!(
                    "the events of these namespaces are not recorded, because there are too many: {}",
                    left_out.join(", ")
                ),
            );
        }
    }
    // Streams that the token is known to be allowed hang up too, so the token is not the cause.
    if refusal == Some(Refusal::Silent) && plan.iter().all(|part| part.refusal(client) == refusal) {
        return vec![whole];
    }
    recorder.denial(Capability::InNamespace("read-job", namespace));
    plan
}

#[derive(Clone, Copy, PartialEq)]
enum Refusal {
    Denied,
    /// Newer servers send `200 OK` and hang up, both on a token that they refuse and when they have no event broker.
    Silent,
}

impl Subscription {
    fn new(namespace: &str, topics: impl IntoIterator<Item = &'static str>) -> Self {
        Self { namespace: namespace.to_owned(), topics: topics.into_iter().collect(), state: Mutex::default() }
    }

    /// It brings the events of this namespace's jobs.
    pub(super) fn covers(&self, namespace: &str) -> bool {
        self.topics.contains(&"Job") && [ALL_NAMESPACES, namespace].contains(&self.namespace.as_str())
    }

    pub(super) fn last_index(&self) -> u64 {
        lock(&self.state).continuity.last_index()
    }

    /// It has everything up to `index`, and nothing in doubt.
    pub(super) fn has_reached(&self, index: u64) -> bool {
        let state = lock(&self.state);
        state.continuity.last_index() >= index && state.continuity.unproven_since().or(state.rewind_to).is_none()
    }

    fn connect(&self, client: &Client, index: u64) -> Result<Option<impl BufRead + use<>>, ApiError> {
        let index = index.to_string();
        let mut query: Vec<_> = self.topics.iter().map(|topic| ("topic", *topic)).collect();
        query.extend([("namespace", self.namespace.as_str()), ("index", &index)]);
        client.stream("event/stream", &query)
    }

    /// A token can have a rule for all namespaces and another that denies it one, which only the stream objects to.
    fn refusal(&self, client: &Client) -> Option<Refusal> {
        if !client.has_token() {
            return None;
        }
        for _ in 0..SILENT_REFUSALS {
            match self.connect(client, 0) {
                Ok(None) => {}
                Err(ApiError::Denied) => return Some(Refusal::Denied),
                _ => return None,
            }
        }
        Some(Refusal::Silent)
    }

    fn open(&self, client: &Client, index: u64) -> Result<impl BufRead + use<>, ApiError> {
        match self.connect(client, index) {
            Ok(stream) => stream.ok_or(ApiError::passing(NO_BROKER)),
            Err(ApiError::NotFound) => Err(ApiError::Lasting("HTTP 404. It needs Nomad 1.0 or later".to_owned())),
            Err(error) if error.to_string().contains("EventBroker") => Err(ApiError::Lasting(NO_BROKER.to_owned())),
            Err(error) => Err(error),
        }
    }

    /// Records until `client` is closed. Drops `starting` once the stream answers, or has failed to for a while.
    pub(super) fn follow(&self, client: &Client, recorder: &Recorder<'_>, logs: &TaskLogs, starting: Sender<()>) {
        let mut starting = Some(starting);
        let mut failures = 0;
        let mut last_error = None;
        let mut has_answered = false;
        while !client.is_closed() {
            let connection = client.child();
            let index = self.prepare(&connection, starting.is_some());
            let open = || self.open(&connection, index);
            let error = match if starting.is_some() { connection.retry(open) } else { open() } {
                Ok(stream) => {
                    recorder.found_evidence();
                    recorder.touch(FILE);
                    (starting, last_error, has_answered) = (None, None, true);
                    let before = self.last_index();
                    let error = self.read(stream, recorder, logs);
                    failures = if self.last_index() > before { 0 } else { failures };
                    error
                }
                Err(error) => error,
            };
            if connection.is_closed() {
                continue;
            }
            if let Some(_starting) = starting.take() {
                recorder.gap(Source::Events, &format!("the event stream did not answer at the start: {error}"));
            }
            client.back_off(failures, &error);
            (failures, last_error) = (failures + 1, Some(error));
        }
        if !has_answered && starting.is_none() {
            return;
        }
        let state = lock(&self.state);
        let unproven = state.continuity.unproven_since().or(state.rewind_to);
        if let Some(index) = unproven.or(last_error.is_some().then(|| state.continuity.last_index())) {
            let cause = last_error.map(|error| format!(" ({error})")).unwrap_or_default();
            recorder.gap(Source::Events, &format!("the event stream broke off after index {index}{cause}"));
        }
    }

    /// The index that the next connection starts at.
    fn prepare(&self, connection: &Arc<Client>, is_first: bool) -> u64 {
        let mut state = lock(&self.state);
        state.connection = Some(connection.clone());
        let wanted = state.rewind_to.take().unwrap_or(u64::MAX);
        if is_first { 0 } else { state.continuity.resume(wanted) }
    }

    /// Records frames until the stream ends, and says why it did.
    fn read(&self, mut stream: impl BufRead, recorder: &Recorder<'_>, logs: &TaskLogs) -> ApiError {
        let mut line = Vec::new();
        loop {
            line.clear();
            match stream.by_ref().take(LARGEST_FRAME).read_until(b'\n', &mut line) {
                Ok(0) => return ApiError::passing("the server closed the connection"),
                Ok(_) if line.trim_ascii().is_empty() => continue,
                Ok(_) => {}
                Err(error) => return ApiError::passing(error),
            }
            // Nomad ends a stream with a line of plain text, which a torn frame must not be taken for.
            let Ok(mut frame) = serde_json::from_slice::<Value>(&line) else {
                let words = String::from_utf8_lossy(&line[..line.len().min(200)]);
                return ApiError::passing(if words.contains('{') { "an event was cut off" } else { words.trim() });
            };
            let index = frame["Index"].as_u64().unwrap_or_default();
            let Some(events) = frame.get_mut("Events").and_then(Value::as_array_mut) else { continue };
            let lost_after = lock(&self.state).continuity.admit(index, events);
            if let Some(last) = lost_after {
                let message = format!(
                    "some events are lost. The event stream skipped from index {last} to {index} after it reconnected"
                );
                recorder.gap(Source::Events, &message);
            }
            events.iter().for_each(|event| logs.consider(&event["Payload"]["Allocation"]));
            if !events.is_empty() {
                recorder.json(FILE, frame);
            }
        }
    }

    fn rewind(&self, index: u64) {
        let mut state = lock(&self.state);
        state.rewind_to = Some(state.rewind_to.map_or(index, |earlier| earlier.min(index)));
        state.connection.iter().for_each(|connection| connection.close());
    }
}

/// Newer servers settle which namespaces a subscription covers when it is made, so a new one needs a new subscription.
#[derive(Default)]
pub(super) struct NamespaceWatch {
    /// Names with their creation index: one that is deleted and made again is new.
    known: Mutex<BTreeSet<(String, u64)>>,
}

impl NamespaceWatch {
    /// Every namespace seen so far. Before Nomad 1.0 they cannot be listed, and there is only one.
    pub(super) fn names(&self) -> BTreeSet<String> {
        let names: BTreeSet<_> = lock(&self.known).iter().map(|(name, _)| name.clone()).collect();
        if names.is_empty() { ["default".to_owned()].into() } else { names }
    }

    /// Namespaces could be listed, and this one was never among them.
    pub(super) fn lacks(&self, name: &str) -> bool {
        let known = lock(&self.known);
        !known.is_empty() && known.iter().all(|(known, _)| known != name)
    }

    /// Waits for a change after `index`, if one is given, and gives the index of the list.
    pub(super) fn look(&self, client: &Client, index: Option<&str>, plan: &[Subscription]) -> Result<String, ApiError> {
        let list = client.get("namespaces", &[("index", index.unwrap_or("0")), ("wait", "20s")])?;
        for namespace in items(&list.value) {
            let (name, created) = (text(namespace, "Name"), namespace["CreateIndex"].as_u64().unwrap_or_default());
            if lock(&self.known).insert((name.to_owned(), created)) {
                plan.iter()
                    .filter(|subscription| subscription.covers(name))
                    .for_each(|subscription| subscription.rewind(created));
            }
        }
        Ok(list.index.unwrap_or_default())
    }

    pub(super) fn follow(&self, client: &Client, mut index: String, plan: &[Subscription]) {
        while client.pause(NAMESPACE_POLL) {
            match self.look(client, Some(&index), plan) {
                Ok(next) => index = next,
                Err(error) if client.back_off(u32::MAX, &error) => {}
                Err(_) => return,
            }
        }
    }
}
