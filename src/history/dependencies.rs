//! What each job needs from outside itself, and which jobs provide it.

use nforensics_parsers::facts::{GroupSpec, JobSpec, KnownEvent, Needed, Requirement, ServiceSpec, TaskSpec};
use nforensics_parsers::template_reads;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Alloc, History, Job, Seen, Spec};

pub(crate) struct Dependency<'a> {
    /// A position among the history's jobs, as are the providers.
    pub job: usize,
    pub group: &'a str,
    pub kind: Needed,
    pub name: &'a str,
    /// The other jobs that register the service, or that run the volume's plugin.
    pub providers: Vec<usize>,
    /// It is a Nomad service that no known job registers, not even its own.
    pub has_no_provider: bool,
    /// A job's settings name it. Otherwise only an event does.
    is_stated: bool,
}

impl Dependency<'_> {
    /// False if only other versions of the allocation's job need it.
    pub fn concerns(&self, alloc: &Alloc<'_>) -> bool {
        !self.is_stated || alloc.spec().is_none_or(|spec| spec.states_need(self.kind, self.name))
    }
}

impl<'a> Spec<'a> {
    pub fn needs(&self) -> impl Iterator<Item = &'a Requirement> + use<'a> {
        needs_of(self.group)
    }

    pub fn states_need(&self, kind: Needed, name: &str) -> bool {
        self.needs().any(|need| need.kind == kind && &*need.name == name)
    }
}

/// The versions of a job that no longer register a service: from the first on, until the second.
pub(crate) type Withdrawal = (u64, Option<u64>);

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
        for it in &mut all {
            it.providers = self.providers(it, &offers);
            it.has_no_provider = it.kind == Needed::Service && !offers.contains_key(&(it.kind, it.name.into()));
        }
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
                template_reads::in_message(event.message).map(move |(kind, name)| Dependency {
                    job,
                    group,
                    kind,
                    name,
                    providers: Vec::new(),
                    has_no_provider: false,
                    is_stated: false,
                })
            })
        })
    }

    /// When the only provider of a service ceased to register it.
    pub fn withdrawals(&self, dependency: &Dependency<'a>) -> Vec<Withdrawal> {
        let ([provider], Needed::Service | Needed::ConsulService | Needed::Upstream) =
            (&dependency.providers[..], dependency.kind)
        else {
            return Vec::new();
        };
        let is_it = |(kind, name): (Needed, String)| {
            (kind == Needed::Service) == (dependency.kind == Needed::Service) && name == dependency.name
        };
        let versions = self.jobs[*provider].versions.iter();
        let offered: Vec<_> = versions.map(|(stored, spec)| (stored.version, services_of(spec).any(is_it))).collect();
        let turns: Vec<_> = offered.chunk_by(|a, b| a.1 == b.1).map(|alike| alike[0]).collect();
        let gone = (1..turns.len()).filter(|at| !turns[*at].1);
        gone.map(|at| (turns[at].0, turns.get(at + 1).map(|(version, _)| *version))).collect()
    }

    fn offers(&self, specs: &[Vec<Seen<'a, JobSpec>>]) -> Offers {
        let mut offers = Offers::default();
        let mut add = |kind, name, job| offers.entry((kind, name)).or_default().push(job);
        for (job, spec) in specs.iter().enumerate().flat_map(|(job, specs)| specs.iter().map(move |spec| (job, spec))) {
            services_of(spec).for_each(|(kind, name)| add(kind, name, job));
            for plugin in spec.groups.iter().flat_map(|group| &group.tasks).filter_map(|it| it.csi_plugin.as_deref()) {
                add(Needed::CsiVolume, plugin.into(), job);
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

fn needs_of(group: &GroupSpec) -> impl Iterator<Item = &Requirement> {
    group.needs.iter().chain(group.tasks.iter().flat_map(|task| &task.reads))
}

fn services_of(spec: &JobSpec) -> impl Iterator<Item = (Needed, String)> {
    spec.groups.iter().flat_map(move |group| {
        let of_tasks = group.tasks.iter().flat_map(|task| task.services.iter().map(move |own| (own, Some(task))));
        group.services.iter().map(|service| (service, None)).chain(of_tasks).map(move |(service, task)| {
            let kind = if service.native { Needed::Service } else { Needed::ConsulService };
            (kind, registered_name(service, spec, group, task))
        })
    })
}

fn stated<'a>(specs: &[Vec<Seen<'a, JobSpec>>]) -> impl Iterator<Item = Dependency<'a>> {
    let of_spec = |job, spec: Seen<'a, JobSpec>| {
        spec.value.groups.iter().flat_map(move |group| {
            needs_of(group).map(move |need| Dependency {
                job,
                group: &group.name,
                kind: need.kind,
                name: &need.name,
                providers: Vec::new(),
                has_no_provider: false,
                is_stated: true,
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

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::analysis::{Options, with_case};

    const INPUT: &str = "fixtures/incidents/cascade@1.11.3/input";

    fn learned(paths: &[impl AsRef<Path>]) -> Vec<String> {
        with_case(paths, &Options::new(), |case| {
            let id = |job: &usize| case.history.jobs[*job].id;
            let line = |need: &super::Dependency<'_>| {
                let providers = Vec::from_iter(need.providers.iter().map(id)).join(" ");
                format!("{}: {} {} <{providers}>", id(&need.job), need.kind.word(), need.name)
            };
            case.history.dependencies().iter().map(line).collect()
        })
        .unwrap()
    }

    #[test]
    fn every_source_of_a_job_gives_the_same_dependencies() {
        let expected = [
            "billing: service postgres <postgres>",
            "orders-api: service postgres <postgres>",
            "storefront: service orders-api <orders-api>",
        ];
        let folder = tempfile::tempdir().unwrap();
        let scrubbed = folder.path().join("versions.json");
        let versions = ["billing", "orders-api", "postgres", "storefront"].map(|job| {
            let text = std::fs::read_to_string(format!("{INPUT}/api/job-{job}-versions.json")).unwrap();
            let mut reply = serde_json::from_str(&text).unwrap();
            crate::privacy::scrub::scrub(&mut reply, &Default::default());
            reply.to_string()
        });
        assert!(!versions.concat().contains(".Address"));
        std::fs::write(&scrubbed, versions.join("\n")).unwrap();
        assert_eq!(learned(&[scrubbed]), expected);
        for view in [&["api"][..], &["events.ndjson.gz"], &["logs", "jobs"]] {
            assert_eq!(learned(&Vec::from_iter(view.iter().map(|path| format!("{INPUT}/{path}")))), expected);
        }
    }

    #[test]
    fn job_files_and_submissions_give_upstreams_volumes_and_interpolated_providers() {
        let hcl = r#"job "shop" {
  namespace = "a"
  group "web" {
    volume "data" {
      type = "csi"
      source = "uploads"
    }
    service {
      connect { sidecar_service { proxy { upstreams { destination_name = "db-main" } } } }
    }
    task "web" {
      template {
        data = <<EOT
password = "hunter2" {{ key "not/this" }}
[[ range nomadService "cache" ]][[ end ]]
[[ with secret "kv/shop" ]][[ end ]]
EOT
        left_delimiter = "[["
        right_delimiter = "]]"
      }
    }
  }
}"#;
        let json = r#"{"Job":{"ID":"db","Namespace":"b","TaskGroups":[{"Name":"main",
            "Volumes":{"v":{"Type":"host","Source":"disk"}},
            "Services":[{"Name":"${JOB}-${TASKGROUP}"},{"Name":"cache","Provider":"nomad"},
                {"Name":"x","Connect":{"SidecarService":{"Proxy":{"Upstreams":[{"DestinationName":"shop-web"}]}}}}]}]}}"#;
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("shop.nomad"), hcl).unwrap();
        std::fs::write(folder.path().join("db.json"), json).unwrap();
        let expected = [
            "db: upstream shop-web <shop>",
            "db: host volume disk <>",
            "shop: service cache <>",
            "shop: upstream db-main <db>",
            "shop: Vault secret kv/shop <>",
            "shop: CSI volume uploads <>",
        ];
        assert_eq!(learned(&[folder.path(), Path::new(&format!("{INPUT}/logs/server.log"))]), expected);
    }
}
