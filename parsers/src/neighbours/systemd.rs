//! systemd. Its lines have no level; those that say that a unit of the cluster failed are known by their words.

use super::Trouble;
use crate::facts::Level;

/// A host has many units that fail with no harm to the cluster.
const UNITS: [&str; 6] = ["nomad", "consul", "vault", "docker", "containerd", "podman"];

const FAILURES: [&str; 10] = [
    "A process of this unit has been killed by the OOM killer",
    "Control process exited",
    "Failed at step",
    "Failed with result",
    "Main process exited",
    "Reload operation timed out",
    "Start request repeated",
    "State 'stop-sigterm' timed out",
    "start operation timed out",
    "systemd-oomd killed",
];

pub(super) fn trouble_in(text: &str) -> Option<Trouble<'_>> {
    let (unit, said) = about_unit(text)?;
    // A task's cgroup is a scope.
    let is_of_cluster = unit.ends_with(".scope") && said.contains("OOM") || UNITS.iter().any(|it| unit.contains(it));
    let is_failure = FAILURES.iter().any(|start| said.starts_with(start)) && !said.contains("status=0/");
    (is_of_cluster && is_failure).then(|| Trouble::plain(Level::Warn, text))
}

pub(super) fn has_its_form(text: &str) -> bool {
    about_unit(text).is_some_and(|(_, said)| FAILURES.iter().any(|start| said.starts_with(start)))
}

/// `nomad.service: Failed with result 'exit-code'.`
fn about_unit(text: &str) -> Option<(&str, &str)> {
    let (unit, said) = text.split_once(' ')?;
    let unit = unit.strip_suffix(':')?;
    [".service", ".scope", ".slice", ".socket"].iter().any(|kind| unit.ends_with(kind)).then_some((unit, said))
}
