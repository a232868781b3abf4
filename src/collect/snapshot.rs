//! Saves the state of the cluster: every list, and in full each allocation, node and version of a job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use nforensics_parsers::facts::launcher_id;
use serde_json::Value;

use super::access::{ALL_NAMESPACES, Capability};
use super::client::{ApiError, Client, escape, items, text};
use super::events::NamespaceWatch;
use super::journal::Source;
use super::lock;
use super::recorder::Recorder;
use super::task_logs::TaskLogs;

const PARALLEL_REQUESTS: usize = 4;

/// The namespace and id of an object.
type Key = (String, String);
/// The index of each allocation's last change.
pub(super) type Allocations = BTreeMap<Key, u64>;

pub(super) struct Snapshot<'a> {
    pub(super) client: &'a Client,
    pub(super) recorder: &'a Recorder<'a>,
    pub(super) logs: &'a TaskLogs,
    pub(super) namespace: &'a str,
    pub(super) namespaces: &'a NamespaceWatch,
    /// `start` or `end`.
    pub(super) moment: &'a str,
}

fn key(object: &Value, id_field: &str) -> Key {
    (text(object, "Namespace").to_owned(), text(object, id_field).to_owned())
}

impl Snapshot<'_> {
    /// Allocations that are as they were in the `earlier` snapshot are listed, but not fetched again.
    pub(super) fn take(&self, earlier: &Allocations) -> Allocations {
        let mut allocations = Allocations::new();
        if let Err((what, error)) = self.save(earlier, &mut allocations) {
            let message = format!("the {} snapshot stopped at the {what}: {error}", self.moment);
            self.recorder.gap(Source::Snapshot, &message);
        }
        allocations
    }

    fn save(&self, earlier: &Allocations, allocations: &mut Allocations) -> Result<(), (&'static str, ApiError)> {
        let [read_job, list_jobs] = ["read-job", "list-jobs"].map(|name| Capability::InNamespace(name, self.namespace));
        // A token that may not list jobs can still read those that allocations name.
        let (mut jobs, mut nodes) = (BTreeSet::new(), BTreeSet::new());
        self.list("allocations", read_job, |allocation| {
            allocations.insert(key(allocation, "ID"), allocation["ModifyIndex"].as_u64().unwrap_or_default());
            jobs.insert(key(allocation, "JobID"));
            self.logs.consider(allocation);
        })?;
        self.list("deployments", read_job, |_| {})?;
        self.list("evaluations", read_job, |_| {})?;
        self.list("jobs", list_jobs, |job| jobs.extend([key(job, "ID")]))?;
        self.list("nodes", Capability::NodeRead, |node| nodes.extend([key(node, "ID")]))?;
        let members = self.client.get("agent/members", &[]).map(|reply| self.write("members", reply.value));
        self.settle("members", Capability::NodeRead, members)?;

        let changed = allocations.iter().filter(|(key, index)| earlier.get(key) != Some(index)).map(|(key, _)| key);
        self.each("job-versions", read_job, jobs.iter(), |id| format!("job/{id}/versions"))?;
        // Nobody scales a periodic or dispatched job, and there can be very many.
        let scalable = jobs.iter().filter(|(_, id)| launcher_id(id) == id);
        self.each("job-scaling", read_job, scalable, |id| format!("job/{id}/scale"))?;
        self.each("allocation-details", read_job, changed, |id| format!("allocation/{id}"))?;
        self.each("node-details", Capability::NodeRead, nodes.iter(), |id| format!("node/{id}"))?;
        self.list_variables();
        Ok(())
    }

    /// The list has paths and times, and no items. No rule needs it, so a recording without it is still whole.
    fn list_variables(&self) {
        let listed = self.list_in(self.namespace, "vars", &mut |_| {});
        self.recorder.close(&self.file("vars"));
        let why = match listed {
            // Before Nomad 1.4 there are none.
            Ok(_) | Err(ApiError::NotFound) => return,
            Err(ApiError::Denied) => {
                let rule = r#"variables { path "*" { capabilities = ["list"] } }"#;
                format!(
                    "the token may not list them. Add this to its ACL policy: namespace {:?} {{ {rule} }}",
                    self.namespace
                )
            }
            Err(error) => error.to_string(),
        };
        self.recorder.say(&format!("note: the {} snapshot does not show when variables changed: {why}", self.moment));
    }

    fn list(
        &self,
        name: &'static str,
        capability: Capability<'_>,
        mut note: impl FnMut(&Value),
    ) -> Result<(), (&'static str, ApiError)> {
        let mut listed = self.list_in(self.namespace, name, &mut note);
        // Older releases take `*` for the name of a namespace: before 0.12 in every list, before 1.2.4 in some.
        let spans_namespaces = matches!(capability, Capability::InNamespace(_, ALL_NAMESPACES));
        if spans_namespaces && matches!(listed, Ok(0) | Err(ApiError::Denied)) {
            for namespace in self.namespaces.names() {
                match self.list_in(&namespace, name, &mut note) {
                    Ok(count) => listed = listed.map(|earlier| earlier + count),
                    // The access check has named what the token lacks.
                    Err(ApiError::Denied) => {}
                    Err(error) => return self.settle(name, capability, Err(error)),
                }
            }
        }
        // An empty list says that there are none, so it is written only when that is true of the whole.
        if matches!(listed, Ok(0)) {
            self.write(name, Value::Array(Vec::new()));
        }
        self.settle(name, capability, listed.map(drop))
    }

    /// Saves the items of one list, and counts them.
    fn list_in(&self, namespace: &str, name: &str, note: &mut impl FnMut(&Value)) -> Result<usize, ApiError> {
        let mut count = 0;
        self.client.pages(name, &[("namespace", namespace)], |page| {
            if !items(&page).is_empty() {
                self.recorder.found_evidence();
                count += items(&page).len();
                items(&page).iter().for_each(&mut *note);
                self.write(name, page);
            }
        })?;
        Ok(count)
    }

    fn each<'k>(
        &self,
        name: &'static str,
        capability: Capability<'_>,
        keys: impl Iterator<Item = &'k Key> + Send,
        path: impl Fn(&str) -> String + Sync,
    ) -> Result<(), (&'static str, ApiError)> {
        let (keys, outcome) = (Mutex::new(keys), Mutex::new(Ok(())));
        let next = || lock(&keys).next().filter(|_| !matches!(*lock(&outcome), Err(ApiError::Passing(..))));
        let work = || {
            while let Some((namespace, id)) = next() {
                match self.client.get(&path(&escape(id)), &[("namespace", namespace)]) {
                    Ok(reply) => self.write(name, reply.value),
                    // Purged or collected since it was listed.
                    Err(ApiError::NotFound) => {}
                    Err(error) => *lock(&outcome) = Err(error),
                }
            }
        };
        std::thread::scope(|scope| (0..PARALLEL_REQUESTS).for_each(|_| drop(scope.spawn(work))));
        let outcome = lock(&outcome).clone();
        self.settle(name, capability, outcome)
    }

    fn file(&self, name: &str) -> String {
        format!("api/{}/{name}.json", self.moment)
    }

    fn write(&self, name: &str, reply: Value) {
        self.recorder.json(&self.file(name), reply);
    }

    /// Records a failure. It ends the snapshot only if the cluster does not answer at all.
    fn settle(
        &self,
        name: &'static str,
        capability: Capability<'_>,
        outcome: Result<(), ApiError>,
    ) -> Result<(), (&'static str, ApiError)> {
        self.recorder.close(&self.file(name));
        match outcome {
            Ok(()) => {}
            Err(ApiError::Denied) => self.recorder.denial(capability),
            Err(error @ ApiError::Passing(..)) if !self.client.answers() => return Err((name, error)),
            Err(error) => {
                let message = format!("the {} snapshot lacks some or all {name}: {error}", self.moment);
                self.recorder.gap(Source::Snapshot, &message);
            }
        }
        Ok(())
    }
}
