//! Masks and redacts a finished result, so that every format shows the same text. A test fails for any text field of a
//! result that is neither listed here nor known to be fixed.

use rayon::prelude::*;

use super::{Redaction, Redactor};
use crate::model::*;
use crate::privacy::secrets::mask_in_place;

pub(crate) trait Redact: Send {
    /// Takes out secrets, and a task's own output unless it was asked for. Every result goes through this.
    fn mask(&mut self, redaction: &Redaction);
    fn redact(&mut self, redactor: &mut Redactor);
}

impl<T: Redact> Redact for Vec<T> {
    fn mask(&mut self, redaction: &Redaction) {
        // A shorter list is not worth sharing out.
        self.par_iter_mut().with_min_len(256).for_each(|item| item.mask(redaction));
    }

    fn redact(&mut self, redactor: &mut Redactor) {
        self.iter_mut().for_each(|item| item.redact(redactor));
    }
}

impl<T: Redact> Redact for Option<T> {
    fn mask(&mut self, redaction: &Redaction) {
        self.iter_mut().for_each(|item| item.mask(redaction));
    }

    fn redact(&mut self, redactor: &mut Redactor) {
        self.iter_mut().for_each(|item| item.redact(redactor));
    }
}

impl Redact for Stderr {
    fn mask(&mut self, redaction: &Redaction) {
        if redaction.hides_task_logs {
            self.lines.clear();
        }
        self.lines.iter_mut().for_each(mask_in_place);
    }

    fn redact(&mut self, redactor: &mut Redactor) {
        self.path = redactor.path(&self.path);
        self.lines.iter_mut().for_each(|line| *line = redactor.text(line));
    }
}

/// A field that holds none, one or several strings.
trait Strings {
    fn all(&mut self) -> &mut [String];
}

impl Strings for String {
    fn all(&mut self) -> &mut [String] {
        std::slice::from_mut(self)
    }
}

impl Strings for Option<String> {
    fn all(&mut self) -> &mut [String] {
        self.as_mut_slice()
    }
}

impl Strings for Vec<String> {
    fn all(&mut self) -> &mut [String] {
        self
    }
}

/// Whether the text that a method of [`Redactor`] takes can quote a secret. An excerpt already stops before the first.
macro_rules! is_free_text {
    (text) => {
        true
    };
    (sentence) => {
        true
    };
    ($other:ident) => {
        false
    };
}

/// For each type: its text fields by the method of [`Redactor`] that fits them, and the parts that hold more.
macro_rules! redact {
    ($($type:ty { $($how:ident: $($field:ident)+,)* $([$($part:ident)+])? $(=> $then:expr)? })+) => {$(
        impl Redact for $type {
            fn mask(&mut self, _redaction: &Redaction) {
                $(if is_free_text!($how) { $(self.$field.all().iter_mut().for_each(mask_in_place);)+ })*
                $($(self.$part.mask(_redaction);)+)?
            }

            fn redact(&mut self, redactor: &mut Redactor) {
                $($(self.$field.all().iter_mut().for_each(|text| *text = redactor.$how(text));)+)*
                $($(self.$part.redact(redactor);)+)?
                $($then(self);)?
            }
        }
    )+};
}

/// A hash of the real names would let a guess at them be tested.
macro_rules! new_fingerprint {
    () => {
        |of: &mut Self| {
            of.fingerprint = fingerprint(&of.rule, [&of.namespace, &of.job, &of.group, &of.task].map(Option::as_deref));
        }
    };
}

redact! {
    Problem { name: jobs, sentence: headline compared undecided action, [cause effects] }
    RootCause { name: namespace job, agent: node_name, text: node_id quote, sentence: summary, [evidence] }
    Effect { name: namespace job, sentence: how remarks, }
    Outage { name: namespace job group, [recovery evidence] }
    Phase { sentence: what, }
    Change { name: namespace job, agent: node_name, text: node_id, sentence: summary, [evidence] }
    Report { name: unaffected_jobs, [verdict workload problems outages changes findings unexplained coverage unjudged_restarts allocations deployments settings notices notes inputs] }
    ClusterTimeline { [entries notes inputs] }
    Entry { name: namespace job group task, agent: node_name, text: node_id, sentence: summary, [evidence] }
    Timeline { [allocations deployments settings notes inputs] }
    Finding {
        name: namespace job group task,
        agent: node_name,
        text: alloc_id deployment_id node_id related_alloc_ids,
        sentence: message headline inferred impact advice standing_reason,
        path: changed_fields,
        [evidence causes skipped_delay]
        => new_fingerprint!()
    }
    Evidence { path: path, excerpt: excerpt, sentence: note, name: task, }
    Cause { text: quote links, sentence: summary action, [evidence] }
    Unexplained { text: template, agent: hosts, [evidence] }
    Coverage { advice: needs, }
    Restart { text: alloc_id cause, name: task, [evidence] }
    Why { name: namespace job, agent: node_name, text: alloc_id node_id, sentence: summary, advice: capture, [details causes evidence notes] }
    Detail { sentence: text, }
    Note { sentence: message, path: inputs, }
    Input { path: path, }
    Allocation {
        name: namespace job group evicted_by_job,
        agent: node_name,
        text: id node_id stop_reason deployment_id replaces replaced_by evicted_by,
        [lost health tasks client_restarts delays]
    }
    Health { text: deployment_id, [evidence] }
    Task { name: name, [events runs stderr] }
    Event { text: message, [evidence] }
    Run { text: cause, }
    Deployment { text: id, name: namespace job, [states] }
    DeploymentState { text: description, [evidence] }
    Settings { name: namespace job group, [blocks] }
    SettingsBlock { name: task service, text: values, }
    Delay { name: task, }
    ClientRestart { [evidence] }
    Notice { text: message, [evidence] }
    Workload { [jobs] }
    JobWork { name: namespace job, [timings] }
    Timing { name: group, }
    Diff { text: gaps, [findings outcomes timings] }
    FindingDiff { name: namespace job group task, host: node_name, sentence: headline, }
    OutcomeDiff { name: namespace job, }
    TimingDiff { name: namespace job group, }
    Upgrade { [bugs notes] }
    BugChange { [jobs] }
    JobId { name: namespace job, }
    Verdict { sentence: reason, path: config baseline, [suppressions gone] }
    Suppression { name: job namespace, host: node, sentence: reason, }
    Gone { name: namespace job group task, => new_fingerprint!() }
}
