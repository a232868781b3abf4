//! A blame on the data that templates read, in words.

use nforensics_parsers::facts::Needed;

use super::blame::{Verdict, cited, root_cause};
use super::{Telling, job_arguments};
use crate::diagnosis::problems::{Streak, count_jobs};
use crate::model::Component;
use crate::words::count;

const WHICH_DATA: &str = "The evidence does not show which data changed. To tell, add the job files, the event stream and the servers' logs.";

impl<'h> Telling<'_, 'h> {
    pub(super) fn of_data(self, data: Option<(Needed, &'h str)>) -> Verdict {
        let streaks = self.problem.streaks.iter().map(|at| &self.scene.runs.streaks[*at]);
        let first = streaks.min_by_key(|streak| streak.first().time);
        let Some(((kind, name), first)) = data.zip(first) else {
            let down = first.and_then(|first| self.scene.node_down_at(first.first().time));
            return Verdict {
                what: "tasks began to fail when their templates changed".into(),
                undecided: Some(down.map_or_else(|| WHICH_DATA.into(), |finding| self.may_follow_node(finding))),
                action: "check the services, variables and keys that the templates read".into(),
                ..Verdict::default()
            };
        };
        let what = format!("{} {name}", kind.word());
        let readers = count_jobs(self.root_streaks());
        let command = command_to_read(first, kind, name);
        let cause = cited(
            root_cause("bad-template-data", Component::Template, format!("Tasks fail since {what} changed")),
            &first.first().source,
        );
        Verdict {
            what: format!("{what} probably has a bad value"),
            cause: Some(self.quoting(cause, self.best_cause())),
            compared: Vec::from_iter(
                (readers > 1).then(|| format!("{} read it, and began to fail together.", count(readers, "job"))),
            ),
            action: format!("check its last change, and put the old value back{command}"),
            ..Verdict::default()
        }
    }

    pub(super) fn of_data_or_jobs(self, kind: Needed, name: &str) -> Verdict {
        let jobs = count(count_jobs(self.root_streaks()), "job");
        let command = self.root_streaks().next().map(|first| command_to_read(first, kind, name)).unwrap_or_default();
        Verdict {
            what: format!("{jobs} that read {} {name} fail in the same way", kind.word()),
            compared: vec!["Their older allocations ran well, but may have read an older value.".into()],
            undecided: Some(format!(
                "The fault may be in that {}, or in each job. To tell, see when it was last changed{command}",
                kind.word()
            )),
            action: "if it changed, put the old value back. If not, read why the tasks exit".into(),
            ..Verdict::default()
        }
    }

    pub(super) fn of_missing(self, kind: Needed, name: &str) -> Verdict {
        let compared = match count_jobs(self.root_streaks()) {
            ..=1 => "Earlier allocations of the job could read it.".into(),
            jobs => format!("{} wait for it.", count(jobs, "job")),
        };
        let cause = self.best_cause();
        Verdict {
            what: format!("{} {name} is missing, or tasks may not read it", kind.word()),
            cause: cause.map(|cause| self.of_cause(cause)),
            compared: vec![compared],
            action: cause.map_or_else(|| "create it, or let the tasks read it".into(), |cause| cause.hit.action()),
            ..Verdict::default()
        }
    }
}

/// The end of a sentence. Empty if Nomad does not keep the data.
fn command_to_read(reader: &Streak<'_>, kind: Needed, name: &str) -> String {
    let namespace = reader.work.job().and_then(|job| job.0);
    match kind {
        Needed::Variable => format!(": nomad var get {}", job_arguments((namespace, name))),
        _ => String::new(),
    }
}
