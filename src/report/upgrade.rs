//! The bugs that a move between two releases fixes and brings, for a terminal.

use super::text::screen::{BOLD, DIM, GOOD, PLAIN, Screen, style_of};
use super::wording::job_name;
use crate::model::{BugChange, BugFate, Exposure, Severity, Upgrade};
use crate::words::{count, list};

const LEGEND: &str = "These are only the bugs that nforensics knows. A ? marks one whose first release is not known, so \
                      the older release may not have it. `nforensics explain NUMBER` prints a bug's page.";

pub(crate) fn text(upgrade: &Upgrade, width: usize) -> String {
    let mut screen = Screen::new(width);
    let number_of = |change| upgrade.bugs.iter().filter(|bug| bug.change == change).count();
    let headline = format!(
        "The {} from Nomad {} to {} fixes {} and brings {}.",
        if upgrade.downgrade { "downgrade" } else { "upgrade" },
        upgrade.from,
        upgrade.to,
        count(number_of(BugFate::Fixed), "known bug"),
        number_of(BugFate::Brought)
    );
    screen.paragraph((PLAIN, ""), 0, (BOLD, &headline));
    screen.notes(upgrade.notes.iter());
    for alike in upgrade.bugs.chunk_by(|a, b| title(a) == title(b)) {
        screen.gap();
        screen.paragraph((PLAIN, ""), 0, (BOLD, title(&alike[0])));
        alike.iter().for_each(|bug| row(&mut screen, bug));
    }
    screen.gap();
    screen.paragraph((PLAIN, ""), 2, (PLAIN, LEGEND));
    screen.finish()
}

fn title(bug: &BugChange) -> &'static str {
    match (bug.exposure, bug.change) {
        (Some(Exposure::Seen), _) => "Seen in the evidence",
        (Some(Exposure::Used), _) => "Your jobs could meet these",
        (Some(Exposure::Any), _) => "These do not depend on your jobs, as far as is known",
        (Some(Exposure::Unknown), _) => {
            "Cannot tell. Add the jobs as Nomad stores them: nforensics collect -o evidence"
        }
        (Some(Exposure::Unused), _) => "No job in the evidence uses what these need",
        (None, BugFate::Brought) => "Bugs that it brings",
        (None, _) => "Bugs that it fixes",
    }
}

fn row(screen: &mut Screen, bug: &BugChange) {
    let (style, word) = match bug.change {
        BugFate::Brought => (style_of(Severity::Error), "brings"),
        BugFate::Fixed => (GOOD, "fixes"),
        BugFate::Stays => (style_of(Severity::Warning), "keeps"),
    };
    let number = format!("{}{}", bug.id.trim_start_matches("hashicorp/nomad#"), if bug.certain { "" } else { "?" });
    let lead = format!("  {word:6}  {number:6}  ");
    let fix = match &bug.fixed_in {
        _ if bug.change == BugFate::Fixed => String::new(),
        Some(release) => format!(" (fixed in {release})"),
        None => " (no fix yet)".into(),
    };
    screen.paragraph((style, &lead), lead.len(), (PLAIN, &format!("{}{fix}", bug.summary)));
    let jobs = list(bug.jobs.iter().map(|job| job_name(Some(&job.namespace), &job.job)), 5);
    let jobs = format!("{} {jobs}", if bug.jobs.len() == 1 { "job" } else { "jobs" });
    let why = match bug.exposure {
        Some(Exposure::Seen) if bug.jobs.is_empty() => format!("a finding of {} fits it", bug.rule),
        Some(Exposure::Seen) => format!("a finding of {} fits it: {jobs}", bug.rule),
        Some(Exposure::Used) => format!("needs {}: {jobs}", list(&bug.needs, 3)),
        _ => return,
    };
    screen.paragraph((PLAIN, &" ".repeat(lead.len())), lead.len(), (DIM, &why));
}
