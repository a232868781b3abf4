use nforensics_parsers::facts::{AgentFact, Code, Notice};
use nforensics_parsers::time::{MINUTE, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::records::{self, agent_of, agent_subject, node_label, notices};
use crate::history::{Agent, AgentAt, History, Seen, Source};
use crate::model::Severity;
use crate::rules::shared::{first_line, kind_of_error, near};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject};

pub(super) static RULE: Rule = Rule::new("agent-panic", include_str!("agent_panic.md"), check);

const NOMAD: &str = "github.com/hashicorp/nomad/";

struct Panic<'h> {
    place: Place<'h>,
    agent: &'h Agent<'h>,
    time: Option<Time>,
    source: Source<'h>,
    message: &'h str,
    /// Innermost first.
    frames: Vec<&'h str>,
}

/// What panicked.
enum Place<'h> {
    /// With what it was doing.
    Agent(&'static str),
    /// With the job of the evaluation.
    Scheduler(Subject<'h>),
    Request,
    Command,
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let mut panicked = FxHashSet::default();
    for (line, panic) in history.notices.iter().filter_map(|line| Some((line, recovered(history, line)?))) {
        panicked.extend(line.agent.map(AgentAt::get));
        out.found(describe(history, &panic));
    }
    let mut context: FxHashMap<usize, Vec<Seen<'h, Notice>>> = FxHashMap::default();
    for line in notices(history, "node TTL expired").chain(notices(history, "monitoring self-drain")) {
        line.agent.into_iter().for_each(|agent| context.entry(agent.get()).or_default().push(line));
    }
    // The same log under two paths is two agents.
    let mut known = FxHashSet::default();
    for (position, agent) in history.agents.iter().enumerate() {
        let lines = context.get(&position).map_or(&[][..], Vec::as_slice);
        for (at, panic) in (0..agent.facts.len()).filter_map(|at| Some((at, crash(agent, at, lines)?))) {
            panicked.extend(matches!(panic.place, Place::Agent(_)).then_some(position));
            out.found_all(known.insert((agent.facts[at].value, panic.time)).then(|| describe(history, &panic)));
        }
        let start = unexplained_start(agent).filter(|_| !panicked.contains(&position));
        let start = start.filter(|start| known.insert((start.value, start.time)));
        out.found_all(start.map(|start| describe_restart(history, agent, start)));
    }
    // Agents cannot be counted when a log may be there twice, so quiet ones are one subject.
    let need = Need::Other("the agents' output, with standard error: journalctl -u nomad");
    out.if_no_subject(!history.agents.is_empty(), need);
}

/// A panic that the agent caught and logged.
fn recovered<'h>(history: &'h History<'h>, line: &Seen<'h, Notice>) -> Option<Panic<'h>> {
    let notice = line.value;
    let (place, message, trace) = if notice.message.starts_with("processing eval panicked") {
        let job = Subject { job: notice.field("job_id"), namespace: notice.field("namespace"), ..Subject::default() };
        let message = notice.field("error").unwrap_or("no message");
        (Place::Scheduler(job), message, notice.field("stack_trace").unwrap_or(""))
    } else {
        let request = notice.message.trim_start_matches("http: ").strip_prefix("panic serving ")?;
        (Place::Request, request.split_once(": ").map_or(request, |(_, message)| message), request)
    };
    let agent = agent_of(history, line)?;
    Some(Panic { place, agent, time: line.time, source: line.source, message, frames: frames_of(trace) })
}

/// A panic that ended its process.
fn crash<'h>(agent: &'h Agent<'h>, at: usize, lines: &[Seen<'h, Notice>]) -> Option<Panic<'h>> {
    let Seen { value: AgentFact::Panic { message, frames }, time, source, .. } = agent.facts[at] else { return None };
    let frames: Vec<_> = frames.iter().map(|frame| &**frame).collect();
    // The agent's own command is in another package.
    let is_of_command =
        frames.iter().any(|frame| frame.strip_prefix(NOMAD).is_some_and(|path| path.starts_with("command.")));
    let place = if is_of_command { Place::Command } else { Place::Agent(occasion(agent, at, lines)) };
    Some(Panic { place, agent, time, source, message: message.trim_start_matches("panic: "), frames })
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
        Some((lines, fact)) if *fact.value == AgentFact::Stopping && logged("monitoring self-drain", lines) => {
            "self-drain"
        }
        Some((_, fact)) if *fact.value == AgentFact::Stopping => "shutdown",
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

fn describe<'h>(history: &'h History<'h>, panic: &Panic<'h>) -> Finding<'h> {
    let Panic { agent, time, message, frames, .. } = panic;
    let own = agent_subject(history, agent);
    let (severity, subject, what, impact) = match panic.place {
        Place::Agent(_) => (
            Severity::Critical,
            own,
            format!("agent {} crashed", node_label(&own)),
            match agent.is_server() {
                true => {
                    "If it was the leader, scheduling paused for an election. The next leader may crash the same way."
                }
                false => "Its tasks keep running. If it misses a heartbeat, Nomad marks them as lost.",
            },
        ),
        Place::Scheduler(job) => (
            Severity::Critical,
            job,
            format!("the scheduler panicked{}", job.job.map_or_else(String::new, |job| format!(" on job {job}"))),
            "The server keeps running. The evaluation fails each time, so the job's changes are not carried out.",
        ),
        Place::Request => (
            Severity::Error,
            own,
            format!("a request to {} panicked", node_label(&own)),
            "The request failed. The agent keeps running.",
        ),
        Place::Command => (
            Severity::Error,
            Subject::default(),
            "the nomad command crashed".into(),
            "No agent went down. A request that the command had already sent still takes effect.",
        ),
    };
    let function = culprit(frames);
    let place = function.map_or_else(String::new, |function| format!(" in {function}"));
    let finding = Finding::new(severity, subject, format!("{what}{place}: {}", first_line(message)))
        .at(*time)
        .impact(impact)
        .advice("upgrade if a fix is known; otherwise report it to Nomad's maintainers with the whole trace")
        .cause(function.map_or_else(|| kind_of_error(first_line(message)), String::from))
        .sign("message", message)
        .sign("function", function.unwrap_or(""))
        .sign("stack", frames.join(" "))
        .record(*time, [panic.source], "the panic")
        .concerning(records::newest_alloc(history, &subject));
    let finding = Finding { release: history.agent_release(agent, *time), ..finding };
    let Place::Agent(occasion) = panic.place else { return finding };
    let allocs =
        own.node_id.and_then(|id| history.node(id)).into_iter().flat_map(|node| history.allocs_at(&node.allocs));
    let names_nomad = frames.iter().any(|frame| Code::of(frame) == Code::Nomad);
    finding
        .sign("after", occasion)
        .doubt_if(!names_nomad, "the trace is this agent's, although it names only a library")
        .concerning(allocs.filter(|alloc| alloc.was_lost() && near(records::stop_time(alloc), *time, 10 * MINUTE)))
}

fn describe_restart<'h>(history: &'h History<'h>, agent: &'h Agent<'h>, start: Seen<'h, AgentFact>) -> Finding<'h> {
    let subject = agent_subject(history, agent);
    let message = format!("agent {} started again, and its log shows no stop", node_label(&subject));
    Finding::new(Severity::Info, subject, message)
        .at(start.time)
        .impact("It may have been killed, or its host may have gone down. A crash shows only in its standard error.")
        .advice("read the logs of the service manager and the kernel just before this time")
        .cause("no stop")
        .cite(start, "started again")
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
