//! The tables of the CLI other than a task's events.

use std::sync::Arc;

use super::columns::{Columns, Row};
use super::fields::{deployment, job_state, node_state};
use super::stamp;
use super::subject::{Subject, role_of_label, task_state};
use crate::facts::{
    AgentFact, AllocSnapshot, AllocState, Channel, Cite, ClientStatus, DeploymentGroup, DeploymentSnapshot,
    DeploymentStatus, DesiredStatus, EvalSnapshot, EventDetails, EventKind, Fact, JobKind, JobState, NodeEvent,
    NodeSnapshot, Notice, Placement, Scrap, TaskEvent, TaskPhase, Text, UnhealthyDriver,
};
use crate::gather::Gather;
use crate::line::Line;
use crate::prose::words::reports_failure;
use crate::version::Version;

const LONGEST_HEADER: usize = 600;

type RowReader = fn(&Row<'_>, &Line<'_>, &mut Subject, &mut Gather) -> Option<()>;

/// The columns that tell each table, and how a row of it is read.
const TABLES: [(&[&str], RowReader); 12] = [
    (&["ID", "Task Group", "Desired Status", "Client Status"], alloc_row),
    (&["ID", "Task Group", "Desired", "Status"], alloc_row),
    (&["Task Group", "Desired", "Placed", "Healthy", "Unhealthy"], deployed_row),
    (&["Task Group", "Queued", "Starting", "Running"], summary_row),
    (&["ID", "Job ID", "Job Version", "Status"], deployment_row),
    (&["ID", "Triggered By", "Status"], eval_row),
    (&["ID", "Type", "Priority", "Status"], job_row),
    (&["ID", "DC", "Name", "Drain", "Status"], node_row),
    (&["Time", "Subsystem", "Message"], node_event_row),
    (&["Driver", "Detected", "Healthy"], driver_row),
    (&["Name", "State", "Last Event", "Time"], short_task_row),
    (&["Name", "Address", "Leader", "Build"], server_row),
];

pub struct Table {
    columns: Columns,
    read_row: RowReader,
    pub has_rows: bool,
}

impl Table {
    pub fn of_header(text: &str) -> Option<Self> {
        let starts_like_one = ["ID", "Task Group", "Time", "Name", "Driver"]
            .iter()
            .any(|name| text.strip_prefix(name).is_some_and(|rest| rest.starts_with([' ', '\t'])));
        if !starts_like_one || text.len() > LONGEST_HEADER {
            return None;
        }
        let columns = Columns::of_header(text);
        let (_, read_row) = TABLES.iter().find(|(names, _)| columns.has(names))?;
        Some(Self { columns, read_row: *read_row, has_rows: false })
    }

    pub fn row(&mut self, line: &Line<'_>, subject: &mut Subject, out: &mut Gather) -> bool {
        let is_row = (self.read_row)(&self.columns.row(line.text.trim()), line, subject, out).is_some();
        self.has_rows |= is_row;
        is_row
    }
}

fn text(row: &Row<'_>, name: &str, out: &mut Gather) -> Option<Text> {
    row.get(name).map(|cell| out.text(cell))
}

fn alloc_row(row: &Row<'_>, line: &Line<'_>, subject: &mut Subject, out: &mut Gather) -> Option<()> {
    let placement = Placement {
        job: text(row, "Job ID", out),
        group: text(row, "Task Group", out),
        node_id: text(row, "Node ID", out),
        node_name: text(row, "Node Name", out),
        created: row.get("Created").or_else(|| row.get("Created At")).and_then(stamp::whole),
        ..Placement::default()
    };
    let mut alloc = AllocSnapshot {
        id: text(row, "ID", out)?,
        placement: placement.into(),
        state: AllocState {
            client_status: Some(ClientStatus::parse(row.get("Status").or_else(|| row.get("Client Status"))?)?),
            desired_status: Some(DesiredStatus::parse(row.get("Desired").or_else(|| row.get("Desired Status"))?)?),
            job_version: row.parse("Version"),
            eval_id: text(row, "Eval ID", out),
            ..AllocState::default()
        },
        desired_cite: Some(Cite::of_line(line)),
        ..AllocSnapshot::default()
    };
    let placement = Arc::make_mut(&mut alloc.placement);
    // A job's table also lists the allocations of its earlier deployments.
    if let Some(job) = subject.job() {
        (placement.job, placement.namespace) = (Some(job.id.clone()), job.namespace.clone());
    } else if let Some(deployment) = subject.deployment() {
        (placement.job, alloc.state.deployment_id) = (deployment.job.clone(), Some(deployment.id.clone()));
    } else if let Some(node) = subject.node() {
        placement.node_id = Some(node.id.clone());
    }
    out.observe_at(Cite::of_line(line), row.get("Modified").and_then(stamp::whole), Fact::Alloc(Box::new(alloc)));
    Some(())
}

fn deployed_row(row: &Row<'_>, line: &Line<'_>, subject: &mut Subject, out: &mut Gather) -> Option<()> {
    let group = DeploymentGroup {
        name: text(row, "Task Group", out)?,
        cite: Cite::of_line(line),
        desired: row.parse("Desired")?,
        desired_canaries: row.optional("Canaries")?,
        placed: row.parse("Placed")?,
        healthy: row.parse("Healthy")?,
        unhealthy: row.parse("Unhealthy")?,
        placed_canaries: Vec::new(),
        promoted: row.optional("Promoted")?,
        auto_revert: row.optional("Auto Revert")?,
        auto_promote: None,
        progress_deadline: None,
        require_progress_by: row.get("Progress Deadline").and_then(stamp::whole),
    };
    let groups = &mut subject.deployment()?.groups;
    // A group that comes again is from a later look at some deployment that the text does not name.
    groups.iter().rev().take(100).all(|known| known.name != group.name).then(|| groups.push(group))
}

fn summary_row(row: &Row<'_>, _: &Line<'_>, subject: &mut Subject, out: &mut Gather) -> Option<()> {
    let queued = (text(row, "Task Group", out)?, row.parse("Queued")?);
    if let Some(job) = subject.job() {
        job.queued.push(queued);
    }
    Some(())
}

fn deployment_row(row: &Row<'_>, line: &Line<'_>, _: &mut Subject, out: &mut Gather) -> Option<()> {
    let status = DeploymentStatus::parse(row.get("Status")?)?;
    let found = DeploymentSnapshot {
        job: text(row, "Job ID", out),
        job_version: Some(row.parse("Job Version")?),
        ..deployment(text(row, "ID", out)?, status, text(row, "Description", out))
    };
    out.observe(line, None, Fact::Deployment(Box::new(found)));
    Some(())
}

fn eval_row(row: &Row<'_>, line: &Line<'_>, subject: &mut Subject, out: &mut Gather) -> Option<()> {
    row.parse::<u32>("Priority")?;
    let job = subject.job();
    let eval = EvalSnapshot {
        id: text(row, "ID", out)?,
        namespace: text(row, "Namespace", out).or_else(|| job.as_ref()?.namespace.clone()),
        job: text(row, "Job ID", out).or_else(|| job.map(|job| job.id.clone())),
        triggered_by: text(row, "Triggered By", out),
        status: Some(text(row, "Status", out)?),
        node_id: text(row, "Node ID", out),
        ..EvalSnapshot::default()
    };
    out.observe_at(Cite::of_line(line), None, Fact::Eval(Box::new(eval)));
    Some(())
}

fn job_row(row: &Row<'_>, line: &Line<'_>, _: &mut Subject, out: &mut Gather) -> Option<()> {
    // A launcher's type reads `batch/periodic`.
    let mut kind = row.get("Type")?.split('/');
    let job = JobState {
        namespace: text(row, "Namespace", out),
        kind: Some(JobKind::parse(kind.next()?)?),
        launcher: kind.next().is_some(),
        submitted: row.get("Submit Date").and_then(stamp::whole),
        ..job_state(text(row, "ID", out)?, row.get("Status"))
    };
    out.observe_at(Cite::of_line(line), None, Fact::JobState(Box::new(job)));
    Some(())
}

fn node_row(row: &Row<'_>, line: &Line<'_>, _: &mut Subject, out: &mut Gather) -> Option<()> {
    let state = Some(node_state(|name| row.get(name))).filter(|state| state.status.is_some())?;
    let node = NodeSnapshot { id: text(row, "ID", out)?, index: None, state };
    out.observe_at(Cite::of_line(line), None, Fact::Node(Box::new(node)));
    Some(())
}

fn node_event_row(row: &Row<'_>, line: &Line<'_>, subject: &mut Subject, out: &mut Gather) -> Option<()> {
    let of_details = || row.get("Details")?.split(", ").find_map(|detail| detail.strip_prefix("driver: "));
    let driver = row.get("Subsystem").and_then(|subsystem| subsystem.strip_prefix("Driver: ")).or_else(of_details);
    let event = NodeEvent {
        cite: Cite::of_line(line),
        time: Some(stamp::whole(row.get("Time")?)?),
        message: text(row, "Message", out)?,
        deadline_reached: row.get("Details").is_some_and(|details| details.contains("deadline_reached: true")),
        driver: driver.map(|driver| out.text(driver)),
    };
    if subject.node().is_none() {
        // Without its node, only an error still says something.
        if reports_failure(&event.message) && event.driver.is_some() {
            out.observe(line, event.time, Notice::of_scrap(Scrap::Paste, event.message).into());
        }
        return Some(());
    }
    // The table is newest first, and Nomad keeps ten.
    let events = &mut subject.node()?.state.events;
    (events.len() < 100).then(|| events.insert(0, event))
}

fn driver_row(row: &Row<'_>, line: &Line<'_>, subject: &mut Subject, out: &mut Gather) -> Option<()> {
    let (detected, healthy): (bool, bool) = (row.parse("Detected")?, row.parse("Healthy")?);
    let driver = UnhealthyDriver {
        name: text(row, "Driver", out)?,
        cite: Cite::of_line(line),
        description: text(row, "Message", out).unwrap_or_default(),
        since: row.get("Time").and_then(stamp::whole),
    };
    let unhealthy = Some(driver).filter(|_| detected && !healthy);
    if let Some(node) = subject.node() {
        node.state.unhealthy_drivers.get_or_insert_default().extend(unhealthy);
    } else if let Some(UnhealthyDriver { name, description, since, .. }) = unhealthy {
        let message = format!("the {name} driver is unhealthy: {description}");
        out.observe(line, since, Notice::of_scrap(Scrap::Paste, message.into()).into());
    }
    Some(())
}

/// A row of `nomad alloc status -short`.
fn short_task_row(row: &Row<'_>, line: &Line<'_>, subject: &mut Subject, out: &mut Gather) -> Option<()> {
    let phase = TaskPhase::parse(row.get("State")?)?;
    let task = task_state(line, row.get("Name")?, Some(phase), row.get("Lifecycle").and_then(role_of_label));
    let name = task.name.clone();
    subject.begin_task(task, out);
    subject.end_task();
    if let (Some(alloc), Some(kind)) = (subject.alloc_id(), row.get("Last Event")) {
        let event = TaskEvent {
            alloc: Some(alloc),
            task: Some(name),
            kind: EventKind::parse(kind),
            message: Text::default(),
            channel: Channel::Table(line.number as u32),
            reported: None,
            details: out.details(EventDetails::default()),
        };
        out.observe_at(Cite::of_line(line), row.get("Time").and_then(stamp::whole), Fact::TaskEvent(Box::new(event)));
    }
    Some(())
}

fn server_row(row: &Row<'_>, line: &Line<'_>, _: &mut Subject, out: &mut Gather) -> Option<()> {
    let fact = AgentFact::ServerVersion { name: text(row, "Name", out)?, version: Version::parse(row.get("Build")?)? };
    out.observe_at(Cite::of_line(line), None, fact.into());
    Some(())
}
