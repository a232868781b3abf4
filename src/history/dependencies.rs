//! What each job needs from outside itself, and which jobs provide it.

use nforensics_parsers::facts::{GroupSpec, JobSpec, KnownEvent, Needed, ServiceSpec, TaskSpec};
use nforensics_parsers::template_reads;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{History, Job, Seen, Source};

pub(crate) struct Dependency<'a> {
    /// A position among the history's jobs, as are the providers.
    pub job: usize,
    pub group: &'a str,
    pub kind: Needed,
    pub name: &'a str,
    /// The other jobs that register the service, or that run the volume's plugin.
    pub providers: Vec<usize>,
    /// The newest specification that has it, or else a task event that names it.
    pub source: Source<'a>,
}

/// The jobs that offer each name: as a `Service`, as a `ConsulService`, or as the plugin of a `CsiVolume`.
type Offers = FxHashMap<(Needed, String), Vec<usize>>;

impl<'a> History<'a> {
    /// By job, group, kind and name, and each once.
    pub fn dependencies(&self) -> Vec<Dependency<'a>> {
        let specs: Vec<_> = self.jobs.iter().map(|job| self.specs_in_use(job)).collect();
        let mut all: Vec<_> = stated(&specs).chain(self.named_by_events()).collect();
        let key = |dependency: &Dependency<'a>| (dependency.job, dependency.group, dependency.kind, dependency.name);
        all.sort_by_key(key);
        all.dedup_by_key(|dependency| key(dependency));
        let offers = self.offers(&specs);
        all.iter_mut().for_each(|dependency| dependency.providers = self.providers(dependency, &offers));
        all
    }

    /// The newest version, those that an allocation ran, newest first, and then the files.
    fn specs_in_use(&self, job: &Job<'a>) -> Vec<Seen<'a, JobSpec>> {
        let ran = self.allocs_at(&job.allocs).filter_map(|alloc| alloc.job_version);
        let used: FxHashSet<_> = ran.chain(job.versions.last().map(|(stored, _)| stored.version)).collect();
        let versions = job.versions.iter().rev().filter(|(stored, _)| used.contains(&stored.version));
        versions.map(|(_, spec)| spec).chain(&job.files).copied().collect()
    }

    /// A template that waits or fails names its request, also one that it computes or reads from a file.
    fn named_by_events(&self) -> impl Iterator<Item = Dependency<'a>> {
        let of_jobs =
            self.allocs.iter().filter_map(|alloc| Some((alloc, self.job_position(alloc.namespace, alloc.job_id?)?)));
        of_jobs.filter_map(|(alloc, job)| Some((alloc, job, alloc.group?))).flat_map(|(alloc, job, group)| {
            let events = alloc.tasks.iter().flat_map(|task| {
                let kills = task.events_of(KnownEvent::Killing).filter(|event| event.message.starts_with("Template"));
                task.events_of(KnownEvent::Template).chain(kills)
            });
            events.flat_map(move |event| {
                let source = event.sources[0];
                template_reads::in_message(event.message).map(move |(kind, name)| Dependency {
                    job,
                    group,
                    kind,
                    name,
                    providers: Vec::new(),
                    source,
                })
            })
        })
    }

    fn offers(&self, specs: &[Vec<Seen<'a, JobSpec>>]) -> Offers {
        let mut offers = Offers::default();
        let mut add = |kind, name, job| offers.entry((kind, name)).or_default().push(job);
        for (job, spec) in specs.iter().enumerate().flat_map(|(job, specs)| specs.iter().map(move |spec| (job, spec))) {
            for group in &spec.groups {
                let of_tasks =
                    group.tasks.iter().flat_map(|task| task.services.iter().map(move |own| (own, Some(task))));
                for (service, task) in group.services.iter().map(|service| (service, None)).chain(of_tasks) {
                    let kind = if service.native { Needed::Service } else { Needed::ConsulService };
                    add(kind, registered_name(service, spec, group, task), job);
                }
                for plugin in group.tasks.iter().filter_map(|task| task.csi_plugin.as_deref()) {
                    add(Needed::CsiVolume, plugin.into(), job);
                }
            }
        }
        let registered = self.services.iter().filter_map(|entry| Some((&*entry.name, self.alloc(&entry.alloc)?.job?)));
        for (name, job) in registered.collect::<FxHashSet<_>>() {
            add(Needed::Service, name.into(), job);
        }
        offers
    }

    fn providers(&self, dependency: &Dependency<'a>, offers: &Offers) -> Vec<usize> {
        let (kind, names) = match dependency.kind {
            Needed::Service => (Needed::Service, vec![dependency.name]),
            Needed::ConsulService | Needed::Upstream => (Needed::ConsulService, vec![dependency.name]),
            Needed::CsiVolume => (Needed::CsiVolume, self.plugins_awaited(dependency)),
            _ => return Vec::new(),
        };
        let own = self.jobs[dependency.job].namespace;
        let is_in_reach = |other: &usize| {
            kind != Needed::Service || own.zip(self.jobs[*other].namespace).is_none_or(|(own, other)| own == other)
        };
        let offering = names.into_iter().filter_map(|name| offers.get(&(kind, name.into()))).flatten().copied();
        let mut providers: Vec<_> = offering.filter(|other| *other != dependency.job).filter(is_in_reach).collect();
        providers.sort_unstable();
        providers.dedup();
        providers
    }

    /// A job does not name the plugin of its volume. A placement that fails for want of the plugin does.
    fn plugins_awaited(&self, dependency: &Dependency<'a>) -> Vec<&'a str> {
        let evals = self.jobs[dependency.job].evals.iter().map(|at| self.evals[*at].latest().value);
        let failures = evals.flat_map(|eval| &eval.placement_failures);
        let reasons = failures.filter(|failure| &*failure.group == dependency.group).flat_map(|own| &own.filtered);
        reasons.filter_map(|(reason, _)| reason.strip_prefix("CSI plugin ")?.split(' ').next()).collect()
    }
}

fn stated<'a>(specs: &[Vec<Seen<'a, JobSpec>>]) -> impl Iterator<Item = Dependency<'a>> {
    let of_spec = |job, spec: Seen<'a, JobSpec>| {
        spec.value.groups.iter().flat_map(move |group| {
            group.needs.iter().chain(group.tasks.iter().flat_map(|task| &task.reads)).map(move |need| Dependency {
                job,
                group: &group.name,
                kind: need.kind,
                name: &need.name,
                providers: Vec::new(),
                source: spec.source,
            })
        })
    };
    specs.iter().enumerate().flat_map(move |(job, specs)| specs.iter().flat_map(move |spec| of_spec(job, *spec)))
}

fn registered_name(service: &ServiceSpec, job: &JobSpec, group: &GroupSpec, task: Option<&TaskSpec>) -> String {
    let task = task.map(|task| &*task.name);
    let base = [&*job.id, &*group.name].into_iter().chain(task).collect::<Vec<_>>().join("-");
    let fill = |variable: &str| match variable {
        "JOB" | "NOMAD_JOB_NAME" | "NOMAD_JOB_ID" => Some(&*job.id),
        "TASKGROUP" | "NOMAD_GROUP_NAME" => Some(&*group.name),
        "TASK" | "NOMAD_TASK_NAME" => task,
        "NOMAD_NAMESPACE" => job.namespace.as_deref(),
        "BASE" => Some(&*base),
        _ => None,
    };
    // A job file may escape the sign, so that HCL leaves it to Nomad.
    let written = if service.name.is_empty() { "${BASE}".into() } else { service.name.replace("$${", "${") };
    let parts = written.split_inclusive('}').map(|part| {
        let variable = part.strip_suffix('}').and_then(|part| part.split_once("${"));
        variable.and_then(|(text, variable)| Some([text, fill(variable)?].concat())).unwrap_or_else(|| part.into())
    });
    parts.collect()
}
