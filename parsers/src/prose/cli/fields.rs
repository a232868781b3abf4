//! The `Key = value` block that opens the output of a `status` command.

use super::stamp;
use crate::facts::{
    AllocShape, AllocSnapshot, AllocState, Cite, ClientStatus, DeploymentSnapshot, DeploymentStatus, DesiredStatus,
    Drain, EvalSnapshot, Fact, JobKind, JobState, NodeSnapshot, NodeState, NodeStatus, Observation, Placement, Text,
    UnhealthyDriver,
};
use crate::line::Line;
use crate::time::Time;

/// More than any command prints.
const MOST_FIELDS: usize = 64;

pub fn key_and_value(text: &str) -> Option<(&str, &str)> {
    let (key, value) = text.split_once('=')?;
    let is_key = key.len() <= 48
        && key.starts_with(|c: char| c.is_ascii_uppercase())
        && key.ends_with([' ', '\t'])
        && key.bytes().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b' ' | b'\t'));
    is_key.then(|| (key.trim_end(), value.trim()))
}

pub struct Fields {
    fields: Vec<(String, Text, Cite)>,
    /// When it was printed, and whether only a wrapper says so.
    printed: (Option<Time>, bool),
}

impl Fields {
    pub fn starting_at(line: &Line<'_>, printed: Option<Time>) -> Self {
        Self {
            fields: Vec::new(),
            printed: (printed.or(line.outer_time), printed.is_none() && line.outer_time.is_some()),
        }
    }

    /// False if the key belongs to another block.
    pub fn add(&mut self, line: &Line<'_>, key: &str, value: &str) -> bool {
        let fits = self.fields.len() < MOST_FIELDS && !self.has(key);
        if fits {
            self.fields.push((key.into(), value.into(), Cite::of_line(line)));
        }
        fits
    }

    pub fn line_count(&self) -> u64 {
        self.fields.len() as u64
    }

    fn has(&self, key: &str) -> bool {
        self.cite(key).is_some()
    }

    fn cite(&self, key: &str) -> Option<&Cite> {
        self.fields.iter().find(|(known, ..)| known == key).map(|(.., cite)| cite)
    }

    fn get(&self, key: &str) -> Option<&Text> {
        let (_, value, _) = self.fields.iter().find(|(known, ..)| known == key)?;
        (!matches!(&**value, "" | "<none>" | "N/A")).then_some(value)
    }

    fn text(&self, key: &str) -> Option<Text> {
        self.get(key).cloned()
    }

    fn read<T>(&self, key: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        read(self.get(key)?)
    }

    fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }

    /// What the block describes, told by its keys. `job` is the one whose status it is part of.
    pub fn observation(&self, job: Option<&JobState>) -> Option<Observation> {
        let id = self.text("ID")?;
        let has_any = |keys: &[&str]| keys.iter().any(|key| self.has(key));
        let (fact, (time, time_is_outer)) = if has_any(&["Client Status", "Desired Status", "Eval ID"]) {
            (Fact::Alloc(Box::new(self.alloc(id))), (self.read("Modified", stamp::whole), false))
        } else if has_any(&["TriggeredBy", "Triggered By"]) {
            (Fact::Eval(Box::new(self.eval(id))), (self.read("Modify Time", stamp::whole), false))
        } else if has_any(&["Submit Date", "Datacenters", "Periodic"]) {
            (Fact::JobState(Box::new(self.job(id))), (None, false))
        } else if has_any(&["Drain", "Eligibility"]) {
            (Fact::Node(Box::new(self.node(id))), (None, false))
        } else {
            (Fact::Deployment(Box::new(self.deployment(id, job)?)), self.printed)
        };
        let cite = ["Client Status", "Status", "ID"].iter().find_map(|key| self.cite(key))?.clone();
        Some(Observation { cite, time, time_is_outer, host: None, fact })
    }

    fn alloc(&self, id: Text) -> AllocSnapshot {
        let (job, name) = (self.text("Job ID"), self.text("Name"));
        let healthy = self.read("Deployment Health", |health| match health {
            "healthy" => Some(true),
            "unhealthy" => Some(false),
            _ => None,
        });
        let state = AllocState {
            client_status: self.read("Client Status", ClientStatus::parse),
            client_description: self.text("Client Description"),
            desired_status: self.read("Desired Status", DesiredStatus::parse),
            desired_description: self.text("Desired Description"),
            job_version: self.number("Job Version"),
            eval_id: self.text("Eval ID"),
            deployment_id: self.text("Deployment ID"),
            healthy,
            canary: self.get("Canary").is_some_and(|canary| &**canary == "true"),
            next: self.text("Replacement Alloc ID").or_else(|| self.text("Rescheduled Alloc ID")),
            reschedules: self.read("Reschedule Attempts", |used| used.split('/').next()?.parse().ok()).unwrap_or(0),
            ..AllocState::default()
        };
        let placement = Placement {
            namespace: self.text("Namespace"),
            group: name.as_deref().and_then(|name| group_in_name(name, job.as_deref())).map(Text::from),
            job,
            name,
            node_id: self.text("Node ID"),
            node_name: self.text("Node Name"),
            created: self.read("Created", stamp::whole).or_else(|| self.read("Created At", stamp::whole)),
            create_index: None,
        };
        AllocSnapshot {
            id,
            shape: AllocShape::Status,
            placement: placement.into(),
            state,
            health_cite: self.cite("Deployment Health").cloned(),
            desired_cite: self.cite("Desired Status").cloned(),
            ..AllocSnapshot::default()
        }
    }

    fn eval(&self, id: Text) -> EvalSnapshot {
        EvalSnapshot {
            id,
            namespace: self.text("Namespace"),
            job: self.text("Job ID"),
            scheduler: self.text("Type"),
            triggered_by: self.text("TriggeredBy").or_else(|| self.text("Triggered By")),
            status: self.text("Status"),
            description: self.text("Status Description").filter(|text| Some(text) != self.get("Status")),
            node_id: self.text("Node ID"),
            blocked_eval: self.text("Blocked Eval"),
            previous_eval: self.text("Previous Eval"),
            wait_until: self.read("Wait Until", stamp::whole),
            created: self.read("Create Time", stamp::whole),
            ..EvalSnapshot::default()
        }
    }

    fn job(&self, id: Text) -> JobState {
        let is_true = |key| self.get(key).is_some_and(|value| &**value == "true");
        JobState {
            namespace: self.text("Namespace"),
            kind: self.read("Type", JobKind::parse),
            submitted: self.read("Submit Date", stamp::whole),
            // The jobs that a launcher starts inherit its flags, and have its id before a slash.
            launcher: (is_true("Periodic") || is_true("Parameterized")) && parent_of(&id).is_none(),
            ..job_state(id, self.get("Status").map(|status| &**status))
        }
    }

    fn node(&self, id: Text) -> NodeSnapshot {
        // `docker (unhealthy),exec`
        let unhealthy_drivers = self.get("Driver Status").zip(self.cite("Driver Status")).map(|(drivers, cite)| {
            let names = drivers.split(',').filter_map(|driver| driver.trim().strip_suffix(" (unhealthy)"));
            let driver = |name: &str| UnhealthyDriver {
                name: name.into(),
                cite: cite.clone(),
                description: Text::default(),
                since: None,
            };
            names.map(driver).collect()
        });
        let state = NodeState { unhealthy_drivers, ..node_state(|key| self.get(key).map(|value| &**value)) };
        NodeSnapshot { id, index: None, state }
    }

    fn deployment(&self, id: Text, job: Option<&JobState>) -> Option<DeploymentSnapshot> {
        let job = job.filter(|_| !self.has("Job ID"));
        if !self.has("Description") && !self.has("Job Version") {
            return None;
        }
        Some(DeploymentSnapshot {
            namespace: job.and_then(|job| job.namespace.clone()),
            job: self.text("Job ID").or_else(|| job.map(|job| job.id.clone())),
            job_version: self.number("Job Version"),
            ..deployment(id, self.read("Status", DeploymentStatus::parse)?, self.text("Description"))
        })
    }
}

/// The group in `job.group[3]`. Both names may hold dots, and the first is the job's name, not always its id.
fn group_in_name<'a>(name: &'a str, job: Option<&str>) -> Option<&'a str> {
    let (both, _) = name.rsplit_once('[')?;
    let after_job = job.and_then(|job| both.strip_prefix(job)?.strip_prefix('.'));
    after_job.or_else(|| both.split_once('.').map(|(_, group)| group).filter(|group| !group.contains('.')))
}

fn parent_of(job: &str) -> Option<&str> {
    job.rsplit_once("/periodic-").or_else(|| job.rsplit_once("/dispatch-")).map(|(parent, _)| parent)
}

/// `status` is as the CLI words it: `running`, or `dead (stopped)`.
pub fn job_state(id: Text, status: Option<&str>) -> JobState {
    JobState {
        parent: parent_of(&id).map(Text::from),
        id,
        status: status.and_then(|status| status.split(' ').next()).map(Text::from),
        stop: status.map(|status| status.ends_with("(stopped)")),
        ..JobState::default()
    }
}

pub fn deployment(id: Text, status: DeploymentStatus, description: Option<Text>) -> DeploymentSnapshot {
    DeploymentSnapshot {
        id,
        namespace: None,
        job: None,
        job_version: None,
        job_create_index: None,
        create_index: None,
        index: None,
        status,
        description: description.unwrap_or_default(),
        groups: Vec::new(),
    }
}

/// The block and the list name these alike.
pub fn node_state<'a>(get: impl Fn(&str) -> Option<&'a str>) -> NodeState {
    let drain = get("Drain").and_then(|drain| drain.strip_prefix("true")).map(|detail| Drain {
        started: None,
        deadline: stamp::leading(detail.trim_start_matches([';', ' '])).map(|stamp| stamp.time),
        forced: detail.contains("force"),
    });
    NodeState {
        last_drain: None,
        meta: Default::default(),
        name: get("Name").map(Text::from),
        datacenter: get("DC").map(Text::from),
        version: get("Version").and_then(crate::version::Version::parse),
        status: get("Status").and_then(NodeStatus::parse),
        eligible: get("Eligibility").map(|eligibility| eligibility == "eligible"),
        drain,
        events: Vec::new(),
        unhealthy_drivers: None,
    }
}
