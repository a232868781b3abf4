//! Records one agent's log through the monitor endpoint, which has no history and cannot resume.

use std::io::BufRead;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::access::Capability;
use super::agents::Agent;
use super::client::{ApiError, Client};
use super::journal::{Entry, Source};
use super::recorder::Recorder;
use crate::privacy::scrub::LogScrubber;

/// A monitor sends an empty frame every second.
const SUSPECT_SILENCE: Duration = Duration::from_secs(15);
const LONGEST_LINE: usize = 16 << 20;
const DROPPED: &str = "[WARN] Monitor dropped ";

#[derive(Deserialize)]
struct Frame {
    #[serde(rename = "Data")]
    data: Option<String>,
}

pub(super) struct Monitor<'a> {
    pub(super) client: &'a Client,
    pub(super) recorder: &'a Recorder<'a>,
    pub(super) level: &'a str,
    pub(super) agent: Agent,
    pub(super) file: String,
}

impl Monitor<'_> {
    /// Records until the client is closed. Drops `starting` once the monitor answers, or has failed to for a while.
    pub(super) fn follow(&self, starting: Option<Sender<()>>) {
        let Self { client, recorder, agent, .. } = self;
        let mut connected = client.retry(|| self.connect());
        match &connected {
            Ok(_) => recorder.found_evidence(),
            Err(ApiError::Denied) => return recorder.denial(Capability::AgentRead),
            // It joined in the last moments.
            Err(_) if client.is_closed() => return,
            Err(error) => self.gap(&format!("could not be opened at the start: {error}")),
        }
        let (node_id, version) = (agent.node_id.as_deref(), agent.version.as_deref());
        recorder.touch(&self.file);
        recorder.entry(Entry::Agent {
            log: &self.file,
            name: &agent.name,
            node_id,
            server: agent.is_server,
            version,
            level: self.level,
        });
        drop(starting);
        for failures in 0.. {
            let error = match connected {
                Ok(stream) => {
                    let (error, silence) = self.read(stream);
                    if !client.is_closed() {
                        self.gap(&format!("broke off, so some of its lines are lost: {error}"));
                    } else if silence > SUSPECT_SILENCE {
                        self.gap(&format!("stopped arriving {}s before the end", silence.as_secs()));
                    }
                    error
                }
                Err(error) => error,
            };
            if !client.back_off(failures, &error) {
                return;
            }
            connected = self.connect();
        }
    }

    fn gap(&self, what_happened: &str) {
        self.recorder.gap(Source::Logs, &format!("the log of {} {what_happened}", self.agent.name));
    }

    fn connect(&self) -> Result<impl BufRead + use<>, ApiError> {
        let mut query = vec![("log_level", self.level)];
        query.extend(self.agent.selector.as_ref().map(|(key, id)| (*key, id.as_str())));
        self.client
            .stream("agent/monitor", &query)?
            .ok_or(ApiError::passing("Nomad closed the connection and sent nothing"))
    }

    /// Records whole lines until the stream ends. Says why it did, and how long it had been silent.
    fn read(&self, stream: impl BufRead) -> (ApiError, Duration) {
        let mut scrubber = LogScrubber::default();
        let mut pending = Vec::new();
        let mut last_frame = Instant::now();
        for frame in serde_json::Deserializer::from_reader(stream).into_iter::<Frame>() {
            let data = match frame.map(|frame| BASE64_STANDARD.decode(frame.data.unwrap_or_default())) {
                Ok(Ok(data)) => data,
                Err(error) if error.is_io() => {
                    return (ApiError::passing(std::io::Error::from(error)), last_frame.elapsed());
                }
                _ => break,
            };
            last_frame = Instant::now();
            pending.extend(data);
            if let Some(last) = memchr::memrchr(b'\n', &pending) {
                self.write(&String::from_utf8_lossy(&pending[..=last]), &mut scrubber);
                pending.drain(..=last);
            } else if pending.len() > LONGEST_LINE {
                return (ApiError::passing("a line was longer than 16 MiB"), Duration::ZERO);
            }
        }
        (ApiError::passing("the agent closed the connection"), last_frame.elapsed())
    }

    fn write(&self, lines: &str, scrubber: &mut LogScrubber) {
        if lines.lines().any(|line| line.starts_with(DROPPED)) {
            self.gap(
                "lost lines, because the agent could not send them fast enough. Use --log-level info for fewer lines",
            );
        }
        self.recorder.log(&self.file, lines, scrubber);
    }
}
