//! What a job must use to meet a bug.

use nforensics_parsers::facts::{JobKind, JobSpec, Role, ServiceSpec, Setting, TaskSpec};
use nforensics_parsers::time::Nanos;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Feature {
    ServiceJob,
    BatchJob,
    SystemJob,
    SysbatchJob,
    Parameterized,
    ProhibitOverlap,
    SeveralGroups,
    Deployments,
    Canary,
    AutoPromote,
    Lifecycle,
    Sidecar,
    Poststart,
    Poststop,
    Leader,
    ShutdownDelay,
    GroupDelay,
    TaskDelay,
    TaskDelayWithoutService,
    StopOnClientAfter,
    Disconnect,
    Cni,
    StaticPort,
    DynamicPort,
    Service,
    GroupService,
    ConsulService,
    NomadService,
    NomadCheck,
    NomadCheckWithQuery,
    Connect,
    Template,
    ChangeSignal,
    ChangeScript,
    Vault,
    Artifact,
    Volume,
    StickyVolume,
    CsiPlugin,
    Cores,
    Docker,
    Qemu,
    ExecOrJava,
    Executor,
}

impl Feature {
    /// To follow "needs".
    pub fn words(self) -> &'static str {
        match self {
            Self::ServiceJob => "a service job",
            Self::BatchJob => "a batch job",
            Self::SystemJob => "a system job",
            Self::SysbatchJob => "a sysbatch job",
            Self::Parameterized => "a parameterized job",
            Self::ProhibitOverlap => "a periodic job with prohibit_overlap",
            Self::SeveralGroups => "several groups",
            Self::Deployments => "a job with deployments",
            Self::Canary => "canaries",
            Self::AutoPromote => "auto_promote",
            Self::Lifecycle => "a lifecycle task",
            Self::Sidecar => "a sidecar task",
            Self::Poststart => "a poststart task that ends",
            Self::Poststop => "a poststop task",
            Self::Leader => "a leader task",
            Self::ShutdownDelay => "a shutdown_delay",
            Self::GroupDelay => "a group with a shutdown_delay",
            Self::TaskDelay => "a task with a shutdown_delay",
            Self::TaskDelayWithoutService => "a task with a shutdown_delay and no service",
            Self::StopOnClientAfter => "stop_on_client_after",
            Self::Disconnect => "disconnect.lost_after or max_client_disconnect",
            Self::Cni => "a bridge or CNI network",
            Self::StaticPort => "a static port",
            Self::DynamicPort => "a dynamic port",
            Self::Service => "a service block",
            Self::GroupService => "a service of a group",
            Self::ConsulService => "a Consul service",
            Self::NomadService => "a Nomad service",
            Self::NomadCheck => "a Nomad service with a check",
            Self::NomadCheckWithQuery => "a Nomad check with a ? in its path",
            Self::Connect => "Consul Connect",
            Self::Template => "a template",
            Self::ChangeSignal => "a template with a change_signal",
            Self::ChangeScript => "a template with a change_script",
            Self::Vault => "a vault block",
            Self::Artifact => "an artifact",
            Self::Volume => "a volume",
            Self::StickyVolume => "a sticky volume",
            Self::CsiPlugin => "a CSI plugin",
            Self::Cores => "reserved cores",
            Self::Docker => "the docker driver",
            Self::Qemu => "the qemu driver",
            Self::ExecOrJava => "the exec or java driver",
            Self::Executor => "the exec, raw_exec, java or qemu driver",
        }
    }

    /// Whether the group at this position uses it; `None` if the job does not show that.
    pub fn is_used_by(self, job: &JobSpec, at: usize) -> Option<bool> {
        let group = &job.groups[at];
        let all_listed = |found: Option<bool>| found.filter(|found| *found || !group.incomplete);
        let task = |test: &dyn Fn(&TaskSpec) -> Option<bool>| all_listed(any(group.tasks.iter().map(test)));
        let role = |test: fn(Role) -> bool| task(&|task| task.role.value.map(test));
        let driver = |names: &[&str]| task(&|task| task.driver.as_deref().map(|driver| names.contains(&driver)));
        let service = |test: fn(&ServiceSpec) -> bool| {
            all_listed(Some(group.services.iter().chain(group.tasks.iter().flat_map(|task| &task.services)).any(test)))
        };
        let kind = |kind| job.kind.map(|own| own == kind);
        let is_set = |delay: &Setting<Nanos>| delay.value.map(|delay| delay > 0);
        // Only a job as Nomad stores it lists all its fields.
        let field = |parts: &[&str]| {
            let prefix = format!("TaskGroups[{at}].");
            let mut paths = job.field_hashes.iter().filter(|(path, _)| path.starts_with(&prefix)).peekable();
            paths.peek()?;
            Some(paths.any(|(path, _)| parts.iter().all(|part| path.contains(part))))
        };
        match self {
            Self::ServiceJob => kind(JobKind::Service),
            Self::BatchJob => kind(JobKind::Batch),
            Self::SystemJob => kind(JobKind::System),
            Self::SysbatchJob => kind(JobKind::Sysbatch),
            Self::Parameterized => Some(job.parameterized),
            Self::ProhibitOverlap => Some(job.prohibit_overlap),
            Self::SeveralGroups => Some(job.groups.len() > 1),
            Self::Deployments => Some(group.update.as_ref().is_some_and(|update| update.max_parallel != Some(0))),
            Self::Canary => group.update.as_ref().map_or(Some(false), |update| update.canary.map(|count| count > 0)),
            Self::AutoPromote => group.update.as_ref().map_or(Some(false), |update| update.auto_promote),
            Self::Lifecycle => role(|role| role != Role::Main),
            Self::Sidecar => role(Role::is_sidecar),
            Self::Poststart => role(|role| role == Role::Poststart),
            Self::Poststop => role(|role| role == Role::Poststop),
            Self::Leader => task(&|task| task.leader.value),
            Self::ShutdownDelay => any([Self::GroupDelay, Self::TaskDelay].map(|delay| delay.is_used_by(job, at))),
            Self::GroupDelay => is_set(&group.shutdown_delay),
            Self::TaskDelay => task(&|task| is_set(&task.shutdown_delay)),
            Self::TaskDelayWithoutService => {
                task(&|task| Some(task.services.is_empty() && is_set(&task.shutdown_delay)?))
            }
            Self::StopOnClientAfter => is_set(&group.stop_on_client_after),
            Self::Disconnect => any([field(&["].Disconnect.LostAfter"]), field(&["].MaxClientDisconnect"])]),
            Self::Cni => Some(group.uses_cni),
            Self::StaticPort => field(&[".ReservedPorts["]),
            Self::DynamicPort => field(&[".DynamicPorts["]),
            Self::Service => service(|_| true),
            Self::GroupService => all_listed(Some(!group.services.is_empty())),
            Self::ConsulService => service(|service| !service.native),
            Self::NomadService => service(|service| service.native),
            Self::NomadCheck => service(|service| service.native && service.checks > 0),
            Self::NomadCheckWithQuery => service(|service| service.native && service.check_has_query),
            // Nomad adds such a task to the job that it stores.
            Self::Connect => field(&["].Connect."]).map(|is_set| is_set || group.tasks.iter().any(is_proxy)),
            Self::Template if group.tasks.iter().any(|task| task.restarts_on_template) => Some(true),
            Self::Template => field(&["].Templates["]),
            Self::ChangeSignal => field(&["].Templates[", "].ChangeSignal"]),
            Self::ChangeScript => field(&["].Templates[", "].ChangeScript."]),
            Self::Vault => field(&["].Vault."]),
            Self::Artifact => field(&["].Artifacts["]),
            Self::Volume => field(&["].Volumes."]),
            Self::StickyVolume => field(&["].Volumes.", ".Sticky"]),
            Self::CsiPlugin => field(&["].CSIPluginConfig."]),
            Self::Cores => field(&["].Resources.Cores"]),
            Self::Docker => driver(&["docker"]),
            Self::Qemu => driver(&["qemu"]),
            Self::ExecOrJava => driver(&["exec", "java"]),
            Self::Executor => driver(&["exec", "raw_exec", "java", "qemu"]),
        }
    }
}

fn is_proxy(task: &TaskSpec) -> bool {
    task.name.starts_with("connect-proxy-")
}

/// True if one is; otherwise `None` if one is unknown.
fn any(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let either = |a: Option<bool>, b: Option<bool>| if [a, b].contains(&Some(true)) { Some(true) } else { a.and(b) };
    answers.into_iter().fold(Some(false), either)
}

/// Whether one group of the job uses all of these.
pub(crate) fn are_used_by(features: &[Feature], job: &JobSpec) -> Option<bool> {
    let lacks_one = |at| any(features.iter().map(|feature| feature.is_used_by(job, at).map(|is_used| !is_used)));
    any((0..job.groups.len()).map(|at| lacks_one(at).map(|lacks| !lacks))).filter(|_| !job.groups.is_empty())
}
