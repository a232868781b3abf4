use nforensics_parsers::facts::{AgentFact, Code, Notice};
use nforensics_parsers::time::{MINUTE, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::records::{self, agent_of, agent_subject, node_label};
use crate::history::{Agent, AgentAt, History, Seen, Source};
use crate::model::Severity;
use crate::rules::shared::{first_line, near, stopped_as};
use crate::rules::{Finding, Need, Outcomes, Page, Rule, Subject};

pub(super) static RULE: Rule =
    Rule { id: "agent-panic", page: Page(include_str!("agent_panic.md")), thresholds: &[], caused_by: &[], check };

const NOMAD: &str = "github.com/hashicorp/nomad/";

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let mut panicked = FxHashSet::default();
    for line in &history.notices {
        if let Some(finding) = agent_of(history, line).and_then(|agent| recovered(history, agent, line)) {
            panicked.extend(line.agent.map(AgentAt::get));
            out.found(finding);
        }
    }
    let mut context: FxHashMap<usize, Vec<Seen<'h, Notice>>> = FxHashMap::default();
    for line in records::notices(history, "node TTL expired").chain(records::notices(history, "monitoring self-drain"))
    {
        line.agent.into_iter().for_each(|agent| context.entry(agent.get()).or_default().push(line));
    }
    // The same log under two paths is two agents.
    let mut known = FxHashSet::default();
    for (position, agent) in history.agents.iter().enumerate() {
        let lines = context.get(&position).map_or(&[][..], Vec::as_slice);
        for (at, fact) in agent.facts.iter().enumerate() {
            if let AgentFact::Panic { message, frames } = fact.value {
                let frames: Vec<_> = frames.iter().map(|frame| &**frame).collect();
                let trace = Trace { message: message.trim_start_matches("panic: "), frames: &frames };
                let is_of_command = trace.is_of_command();
                if !is_of_command {
                    panicked.insert(position);
                }
                if known.insert((fact.value, fact.time)) {
                    out.found(if is_of_command {
                        command_crashed(history, agent, *fact, &trace)
                    } else {
                        crashed(history, agent, *fact, &trace).sign("after", occasion(agent, at, lines))
                    });
                }
            }
        }
        let start = unexplained_start(agent).filter(|_| !panicked.contains(&position));
        if let Some(start) = start.filter(|start| known.insert((start.value, start.time))) {
            out.found(vanished(history, agent, start));
        }
    }
    // Agents cannot be counted when a log may be there twice, so quiet ones are one subject.
    match out.checked {
        0 if history.agents.is_empty() => {
            out.cannot_tell(Need::Other("the agents' output, with standard error: journalctl -u nomad"))
        }
        0 => out.clear(),
        _ => {}
    }
}

/// The innermost function of Nomad's own, without its package's path.
fn culprit<'f>(frames: &[&'f str]) -> Option<&'f str> {
    // The frames above the last `panic` are those of the handlers that it ran.
    let below = frames.iter().rposition(|frame| *frame == "panic").map_or(frames, |at| &frames[at + 1..]);
    below.iter().find(|frame| frame.starts_with(NOMAD))?.rsplit('/').next()
}

/// The functions of a trace that was logged as one value.
fn frames_of(trace: &str) -> Vec<&str> {
    let calls = trace.lines().flat_map(|line| line.split("\\n")).filter_map(|line| line.trim_end().strip_suffix(')'));
    calls.filter_map(|call| Some(call.rsplit_once('(')?.0.trim_start_matches([' ', '|']))).collect()
}

struct Trace<'t> {
    message: &'t str,
    frames: &'t [&'t str],
}

impl Trace<'_> {
    /// The agent's own command is in another package.
    fn is_of_command(&self) -> bool {
        self.frames.iter().any(|frame| frame.strip_prefix(NOMAD).is_some_and(|path| path.starts_with("command.")))
    }

    fn finding<'h>(
        &self,
        severity: Severity,
        subject: Subject<'h>,
        what: String,
        (agent, time, source): (&Agent<'h>, Option<Time>, Source<'h>),
        history: &History<'h>,
    ) -> Finding<'h> {
        let function = culprit(self.frames);
        let place = function.map_or_else(String::new, |function| format!(" in {function}"));
        let mut finding = Finding::new(severity, subject, format!("{what}{place}: {}", first_line(self.message)))
            .at(time)
            .advice("upgrade if a fix is known; otherwise report it to Nomad's maintainers with the whole trace")
            .cause(function.unwrap_or(self.message))
            .sign("message", self.message)
            .sign("function", function.unwrap_or(""))
            .sign("stack", self.frames.join(" "))
            .record(time, [source], "the panic");
        finding.release = history.agent_release(agent, time);
        finding
    }
}

fn recovered<'h>(history: &'h History<'h>, agent: &'h Agent<'h>, line: &Seen<'h, Notice>) -> Option<Finding<'h>> {
    let (notice, place) = (line.value, (agent, line.time, line.source));
    if notice.message.starts_with("processing eval panicked") {
        let frames = frames_of(notice.field("stack_trace").unwrap_or(""));
        let job = notice.field("job_id");
        let subject = Subject { job, namespace: notice.field("namespace"), ..Subject::default() };
        let what = format!("the scheduler panicked{}", job.map_or_else(String::new, |job| format!(" on job {job}")));
        let trace = Trace { message: notice.field("error").unwrap_or("no message"), frames: &frames };
        let impact =
            "The server lives on, but the evaluation fails each time, so the job's changes are not carried out.";
        let finding = trace.finding(Severity::Critical, subject, what, place, history);
        return Some(finding.impact(impact).concerning(records::newest_alloc(history, &subject)));
    }
    let request = notice.message.trim_start_matches("http: ").strip_prefix("panic serving ")?;
    let (subject, frames) = (agent_subject(history, agent), frames_of(request));
    let trace = Trace { message: request.split_once(": ").map_or(request, |(_, message)| message), frames: &frames };
    let what = format!("a request to {} panicked", node_label(&subject));
    Some(
        trace.finding(Severity::Error, subject, what, place, history).impact("The agent lives on; the request failed."),
    )
}

fn command_crashed<'h>(
    history: &'h History<'h>,
    agent: &'h Agent<'h>,
    fact: Seen<'h, AgentFact>,
    trace: &Trace<'_>,
) -> Finding<'h> {
    let (what, place) = ("the nomad command crashed".into(), (agent, fact.time, fact.source));
    let finding = trace.finding(Severity::Error, Subject::default(), what, place, history);
    finding.impact("No agent went down. The command did not finish, though a request that it had sent still holds.")
}

fn crashed<'h>(
    history: &'h History<'h>,
    agent: &'h Agent<'h>,
    fact: Seen<'h, AgentFact>,
    trace: &Trace<'_>,
) -> Finding<'h> {
    let subject = agent_subject(history, agent);
    let impact = if agent.is_server() {
        "If this server led, scheduling paused for an election, and the next leader may meet the same state."
    } else {
        "Its tasks run unattended until it is back, and are given up as lost if that takes longer than a heartbeat."
    };
    let allocs =
        agent.node_id.and_then(|id| history.node(id)).into_iter().flat_map(|node| history.allocs_at(&node.allocs));
    let lost = allocs.filter(|alloc| {
        stopped_as(alloc, "is lost since")
            && near(alloc.stop_order().and_then(|order| order.time), fact.time, 10 * MINUTE)
    });
    let what = format!("agent {} crashed", node_label(&subject));
    let names_nomad = trace.frames.iter().any(|frame| Code::of(frame) == Code::Nomad);
    trace
        .finding(Severity::Critical, subject, what, (agent, fact.time, fact.source), history)
        .impact(impact)
        .doubt((!names_nomad).then_some("the trace, whose goroutine runs none of Nomad's own code, is this agent's"))
        .concerning(lost)
}

/// What the agent was doing when it crashed. A trace has no time of its own, so this goes by lines.
fn occasion(agent: &Agent<'_>, at: usize, lines: &[Seen<'_, Notice>]) -> &'static str {
    let panic = agent.facts[at];
    let lines_before = |source: &Source<'_>| {
        panic.source.cite.line.checked_sub(source.cite.line).filter(|_| source.same_input(&panic.source))
    };
    let turns = agent.facts.iter().filter(|fact| matches!(fact.value, AgentFact::Banner(_) | AgentFact::Stopping));
    let last_turn = turns.filter_map(|fact| Some((lines_before(&fact.source)?, fact))).min_by_key(|(lines, _)| *lines);
    let logged = |start: &str, most: u64| {
        let alike = lines.iter().filter(|line| line.message.starts_with(start));
        alike.filter_map(|line| lines_before(&line.source)).any(|lines| lines <= most)
    };
    match last_turn {
        _ if logged("node TTL expired", 3) => "heartbeat-expiry",
        Some((lines, fact)) if *fact.value == AgentFact::Stopping => {
            if logged("monitoring self-drain", lines) {
                "self-drain"
            } else {
                "shutdown"
            }
        }
        _ => "other",
    }
}

/// A start that follows another with no stop between.
fn unexplained_start<'h>(agent: &Agent<'h>) -> Option<Seen<'h, AgentFact>> {
    let turns = agent.facts.iter().filter(|fact| matches!(fact.value, AgentFact::Banner(_) | AgentFact::Stopping));
    let is_start = |fact: &Seen<'h, AgentFact>| *fact.value != AgentFact::Stopping;
    let is_unexplained = |(before, after): &(&Seen<'h, AgentFact>, &Seen<'h, AgentFact>)| {
        is_start(before) && is_start(after) && before.time != after.time && !after.source.input.is_lossy()
    };
    turns.clone().zip(turns.skip(1)).find(is_unexplained).map(|(_, after)| *after)
}

fn vanished<'h>(history: &'h History<'h>, agent: &'h Agent<'h>, start: Seen<'h, AgentFact>) -> Finding<'h> {
    let subject = agent_subject(history, agent);
    let message = format!("agent {} started again with no sign that it had been stopped", node_label(&subject));
    Finding::new(Severity::Info, subject, message)
        .at(start.time)
        .impact("It may have been killed, have crashed with its standard error kept elsewhere, or have lost its host.")
        .advice("look at the service manager's and the kernel's log just before this time")
        .cause("no stop")
        .record(start.time, [start.source], "started again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_culprit_is_below_the_handlers_and_the_libraries() {
        let trace = "goroutine 5 [running]:\ngithub.com/hashicorp/nomad/a.recoverer.func1()\n\ta.go:1 +0x6\n\
                     panic({0x1, 0x2})\nmath/rand.Intn(...)\ngithub.com/hashicorp/nomad/x/b.(*T).pick(0x1, {0x2})\n";
        assert_eq!(culprit(&frames_of(trace)), Some("b.(*T).pick"));
    }
}
