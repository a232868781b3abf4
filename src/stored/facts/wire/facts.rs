//! The stored form of every fact but those about jobs.

use nforensics_parsers::facts;

use super::flat;
use super::jobs::{JobSpec, JobState};
use super::shapes::{choice, record};
use super::values::*;

record!(Observation = facts::Observation {
    cite: Cite,
    time: Option<Time>,
    time_is_outer: bool,
    host: Option<Host>,
    fact: Fact,
});

choice!(Fact = facts::Fact {
    TaskEvent(event: Box<TaskEvent>),
    Mark(mark: Box<Mark>),
    Alloc(alloc: Box<AllocSnapshot>),
    JobSpec(spec: Box<JobSpec>),
    JobState(state: Box<JobState>),
    Deployment(deployment: Box<DeploymentSnapshot>),
    Eval(eval: Box<EvalSnapshot>),
    Node(node: Box<NodeSnapshot>),
    Service(service: Box<ServiceRegistration>),
    Agent(fact: Box<AgentFact>),
    Notice(notice: Box<Notice>),
    Neighbour(line: Box<Neighbour>),
    Deploy(step: Box<DeployStep>),
    Recording(entry: Box<RecordingEntry>),
    Action(action: Box<Action>),
    Heartbeat,
});

choice!(Action = facts::Action {
    Scaled(scaling: Scaling),
    VariableWritten { namespace: Option<Subject>, path: Name, index: Option<u64>, deleted: bool },
    Requested { request: Request, failed: bool },
});

record!(Scaling = facts::Scaling {
    namespace: Option<Subject>,
    job: Subject,
    group: Subject,
    from: Option<u32>,
    to: u32,
    message: Option<Prose>,
    index: Option<u64>,
});

choice!(Request = facts::Request {
    StopAlloc(alloc: Name),
    RestartAlloc(alloc: Name),
    SignalAlloc(alloc: Name),
    Drain(node: Name),
    WriteVariable { namespace: Option<Subject>, path: Name, deleted: bool },
});

record!(RecordingEntry = facts::RecordingEntry { recording: Name, step: RecordingStep });

choice!(RecordingStep = facts::RecordingStep {
    Began { streams: bool },
    Agent { log: Path, name: Host, node_id: Option<Name>, is_server: bool, level: Option<Word> },
    Missed { denied: bool, message: Prose },
    Ended,
});

record!(TaskEvent = flat::TaskEvent {
    alloc: Option<Name>,
    task: Option<Subject>,
    kind: EventType,
    message: Prose,
    channel: Channel,
    details: EventDetails,
});

choice!(Channel = facts::Channel { Stored, Logged, Traced, Implied, Table(line: TableLine) });

record!(EventDetails = flat::EventDetails {
    exit_code: Option<i64>,
    signal: Option<u8>,
    oom_killed: Option<bool>,
    fails_task: Option<bool>,
    duration: Option<Duration>,
    restart_reason: Option<Prose>,
    reported: Option<Instant>,
});

record!(Mark = facts::Mark { alloc: Name, task: Option<Subject>, kind: MarkKind });

choice!(MarkKind = facts::MarkKind {
    RestartRequested { by_check: bool, all_tasks: bool, stored: Option<Time> },
    TaskDelay(delay: Duration),
    TaskDelayWaived,
    GroupDelay { delay: Duration, group: Option<Subject> },
    GateOpened,
    Completed,
    HealthWatch { min_healthy_time: Option<Duration>, checks: Option<bool> },
    HealthDeadlineReached,
    HealthSet(healthy: bool),
    CheckRestart { check: Prose },
    WaitsFor(alloc: Name),
    Evicts(alloc: Name),
    Ended,
});

choice!(AllocShape = facts::AllocShape { Row, Status, Stub, Full });

record!(AllocSnapshot = flat::AllocSnapshot {
    id: Name,
    shape: AllocShape,
    namespace: Option<Subject>,
    job: Option<Subject>,
    group: Option<Subject>,
    name: Option<Name>,
    node_id: Option<Name>,
    node_name: Option<Host>,
    create_index: Option<u64>,
    created: Option<Time>,
    index: Option<u64>,
    unchanged_until: Option<(u64, Option<Time>)>,
    state: AllocState,
    health_cite: Option<Cite>,
    desired_cite: Option<Cite>,
    tasks: Vec<TaskState>,
});

record!(AllocState = facts::AllocState {
    client_status: Option<Word>,
    client_description: Option<Prose>,
    desired_status: Option<Word>,
    desired_description: Option<Prose>,
    job_version: Option<u64>,
    job_create_index: Option<u64>,
    plan_index: Option<u64>,
    eval_id: Option<Name>,
    deployment_id: Option<Name>,
    healthy: Option<bool>,
    health_time: Option<Time>,
    canary: bool,
    transition: Transition,
    previous: Option<Name>,
    next: Option<Name>,
    followup_eval: Option<Name>,
    reschedules: u32,
    was_disconnected: bool,
});

record!(
    Transition = facts::Transition { migrate: bool, reschedule: bool, force_reschedule: bool, no_shutdown_delay: bool }
);

record!(TaskState = facts::TaskState {
    name: Subject,
    cite: Cite,
    phase: Option<Word>,
    role: Option<Word>,
    failed: Option<bool>,
    restarts: Option<u64>,
    started_at: Option<Time>,
    finished_at: Option<Time>,
    last_restart: Option<Time>,
});

record!(DeploymentSnapshot = facts::DeploymentSnapshot {
    id: Name,
    namespace: Option<Subject>,
    job: Option<Subject>,
    job_version: Option<u64>,
    job_create_index: Option<u64>,
    create_index: Option<u64>,
    index: Option<u64>,
    status: Word,
    description: Prose,
    groups: Vec<DeploymentGroup>,
});

record!(DeploymentGroup = facts::DeploymentGroup {
    name: Subject,
    cite: Cite,
    desired: u32,
    desired_canaries: u32,
    placed: u32,
    healthy: u32,
    unhealthy: u32,
    placed_canaries: Vec<Name>,
    promoted: bool,
    auto_revert: bool,
    auto_promote: Option<bool>,
    progress_deadline: Option<Duration>,
    require_progress_by: Option<Time>,
});

record!(EvalSnapshot = facts::EvalSnapshot {
    id: Name,
    namespace: Option<Subject>,
    job: Option<Subject>,
    scheduler: Option<Phrase>,
    triggered_by: Option<Phrase>,
    status: Option<Phrase>,
    description: Option<Prose>,
    deployment_id: Option<Name>,
    node_id: Option<Name>,
    blocked_eval: Option<Name>,
    previous_eval: Option<Name>,
    wait_until: Option<Time>,
    created: Option<Time>,
    create_index: Option<u64>,
    index: Option<u64>,
    placement_failures: Vec<PlacementFailure>,
});

record!(PlacementFailure = facts::PlacementFailure {
    group: Subject,
    cite: Cite,
    unplaced: Option<u32>,
    nodes_evaluated: Option<u32>,
    filtered: Vec<(Prose, u32)>,
    exhausted: Vec<(Prose, u32)>,
    counts_masked: bool,
    remarks: Vec<Prose>,
});

record!(NodeSnapshot = facts::NodeSnapshot { id: Name, index: Option<u64>, state: NodeState });

record!(NodeState = facts::NodeState {
    name: Option<Host>,
    datacenter: Option<Name>,
    version: Option<Release>,
    status: Option<Word>,
    eligible: Option<bool>,
    drain: Option<Drain>,
    last_drain: Option<Box<LastDrain>>,
    meta: Vec<(String, u16)>,
    events: Vec<NodeEvent>,
    unhealthy_drivers: Option<Vec<UnhealthyDriver>>,
});

record!(UnhealthyDriver = facts::UnhealthyDriver { name: Name, cite: Cite, description: Prose, since: Option<Time> });

record!(LastDrain = facts::LastDrain {
    cite: Cite,
    started: Option<Time>,
    updated: Option<Time>,
    status: Option<Phrase>,
    message: Option<Prose>,
    accessor: Option<Name>,
});

record!(Drain = facts::Drain { started: Option<Time>, deadline: Option<Time>, forced: bool });

record!(NodeEvent = facts::NodeEvent { cite: Cite, time: Option<Time>, message: Prose, deadline_reached: bool, driver: Option<Name> });

record!(ServiceRegistration = facts::ServiceRegistration {
    id: Name,
    name: Subject,
    alloc: Name,
    index: Option<u64>,
    registered: bool,
});

choice!(AgentFact = facts::AgentFact {
    Banner(version: Release),
    ServerVersion { name: Name, version: Release },
    VersionMention(version: Release),
    NoLaterThan(version: Release),
    ClientStarted { node_id: Name },
    Stopping,
    Panic { message: Prose, frames: Vec<Name> },
});

record!(Notice = facts::Notice {
    level: Option<Word>,
    logger: Phrase,
    message: Prose,
    fields: Vec<LogField>,
    dropped_before: Count,
});

record!(Neighbour = facts::Neighbour { program: Phrase, notice: Notice });

choice!(DeployStep = facts::DeployStep {
    PromoteRequested { deployment: Name },
    PromoteRefused { deployment: Option<Name>, reason: Refusal },
    Levant { job: Option<Subject>, step: LevantStep },
});

choice!(Refusal = facts::Refusal { Terminal, TooFewHealthy { group: Subject, healthy: u32, desired: u32 } });

choice!(LevantStep = facts::LevantStep {
    Triggered,
    Evaluated(eval: Name),
    NoUpdateBlock,
    CheckingStatus,
    WatchingDeployment,
    SawAlloc(alloc: Name),
    DeploymentEnded { deployment: Name, successful: bool },
    DeploymentFailed(deployment: Name),
    Verdict { successful: bool },
});
