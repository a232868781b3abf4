//! What the messages of Nomad 0.9 and later mean.

use super::fields::Fields;
use super::{Body, Record, Writer, banner, requests};
use crate::facts::{
    AgentFact, Channel, DeployStep, EventDetails, EventKind, Fact, KnownEvent, Level, Mark, MarkKind, Notice, Refusal,
    TaskEvent,
};
use crate::gather::{Flaw, Gather, clip};
use crate::line::Line;
use crate::time::{Time, TimeReader, format_duration};
use crate::version::Version;

/// What a message about one allocation says.
pub(super) enum Said {
    Event(EventKind, Channel, String, EventDetails),
    Mark(MarkKind),
}

type Reading = fn(&Fields<'_>) -> Option<Said>;

/// For each message about one allocation: the key that it ends with, and how to read it.
#[inline(always)]
fn about_alloc(headline: &str) -> Option<(&'static str, Reading)> {
    fn mark(kind: MarkKind) -> Option<Said> {
        Some(Said::Mark(kind))
    }
    Some(match headline {
        "Task event" => ("failed", task_event),
        "restarting task" => ("delay", restarting),
        "not restarting task" => ("reason", not_restarting),
        "setting task state" | "appending task event" => ("state", |fields| traced(fields.get("event")?)),
        "Kill requested" | "Kill event" => ("task", |fields| traced(fields.get("event_type")?)),
        "running exited hooks" => ("start", |_| implied(KnownEvent::Terminated, "")),
        "running driver failed" => {
            ("error", |fields| implied(KnownEvent::DriverFailure, fields.get("error").unwrap_or("")))
        }
        "Restart requested" => ("failure", |fields| restart_requested(fields, false)),
        "Force restart requested" => ("failure", |fields| restart_requested(fields, true)),
        "waiting before killing task" => {
            ("shutdown_delay", |fields| mark(MarkKind::TaskDelay(fields.duration("shutdown_delay")?)))
        }
        "skipping shutdown_delay" => ("shutdown_delay", |_| mark(MarkKind::TaskDelayWaived)),
        "delay before killing tasks" | "waiting before removing group service" => ("shutdown_delay", |fields| {
            mark(MarkKind::GroupDelay {
                delay: fields.duration("shutdown_delay")?,
                group: fields.get("group").map(Into::into),
            })
        }),
        "lifecycle start condition has been met, proceeding" => ("task", |_| mark(MarkKind::GateOpened)),
        "watching" => ("min_healthy_time", |fields| {
            mark(MarkKind::HealthWatch {
                min_healthy_time: fields.duration("min_healthy_time"),
                checks: fields.flag("checks"),
            })
        }),
        "deadline reached; setting unhealthy" => ("alloc_id", |_| mark(MarkKind::HealthDeadlineReached)),
        "health set" => ("healthy", |fields| mark(MarkKind::HealthSet(fields.flag("healthy")?))),
        "restarting due to unhealthy check" => {
            ("check", |fields| mark(MarkKind::CheckRestart { check: fields.get("check")?.into() }))
        }
        "waiting for previous alloc to terminate" | "waiting for remote previous alloc to terminate" => {
            ("previous_alloc", |fields| mark(MarkKind::WaitsFor(fields.get("previous_alloc")?.into())))
        }
        "marking allocation for GC" => ("alloc_id", |_| mark(MarkKind::Ended)),
        _ => return None,
    })
}

/// Lines below WARN that rules or reports ask for.
pub const NOTABLE_MESSAGES: &[&str] = &[
    "cluster leadership acquired",
    "cluster leadership lost",
    "established cluster id",
    "using alloc directory",
    "starting scheduling worker(s)",
    "garbage collecting allocation",
    "re-registering node",
    "deadline hit",
    "node completed draining",
    "node completed draining at index",
    "failing deployment because an allocation failed and the deployment is not progress based",
    "failing deployment because an allocation has failed and the task group has run out of reschedule attempts",
    "task failed to restore; waiting to contact server before restarting",
    "stopping alloc for stop_after_client_disconnect",
    "attempted to delete non-existent service registration",
    "monitoring self-drain",
    "driver health state has changed",
    "plan for node rejected, refer to https",
    "plan for node rejected",
    "OOM Killed",
    "successfully updated services in Consul",
];

pub(super) fn last_key(headline: &str) -> Option<&'static str> {
    about_alloc(headline).map(|(key, _)| key)
}

/// Whether a wrapped record was broken just before one of its fields, and not in the middle of a word.
pub(super) fn starts_with_key(text: &str) -> bool {
    let key = text.split('=').next().unwrap_or("");
    matches!(
        key,
        "alloc_id"
            | "task"
            | "type"
            | "msg"
            | "failed"
            | "reason"
            | "delay"
            | "state"
            | "event"
            | "error"
            | "shutdown_delay"
    )
}

/// Whether its level, logger and headline show that it says nothing, whatever follows them.
#[inline(always)]
fn has_quiet_head(record: &Record<'_>, headline: &str) -> bool {
    about_alloc(headline).is_none()
        && match record.level {
            Some(Level::Trace) => true,
            Some(Level::Debug | Level::Info) => {
                about_agent(record.logger, headline).is_none() && !NOTABLE_MESSAGES.contains(&headline)
            }
            _ => false,
        }
}

/// Whether a record with this one's level, logger and headline says anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Says {
    Nothing,
    /// Only if it is a request that changes something.
    Seldom,
    Something,
}

pub(super) fn says(record: &Record<'_>) -> Says {
    match (record.level, record.logger, record.headline()) {
        (_, _, headline) if has_quiet_head(record, headline) => Says::Nothing,
        (Some(Level::Debug), "http", "request complete") => Says::Seldom,
        _ => Says::Something,
    }
}

#[inline(always)]
pub(super) fn read(record: &Record<'_>, writer: Writer, line: &Line<'_>, out: &mut Gather) {
    let headline = record.headline();
    if !has_quiet_head(record, headline) {
        read_message(record, writer, headline, line, out);
    }
}

#[inline(never)]
fn read_message(record: &Record<'_>, writer: Writer, headline: &str, line: &Line<'_>, out: &mut Gather) {
    let known = about_alloc(headline).filter(|_| writer != Writer::Unknown);
    if let Some((last_key, reading)) = known {
        read_about_alloc(record, last_key, reading, line, out);
    } else if record.level != Some(Level::Trace)
        && let Some(fact) = about_agent(record.logger, headline).and_then(|reading| reading(record, line, out))
    {
        out.observe(line, record.time, fact);
    }
    // Syslog cuts the level off; a line that reports an error is then the best sign of one.
    let is_alarm = match (record.level, record.body) {
        (None, Body::Text(text)) => {
            text.contains(" error=") || text.contains("failed") && known.is_none() || text.contains("expired")
        }
        (level, _) => level >= Some(Level::Warn),
    };
    if is_alarm || record.level != Some(Level::Trace) && NOTABLE_MESSAGES.contains(&headline) {
        notice(record, &record.fields(), line, out);
    }
}

fn read_about_alloc(record: &Record<'_>, last_key: &str, reading: Reading, line: &Line<'_>, out: &mut Gather) {
    let mut fields = record.fields();
    if fields.drop_cut_value(last_key) {
        out.tally.flaw(Flaw::Cut, line.number);
    }
    let (Some(alloc), Some(said)) = (fields.get("alloc_id"), reading(&fields)) else { return };
    // A hook line that lost its time still has its own reading of the clock.
    let time = record.time.or_else(|| {
        let written = TimeReader::default().leading(fields.get("start")?)?;
        Some(written.time).filter(|_| line.outer_time.is_none())
    });
    if fields.has_bare_empty {
        out.observe(line, time, AgentFact::NoLaterThan(Version::new(1, 1, 17)).into());
    }
    // The same words come from `alloc_migrator` for an allocation that is being replaced.
    if let Said::Mark(MarkKind::WaitsFor(other)) = &said
        && record.logger.ends_with("alloc_watcher")
    {
        observe(alloc, None, Said::Mark(MarkKind::Evicts(other.clone())), time, line, out);
    }
    let is_group_check = matches!(said, Said::Mark(MarkKind::CheckRestart { .. }));
    let task = fields.get("task").filter(|task| !(is_group_check && task.starts_with("group-")));
    observe(alloc, task, said, time, line, out);
}

pub(super) fn observe(
    alloc: &str,
    task: Option<&str>,
    said: Said,
    time: Option<Time>,
    line: &Line<'_>,
    out: &mut Gather,
) {
    let (alloc, task) = (out.text(alloc), task.map(|task| out.text(task)));
    let fact = match said {
        Said::Mark(kind) => Fact::Mark(Box::new(Mark { alloc, task, kind })),
        Said::Event(..) if task.is_none() => return,
        Said::Event(kind, channel, message, details) => Fact::TaskEvent(Box::new(TaskEvent {
            alloc: Some(alloc),
            task,
            kind,
            message: out.text(&message),
            channel,
            details: out.details(details),
            reported: None,
        })),
    };
    out.observe(line, time, fact);
}

fn task_event(fields: &Fields<'_>) -> Option<Said> {
    let (kind, message) = (EventKind::parse(fields.get("type")?), fields.get("msg").unwrap_or(""));
    let details = EventDetails { fails_task: fields.flag("failed"), ..EventDetails::from_message(&kind, message) };
    Some(Said::Event(kind, Channel::Logged, message.into(), details))
}

pub(super) fn implied(kind: KnownEvent, message: &str) -> Option<Said> {
    let kind = EventKind::Known(kind);
    let details = EventDetails::from_message(&kind, message);
    Some(Said::Event(kind, Channel::Implied, message.into(), details))
}

fn traced(kind: &str) -> Option<Said> {
    (!kind.is_empty())
        .then(|| Said::Event(EventKind::parse(kind), Channel::Traced, String::new(), EventDetails::default()))
}

fn restarting(fields: &Fields<'_>) -> Option<Said> {
    let details = EventDetails {
        duration: fields.duration("delay"),
        restart_reason: fields.get("reason").map(Into::into),
        ..EventDetails::default()
    };
    let message =
        details.duration.map_or_else(String::new, |delay| format!("Task restarting in {}", format_duration(delay)));
    Some(Said::Event(EventKind::Known(KnownEvent::Restarting), Channel::Implied, message, details))
}

fn not_restarting(fields: &Fields<'_>) -> Option<Said> {
    match fields.get("reason")? {
        "" => None,
        reason if reason.starts_with("Restart unnecessary") => Some(Said::Mark(MarkKind::Completed)),
        reason => implied(KnownEvent::NotRestarting, reason),
    }
}

fn restart_requested(fields: &Fields<'_>, all_tasks: bool) -> Option<Said> {
    let stored = fields.get("event").and_then(|event| Time::from_unix_nanos(event.split(' ').next()?.parse().ok()?));
    Some(Said::Mark(MarkKind::RestartRequested { by_check: fields.flag("failure")?, all_tasks, stored }))
}

type AgentReading = fn(&Record<'_>, &Line<'_>, &mut Gather) -> Option<Fact>;

/// How to read each message about the agent itself.
fn about_agent(logger: &str, headline: &str) -> Option<AgentReading> {
    Some(match (logger, headline) {
        ("client", "started client") => {
            |record, _, _| Some(AgentFact::ClientStarted { node_id: record.fields().get("node_id")?.into() }.into())
        }
        ("agent", "Caught signal") => {
            |record, _, _| banner::names_a_stop(&record.fields().message).then(|| AgentFact::Stopping.into())
        }
        ("agent", "requesting shutdown") => |_, _, _| Some(AgentFact::Stopping.into()),
        // With `log_json`, each row of the banner is a record.
        ("agent", _) if headline.trim_start() == "Version" => {
            |record, _, _| Some(AgentFact::Banner(banner::version_row(&record.fields().message)?).into())
        }
        ("http", "request failed") => |record, line, out| {
            let fields = record.fields();
            // A refused token is logged only at DEBUG.
            if record.level == Some(Level::Debug) && fields.get("code") == Some("403") {
                notice(record, &fields, line, out);
            }
            requests::action(&fields, true).or_else(|| refused_promote(fields.get("path")?, fields.get("error")?))
        },
        ("http", "request complete") => |record, line, out| {
            if requests::only_reads(line.text) {
                return None;
            }
            let fields = record.fields();
            if line.text.contains("no_shutdown_delay=true") {
                notice(record, &fields, line, out);
            }
            requests::action(&fields, false)
        },
        _ => return None,
    })
}

pub(super) fn refused_promote(path: &str, error: &str) -> Option<Fact> {
    let deployment = path.split_once("/v1/deployment/promote/")?.1.split('?').next()?;
    Some(
        DeployStep::PromoteRefused {
            deployment: Some(deployment.into()),
            reason: Refusal::in_reply_to_promote(error)?,
        }
        .into(),
    )
}

pub(super) fn notice(record: &Record<'_>, fields: &Fields<'_>, line: &Line<'_>, out: &mut Gather) {
    let notice = notice_of(record.level, record.logger, fields, out);
    out.observe(line, record.time, Fact::Notice(Box::new(notice)));
}

pub(crate) fn notice_of(level: Option<Level>, logger: &str, fields: &Fields<'_>, out: &mut Gather) -> Notice {
    /// Enough for a stack trace.
    const MAX_VALUE: usize = 8 << 10;
    let kept = fields.pairs.iter().filter(|(key, value)| !crate::secrets::is_secret_log_field(key, value)).take(24);
    let kept = kept.map(|(key, value)| (out.text(key), out.text(clip(value, MAX_VALUE)))).collect();
    let (logger, message) = (out.text(logger), out.text(clip(&fields.message, MAX_VALUE)));
    Notice { level, logger, message, fields: kept, dropped_before: 0 }
}
