//! Scaling events, and the metadata of variables.

use serde::Deserialize;

use super::Reading;
use super::lenient::{Int, Members, Raw, Str, or_default};
use crate::facts::{Action, Scaling};

/// The reply of `/v1/job/ID/scale`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct ScaleStatus<'a> {
    namespace: Str<'a>,
    #[serde(rename = "JobID")]
    job_id: Str<'a>,
    task_groups: Members<'a, Option<GroupScale<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct GroupScale<'a> {
    #[serde(deserialize_with = "or_default")]
    events: Vec<ScalingEvent<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
struct ScalingEvent<'a> {
    /// `null` in an event that only reports, as an autoscaler's errors do.
    count: Option<Raw<'a>>,
    previous_count: Int,
    message: Str<'a>,
    time: Int,
    create_index: Int,
}

/// It does not name `Items`, so they are never read.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default, bound(deserialize = "'de: 'a"))]
pub(super) struct Variable<'a> {
    namespace: Str<'a>,
    path: Str<'a>,
    modify_index: Int,
    modify_time: Int,
}

impl<'a> Reading<'_, 'a> {
    pub(super) fn scale_status(&mut self, status: ScaleStatus<'a>) {
        let (namespace, job) = (self.text(&status.namespace), self.out.text(&status.job_id));
        for (group, scale) in status.task_groups.sorted().0 {
            for event in scale.iter().flat_map(|scale| &scale.events) {
                let count = event.count.map_or("", Raw::get);
                let Ok(to) = count.parse() else { continue };
                let scaling = Scaling {
                    namespace: namespace.clone(),
                    job: job.clone(),
                    group: self.out.text(&group),
                    from: event.previous_count.get(),
                    to,
                    message: self.text(&event.message),
                    index: event.create_index.index(),
                };
                let cite = self.cite(event.message.set().unwrap_or(count));
                self.out.observe_at(cite, event.time.time(), Action::Scaled(scaling).into());
            }
        }
    }

    /// The event of a deletion holds the metadata from before it, so it has its own index and no time.
    pub(super) fn variable(&mut self, variable: Variable<'a>, deleted_at: Option<u64>) {
        let Some(path) = self.text(&variable.path) else { return };
        let written = Action::VariableWritten {
            namespace: self.text(&variable.namespace),
            path,
            index: deleted_at.or(variable.modify_index.index()),
            deleted: deleted_at.is_some(),
        };
        let cite = self.cite(&variable.path);
        self.out.observe_at(cite, variable.modify_time.time().filter(|_| deleted_at.is_none()), written.into());
    }
}
