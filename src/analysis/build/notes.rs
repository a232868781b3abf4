//! What a reader must know about the evidence before trusting a result.

use nforensics_parsers::facts::{Channel, Fact};
use nforensics_parsers::gather::{Flaw, Occurrences};
use nforensics_parsers::time::Anchor;

use crate::analysis::{Case, window};
use crate::evidence::Input;
use crate::model::{Note, Timestamp};
use crate::privacy::secrets;
use crate::words::{count, list, shell_word, suggestion};

/// A torn first or last record is ordinary.
const TORN_ENDS: u64 = 2;

fn note(kind: &str, message: String) -> Note {
    Note { kind: kind.into(), message, inputs: Vec::new(), incomplete: false }
}

pub(super) fn notes(case: &Case<'_>) -> Vec<Note> {
    let history = case.history;
    let unreadable = case
        .failures
        .iter()
        .map(|failure| Note { inputs: vec![failure.path.clone()], ..note("unreadable", failure.cause.clone()) });
    let no_match = nothing_matches(case).map(|message| note("filter-matched-nothing", message));
    let mut notes: Vec<_> = unreadable.chain(no_match).map(|note| Note { incomplete: true, ..note }).collect();
    notes.extend(case.options.bundle_note.clone().map(|message| note("bundle", message)));
    notes.extend(super::recording::notes(history));
    notes.extend(super::unused_inputs::notes(case));
    notes.extend(history.rebuilt_cluster().map(|source| Note {
        inputs: vec![source.input.path.clone()],
        incomplete: true,
        ..note(
            "mixed-clusters",
            format!("another cluster begins at line {}; cut the file there and analyze each part", source.cite.line),
        )
    }));
    notes.extend(history.ambiguities.iter().map(|ambiguity| {
        let (kind, prefix, candidates) = (ambiguity.kind, ambiguity.prefix, list(&ambiguity.candidates, 4));
        note("ambiguous-id", format!("the {kind} prefix {prefix} fits {candidates}, so it was joined to none of them; capture it again with -verbose or -json"))
    }));
    for input in history.inputs {
        let of_flaws = input.tally.flaws.iter().filter_map(|(flaw, found)| of_flaw(input, *flaw, *found));
        notes.extend(of_flaws.chain(of_times(input)).map(|note| Note { inputs: vec![input.path.clone()], ..note }));
    }
    // What holds for several inputs is said once.
    notes.sort_by(|a, b| (!a.incomplete, &a.kind, &a.message).cmp(&(!b.incomplete, &b.kind, &b.message)));
    notes.dedup_by(|later, earlier| {
        let is_same = (&later.kind, &later.message) == (&earlier.kind, &earlier.message);
        if is_same {
            earlier.inputs.append(&mut later.inputs);
        }
        is_same
    });
    notes
}

/// Says which filter fits nothing in the evidence.
pub(crate) fn nothing_matches(case: &Case<'_>) -> Option<String> {
    let (history, filter) = (case.history, case.filter);
    let unmatched = filter.unmatched_jobs(history);
    if let Some(first) = unmatched.first() {
        // A pattern is no known name, so redaction would leave it as it is.
        if case.options.redaction.is_on() {
            return Some(format!("no job in the evidence matches {} of --job", count(unmatched.len(), "value")));
        }
        let hint = suggestion(first, history.jobs.iter().map(|job| job.id));
        return Some(format!("no job in the evidence matches --job {}{hint}", list(&unmatched, 5)));
    }
    if !filter.is_set() || filter.matches_anything(history) {
        return None;
    }
    let hint = match window::span(history).filter(|_| filter.since.or(filter.until).is_some()) {
        Some((from, to)) => format!("it runs from {} to {}", Timestamp(from), Timestamp(to)),
        None => "`nforensics timeline` without them shows what is there".into(),
    };
    Some(format!("nothing in the evidence matches the filters; {hint}"))
}

/// What the filters left out. A window is always stated, since the evidence or a time zone can shift it.
pub(super) fn of_filters(case: &Case<'_>, hidden_findings: Option<usize>) -> Option<Note> {
    let filter = case.filter;
    let ends = [("from", filter.since), ("up to", filter.until)];
    let window = Vec::from_iter(ends.iter().filter_map(|(word, time)| Some(format!("{word} {}", Timestamp((*time)?)))));
    let is_on_other_clock = |input: &&Input| {
        input.tally.span.zip(filter.since.or(filter.until)).is_some_and(|((from, _), end)| from.anchor != end.anchor)
    };
    let uncut = case.history.inputs.iter().filter(is_on_other_clock).count();
    let parts = [
        (!window.is_empty()).then(|| format!("only the time {} is shown", window.join(" "))),
        (uncut > 0).then(|| format!("that does not apply to {} with no time zone", count(uncut, "input"))),
        hidden_findings.filter(|hidden| *hidden > 0 || !window.is_empty()).map(|hidden| {
            format!("the filters hide {}", if hidden == 0 { "no finding".into() } else { count(hidden, "finding") })
        }),
    ];
    let message = Vec::from_iter(parts.into_iter().flatten()).join("; ");
    let chosen =
        Some(chosen_by(case)).filter(|options| !options.is_empty()).map(|options| format!("chosen with {options}; "));
    (!message.is_empty()).then(|| note("filtered", chosen.unwrap_or_default() + &message))
}

/// `--job web --node client-1`. A pattern or a prefix is no known name, so redaction would not find it.
fn chosen_by(case: &Case<'_>) -> String {
    let (filter, options) = (case.filter, case.options);
    let jobs = filter.jobs.iter().map(|job| ("--job", job.to_string()));
    let others = [("--alloc", &filter.alloc), ("--namespace", &filter.namespace), ("--node", &filter.node)];
    let others = others.into_iter().filter_map(|(option, value)| Some((option, value.clone()?)));
    let named = jobs.chain(others).map(|(option, value)| match options.redaction.is_on() {
        true => option.into(),
        false => format!("{option} {}", shell_word(&value)),
    });
    let rules = options.only_rules.iter().map(|rule| format!("--rule {rule}"));
    Vec::from_iter(named.chain(rules).chain(options.only_problem.map(|id| format!("--problem {id}")))).join(" ")
}

fn of_flaw(input: &Input, flaw: Flaw, found: Occurrences) -> Option<Note> {
    let line = found.first_line;
    let message = match flaw {
        Flaw::TooManyWarnings => format!(
            "it has too many different warnings and errors; from line {line} on, {} were only counted. Split the file to see them",
            found.count
        ),
        Flaw::Damaged if found.count <= TORN_ENDS && input.tally.records() > 10 * found.count => return None,
        Flaw::Damaged => format!("{} damaged or cut off, first at line {line}", count(found.count, "record")),
        Flaw::NotUnderstood => {
            let shown = input
                .first_misread
                .as_ref()
                .filter(|cite| cite.line == line)
                .map_or_else(String::new, |cite| format!(": {}", secrets::cut(&cite.excerpt())));
            format!("{} like Nomad's not understood, first at line {line}{shown}", count(found.count, "line"))
        }
        Flaw::Cut => format!(
            "{} cut short, first at line {line}; export it again, with `journalctl --no-pager` if that is the source",
            count(found.count, "line")
        ),
        Flaw::Filtered => {
            format!("lines were left out (a search or an elision at line {line}), so a missing event proves nothing")
        }
        Flaw::MonitorDropped => {
            format!("the monitor dropped lines (line {line}), so a missing event proves nothing")
        }
        Flaw::UnnamedTable => format!(
            "the events table at line {line} names no allocation or task; add the whole of `nomad alloc status ALLOC`"
        ),
        Flaw::RelativeTimes => format!(
            "the table at line {line} has relative times only, so timing was not checked; add `nomad alloc status -json ALLOC`"
        ),
        // These are failures to read the input.
        Flaw::RecordTooLong | Flaw::NestedTooDeep => return None,
    };
    // When most of an input was lost, a clean result would say nothing about it.
    let is_mostly_lost =
        matches!(flaw, Flaw::NotUnderstood | Flaw::Damaged) && found.count > TORN_ENDS.max(input.tally.records());
    Some(Note { incomplete: is_mostly_lost, ..note(flaw.word(), message) })
}

fn of_times(input: &Input) -> impl Iterator<Item = Note> {
    let lines_with = |anchor: Option<Anchor>| {
        let is_event =
            |fact: &Fact| matches!(fact, Fact::TaskEvent(event) if !matches!(event.channel, Channel::Table(_)));
        let lacking = input.observations.iter().filter(|observation| {
            observation.time.map(|time| time.anchor) == anchor && (anchor.is_some() || is_event(&observation.fact))
        });
        let (first, last) = lacking.map(|observation| observation.cite.line).fold(None, |span, line| {
            Some(span.map_or((line, line), |(first, last): (u64, u64)| (first.min(line), last.max(line))))
        })?;
        Some(if first == last { format!("line {first} has") } else { format!("lines {first}-{last} have") })
    };
    let notes = [
        (
            Some(Anchor::NoYear),
            "no-year",
            "no year or time zone; order and durations hold, but they are not compared with other sources; give --year and --timezone",
        ),
        (
            Some(Anchor::NoZone),
            "no-time-zone",
            "no time zone; shown as written and not compared with other sources; give --timezone",
        ),
        (None, "no-time", "events without a time; their order is kept, and no duration rests on them"),
    ];
    notes
        .into_iter()
        .filter_map(move |(anchor, kind, what)| Some(note(kind, format!("{} {what}", lines_with(anchor)?))))
}
