//! The course of one recording: streams, a snapshot, the command, a drain, another snapshot.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::access::{ALL_NAMESPACES, Capability};
use super::agents::Roster;
use super::client::{ApiError, Client, header};
use super::clock::ClusterClock;
use super::command::{Interrupt, Running, failure_code};
use super::endpoint::Endpoint;
use super::events::{self, NamespaceWatch, Subscription};
use super::journal::{Entry, Source};
use super::monitor::Monitor;
use super::recorder::Recorder;
use super::snapshot::{Allocations, Snapshot};
use super::task_logs::TaskLogs;
use super::{CollectError, Outcome, Say, Settings};

/// Clients send their updates in batches, a little after the fact.
const DRAIN: Duration = Duration::from_secs(2);
const CATCH_UP: Duration = Duration::from_secs(5);
const ROSTER_POLL: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(20);

pub(crate) fn collect(settings: &Settings, say: Say<'_>) -> Result<Outcome, CollectError> {
    Recorder::ensure_unused(&settings.folder)?;
    let endpoint = Arc::new(Endpoint::from_environment()?);
    let client = Client::new(endpoint.clone());
    let address = endpoint.address.clone();
    let clock = greet(&client).map_err(|error| CollectError::Unreachable {
        address: address.clone(),
        cause: endpoint.without_secrets(&error.to_string()),
    })?;

    let namespace = settings.namespace.as_deref().unwrap_or(ALL_NAMESPACES);
    let start = Entry::Start { collector: env!("CARGO_PKG_VERSION"), namespace, streams: settings.streams() };
    let recorder = Recorder::begin(&settings.folder, &endpoint, clock, say, start)?;
    let since = if settings.streams() { i64::try_from(recorder.began().as_nanosecond()).unwrap_or(0) } else { 0 };
    let session = Session {
        settings,
        namespace,
        region: endpoint.region.clone(),
        streams: client.child(),
        client,
        recorder: &recorder,
        logs: TaskLogs::new(settings.task_logs.then_some(since)),
        namespaces: NamespaceWatch::default(),
        interrupt: Interrupt::catch().map_err(CollectError::Signals)?,
    };
    let command = session.record();
    if !recorder.has_evidence() {
        recorder.discard();
        return Err(CollectError::NothingRecorded { address });
    }
    let exit_code = session.conclude(command);
    Ok(Outcome { exit_code, shortfalls: recorder.shortfalls() })
}

/// Makes sure that a cluster with a leader answers, and reads its clock.
fn greet(client: &Client) -> Result<ClusterClock, ApiError> {
    client.retry(|| {
        let sent = Timestamp::now();
        let reply = client.send("status/leader", &[])?;
        let clock = ClusterClock::from_reply(header(&reply, "Date"), sent, Timestamp::now());
        match Client::accept(reply) {
            // A refusal is an answer; later requests tell which capability is missing.
            Ok(_) | Err(ApiError::Denied) => Ok(clock),
            Err(ApiError::NotFound) => {
                Err(ApiError::Lasting("HTTP 404. Check that NOMAD_ADDR is the address of Nomad".to_owned()))
            }
            Err(error) => Err(error),
        }
    })
}

/// How far the command has got.
enum Command {
    None,
    NotStarted { exit_code: i32 },
    Started(Running),
}

struct Session<'a> {
    settings: &'a Settings,
    namespace: &'a str,
    region: Option<String>,
    client: Client,
    /// Closing it ends every background thread.
    streams: Arc<Client>,
    recorder: &'a Recorder<'a>,
    logs: TaskLogs,
    namespaces: NamespaceWatch,
    interrupt: Interrupt,
}

impl Session<'_> {
    fn record(&self) -> Command {
        // Before any subscription is made, so that every namespace is either covered by it or seen to be new.
        let namespace_index = self.namespaces.look(&self.client, None, &[]).unwrap_or_default();
        Capability::InNamespace("list-jobs", self.namespace).check(&self.client, self.recorder);
        if !self.settings.streams() {
            Capability::InNamespace("read-job", self.namespace).check(&self.client, self.recorder);
            self.snapshot("start", &Allocations::new());
            return Command::None;
        }
        let plan = events::plan(&self.client, self.recorder, self.namespace);
        thread::scope(|scope| {
            let (starting, all_started) = mpsc::channel();
            for subscription in &plan {
                let starting = starting.clone();
                scope.spawn(move || subscription.follow(&self.streams, self.recorder, &self.logs, starting));
            }
            scope.spawn(|| self.namespaces.follow(&self.streams, namespace_index, &plan));
            scope.spawn(|| self.logs.follow(&self.streams, self.recorder));
            scope.spawn(move || self.monitor_agents(scope, starting));
            wait_until(None, || all_started.try_recv() == Err(TryRecvError::Disconnected) || self.is_interrupted());

            let at_start = self.snapshot("start", &Allocations::new());
            let command = if self.recorder.has_evidence() { self.run(&plan, &at_start) } else { Command::None };
            self.streams.close();
            command
        })
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.signal().is_some()
    }

    fn snapshot(&self, moment: &str, earlier: &Allocations) -> Allocations {
        let Self { client, recorder, logs, namespace, namespaces, .. } = self;
        Snapshot { client, recorder, logs, namespace, namespaces, moment }.take(earlier)
    }

    fn monitor_agents<'s>(&'s self, scope: &'s Scope<'s, '_>, starting: Sender<()>) {
        let (client, recorder, limit) = (&*self.streams, self.recorder, self.settings.max_agents);
        let Some(mut roster) = (limit > 0).then(|| Roster::new(client, recorder, self.region.clone(), limit)).flatten()
        else {
            return;
        };
        let mut starting = Some(starting);
        loop {
            match roster.newcomers(client, recorder) {
                Ok(newcomers) => newcomers.into_iter().for_each(|(file, agent)| {
                    let monitor = Monitor { client, recorder, level: &self.settings.log_level, agent, file };
                    let starting = starting.clone();
                    scope.spawn(move || monitor.follow(starting));
                }),
                Err(ApiError::Denied) => return recorder.denial(Capability::NodeRead),
                Err(error) if starting.is_some() => {
                    recorder.gap(Source::Logs, &format!("the agents could not be listed at the start: {error}"));
                }
                Err(_) => {}
            }
            starting = None;
            if !client.pause(ROSTER_POLL) {
                return;
            }
        }
    }

    /// Everything from the start of the command to the last snapshot.
    fn run(&self, plan: &[Subscription], at_start: &Allocations) -> Command {
        let command = self.start_command();
        wait_until(self.settings.duration, || match &command {
            Command::None => self.is_interrupted(),
            Command::NotStarted { .. } => true,
            Command::Started(running) => running.exit_code().is_some() || self.is_interrupted(),
        });
        wait_until(Some(DRAIN), || {
            if let Command::Started(running) = &command {
                running.relay(&self.interrupt);
            }
            false
        });
        if matches!(&command, Command::Started(running) if running.exit_code().is_none()) {
            self.recorder.gap(Source::Recording, "the recording ended while the command was still running");
        }
        let at_end = self.snapshot("end", at_start);
        self.namespaces.look(&self.client, None, plan).ok();
        self.catch_up(plan, at_start, &at_end);
        command
    }

    fn start_command(&self) -> Command {
        let folder = self.settings.folder.display();
        let Some((program, arguments)) = self.settings.command.split_first() else {
            self.recorder.say(&format!("recording to {folder}. Press Ctrl-C to stop early"));
            return Command::None;
        };
        let (cause, exit_code) = match self.interrupt.exit_code() {
            Some(exit_code) => ("interrupted".to_owned(), exit_code),
            None => {
                self.recorder.say(&format!("recording to {folder}"));
                match Running::start(program, arguments) {
                    Ok(running) => return Command::Started(running),
                    Err(error) => (error.to_string(), failure_code(&error)),
                }
            }
        };
        self.recorder.gap(Source::Recording, &format!("{} was not started: {cause}", program.display()));
        Command::NotStarted { exit_code }
    }

    /// A stream that is open may still lag or have stalled. The snapshots show how far it should have got.
    fn catch_up(&self, plan: &[Subscription], at_start: &Allocations, at_end: &Allocations) {
        let newest = |subscription: &Subscription| {
            let changed = at_end.iter().filter(|(key, index)| at_start.get(key) != Some(index));
            let covered = changed.filter(|((namespace, _), _)| subscription.covers(namespace));
            covered.map(|(_, index)| *index).max().unwrap_or(0)
        };
        let targets: Vec<_> = plan.iter().map(|subscription| (subscription, newest(subscription))).collect();
        wait_until(Some(CATCH_UP), || targets.iter().all(|(subscription, index)| subscription.has_reached(*index)));
        for (subscription, newest) in targets {
            let reached = subscription.last_index();
            if reached < newest {
                let message = format!(
                    "the last events are missing. The event stream got to index {reached}, but an allocation changed at {newest}"
                );
                self.recorder.gap(Source::Events, &message);
            }
        }
    }

    /// Ends the recording, and only then waits for a command that outlasts it.
    fn conclude(&self, command: Command) -> Option<i32> {
        self.logs.finish(&self.client, self.recorder);
        if self.namespace != ALL_NAMESPACES && self.namespaces.lacks(self.namespace) {
            let message = format!("no namespace called {} exists, or the token cannot see it", self.namespace);
            self.recorder.gap(Source::Recording, &message);
        }
        self.recorder.entry(Entry::End);
        match command {
            Command::None => None,
            Command::NotStarted { exit_code } => Some(exit_code),
            Command::Started(running) => {
                wait_until(None, || {
                    running.relay(&self.interrupt);
                    running.exit_code().is_some()
                });
                running.exit_code()
            }
        }
    }
}

fn wait_until(limit: Option<Duration>, mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() && limit.is_none_or(|limit| began.elapsed() < limit) {
        thread::sleep(TICK);
    }
}
