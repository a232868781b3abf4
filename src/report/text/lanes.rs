//! Timelines, with a lane for each task so that a wrong order is plain to see.

use super::screen::{BOLD, DIM, GOOD, PLAIN, Screen, padded, shortened, style_of, width_of};
use crate::model::{Allocation, Deployment, Event, Evidence, Severity, Task, Timeline, Timestamp};
use crate::report::wording::{about, job_label, location};
use crate::words::{count, short_id};

const TIME_WIDTH: usize = 12;
const LEGEND: &str = "● start  ┃ running  ◆ asked to stop or restart  ✕ exit  ┊ waiting  ○ other";

/// What a task is doing between two events.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Absent,
    Waiting,
    Running,
}

impl Phase {
    fn glyph(self) -> char {
        match self {
            Self::Absent => ' ',
            Self::Waiting => '┊',
            Self::Running => '┃',
        }
    }

    /// An event's glyph, and the phase after it.
    fn after(self, event: &Event) -> (char, Self) {
        match &*event.kind {
            "Started" => ('●', Self::Running),
            "Terminated" => ('✕', Self::Absent),
            "Killed" if self == Self::Running => ('✕', Self::Absent),
            "Killed" | "Not Restarting" => ('○', Self::Absent),
            "Restart Signaled" => ('◆', self),
            "Killing" => ('◆', if self == Self::Running { self } else { Self::Absent }),
            "Restarting" | "Failed Restoring Task" => ('○', Self::Waiting),
            "Received" if self == Self::Absent => ('○', Self::Waiting),
            _ => ('○', self),
        }
    }

    /// A history that has lost its beginning may begin in mid-run.
    fn before(task: &Task) -> Self {
        let ends_a_run = task
            .events
            .first()
            .is_some_and(|first| matches!(&*first.kind, "Terminated" | "Restart Signaled" | "Killing"));
        if ends_a_run { Self::Running } else { Self::Absent }
    }
}

pub(crate) fn timeline(timeline: &Timeline, width: usize) -> String {
    let mut screen = Screen::new(width);
    screen.notes(timeline.notes.iter().filter(|note| note.incomplete));
    timeline.deployments.iter().for_each(|course| deployment(&mut screen, course));
    timeline.allocations.iter().for_each(|alloc| allocation(&mut screen, alloc));
    screen.gap();
    if !timeline.allocations.is_empty() {
        screen.paragraph((PLAIN, ""), 0, (DIM, LEGEND));
    }
    screen.notes(timeline.notes.iter().filter(|note| !note.incomplete));
    screen.footer(&count(timeline.allocations.len(), "allocation"), &timeline.summary, &timeline.inputs);
    screen.finish()
}

/// Writes the rows of one block, with a line wherever the date changes.
struct Rows<'s> {
    screen: &'s mut Screen,
    date: Option<String>,
}

impl Rows<'_> {
    fn row(
        &mut self,
        time: Option<Timestamp>,
        lanes: &str,
        (style, what): (anstyle::Style, &str),
        evidence: &[Evidence],
    ) {
        if let Some(time) = time.filter(|time| self.date != Some(time.date())) {
            self.screen.line(&[(DIM, &format!("  {} {}", self.date.insert(time.date()), time.zone()))]);
        }
        let lead = format!("  {}  {lanes}", padded(&time.map_or_else(String::new, Timestamp::time_of_day), TIME_WIDTH));
        let room = self.screen.room().saturating_sub(width_of(&lead)).max(20);
        // The source is shown where there is room for it; the JSON always has it.
        let place = evidence.first().map(location).filter(|place| room >= 70 + width_of(place)).unwrap_or_default();
        let what =
            if place.is_empty() { shortened(what, room) } else { padded(what, room - width_of(&place) - 1) + " " };
        self.screen.line(&[(PLAIN, &lead), (style, &what), (DIM, &place)]);
    }
}

fn deployment(screen: &mut Screen, deployment: &Deployment) {
    let job =
        deployment.job.as_deref().map(|job| job_label(deployment.namespace.as_deref(), job, deployment.job_version));
    screen.gap();
    screen.paragraph(
        (BOLD, &format!("deployment {} ", short_id(&deployment.id))),
        2,
        (PLAIN, &job.map_or_else(String::new, |job| format!("· {job}"))),
    );
    let mut rows = Rows { screen, date: None };
    for state in &deployment.states {
        let mut what =
            format!("{:<10}  {} placed, {} of {} healthy", state.status, state.placed, state.healthy, state.desired);
        what.extend((state.unhealthy > 0).then(|| format!(", {} unhealthy", state.unhealthy)));
        what.extend((state.canaries > 0).then_some(if state.promoted { ", promoted" } else { ", not promoted" }));
        let style = if state.status == "failed" { style_of(Severity::Error) } else { PLAIN };
        rows.row(state.time, "", (style, &what), &state.evidence);
        if matches!(&*state.status, "failed" | "cancelled") {
            rows.row(None, "", (style, &state.description), &[]);
        }
    }
}

/// Something that happened to an allocation as a whole.
type Mark<'a> = (Option<Timestamp>, anstyle::Style, String, &'a [Evidence]);

/// Its health verdicts, and then its loss.
fn marks(alloc: &Allocation) -> Vec<Mark<'_>> {
    let bad = style_of(Severity::Error);
    let verdicts = alloc.health.iter().map(|verdict| {
        let (style, what) = if verdict.healthy { (GOOD, "marked healthy") } else { (bad, "marked unhealthy") };
        (verdict.time, style, what.into(), &verdict.evidence[..])
    });
    let node = alloc.node_name.as_deref().or(alloc.node_id.as_deref().map(short_id));
    let lost = alloc.lost.iter().map(|lost| {
        let why = node.map_or_else(|| lost.message.clone(), |node| format!("node {node} is down"));
        (lost.time, bad, format!("lost: {why}"), &lost.evidence[..])
    });
    verdicts.chain(lost).collect()
}

fn allocation(screen: &mut Screen, alloc: &Allocation) {
    screen.gap();
    let title =
        alloc.id.as_deref().map_or_else(|| "unnamed allocation ".into(), |id| format!("alloc {} ", short_id(id)));
    screen.paragraph(
        (BOLD, &title),
        2,
        (PLAIN, &about(alloc).iter().map(|part| format!("· {part} ")).collect::<String>()),
    );
    let name = |task: &Task| task.name.clone().unwrap_or_else(|| "(unnamed)".into());
    for (lane, task) in alloc.tasks.iter().enumerate() {
        let forgotten =
            task.restarts - task.runs.iter().filter(|run| run.restarted).count().min(task.restarts as usize) as u64;
        let remarks = [
            task.lifecycle.clone().filter(|lifecycle| lifecycle != "main"),
            (task.restarts > 0).then(|| count(task.restarts, "restart")),
            (forgotten > 0).then(|| format!("{forgotten} not shown")),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let lead = format!("{}{}┌ ", " ".repeat(TIME_WIDTH + 4), "│ ".repeat(lane));
        screen.line(&[
            (DIM, &lead),
            (PLAIN, &name(task)),
            (DIM, &if remarks.is_empty() { remarks } else { format!(" ({remarks})") }),
        ]);
    }
    let mut events: Vec<_> = alloc
        .tasks
        .iter()
        .enumerate()
        .flat_map(|(lane, task)| task.events.iter().map(move |event| (lane, event)))
        .collect();
    events.sort_by_key(|(_, event)| event.rank);
    let mut phases: Vec<_> = alloc.tasks.iter().map(Phase::before).collect();
    let lanes = |phases: &[Phase], marked: Option<(usize, char)>| -> String {
        phases
            .iter()
            .enumerate()
            .flat_map(|(lane, phase)| {
                [marked.filter(|(at, _)| *at == lane).map_or(phase.glyph(), |(_, glyph)| glyph), ' ']
            })
            .collect()
    };
    let name_width = alloc.tasks.iter().map(|task| width_of(&name(task))).max().unwrap_or(0).min(20);
    let (mut rows, mut marks) = (Rows { screen, date: None }, marks(alloc).into_iter().peekable());
    let mark_row = |rows: &mut Rows<'_>, phases: &mut [Phase], (time, style, what, evidence): Mark<'_>| {
        let mut lanes = lanes(phases, None);
        if alloc.lost.as_ref().is_some_and(|lost| std::ptr::eq(&lost.evidence[..], evidence)) {
            lanes = lanes.replace(Phase::Running.glyph(), "✕");
            phases.fill(Phase::Absent);
        }
        rows.row(time, &lanes, (style, &format!("── {what}")), evidence);
    };
    for (lane, event) in events {
        while let Some(mark) =
            marks.next_if(|(time, ..)| time.zip(event.time).is_some_and(|(mark, event)| mark.0.surely_before(event.0)))
        {
            mark_row(&mut rows, &mut phases, mark);
        }
        let (glyph, next) = phases[lane].after(event);
        // These messages only repeat their type.
        let message = if matches!(&*event.kind, "Received" | "Started" | "Killed") { "" } else { &event.message };
        let what = format!(
            "{}  {}{}{message}",
            padded(&name(&alloc.tasks[lane]), name_width),
            event.kind,
            if message.is_empty() { "" } else { ": " }
        );
        rows.row(
            event.time,
            &lanes(&phases, Some((lane, glyph))),
            (if glyph == '○' { DIM } else { PLAIN }, &what),
            &event.evidence,
        );
        phases[lane] = next;
    }
    marks.for_each(|mark| mark_row(&mut rows, &mut phases, mark));
    for (task, stderr) in alloc.tasks.iter().filter_map(|task| Some((task, task.stderr.as_ref()?))) {
        screen.line(&[(BOLD, &format!("  stderr of {}: ", name(task))), (DIM, &super::finding::stderr_place(stderr))]);
        stderr
            .lines
            .iter()
            .for_each(|line| screen.line(&[(DIM, "  │ "), (PLAIN, &shortened(line, screen.room() - 4))]));
    }
}
