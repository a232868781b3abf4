use nforensics_parsers::facts::{
    AllocSnapshot, ClientStatus, KnownEvent, NodeEvent, NodeStatus, Notice, Role, ServiceRegistration, ServiceSpec,
    TaskPhase,
};
use nforensics_parsers::time::{MINUTE, Nanos, Time, format_duration};
use rustc_hash::FxHashMap;

use super::records::{self, HEARTBEAT_MISSED, node_events};
use crate::history::{Alloc, History, Seen, Spec};
use crate::model::Severity;
use crate::rules::shared::{
    Detected, LONGER, Unjudged, alloc_command, alloc_label, at_least, command, is_live, node_of, services,
};
use crate::rules::{Finding, Need, Outcomes, Rule, Subject, Threshold};
use crate::words::shell_word;

pub(super) static RULE: Rule =
    Rule::new("stale-service-registration", include_str!("stale_service_registration.md"), check)
        .thresholds(&[&WAIT])
        .caused_by(&["node-heartbeat-missed"]);

static WAIT: Threshold = Threshold::duration("wait", MINUTE, "how long the catalogue may lag behind an allocation");

const CATALOGUE: Need<'_> = Need::Other("the entries of each Nomad service: nomad service info -json SERVICE");

type Entry<'h> = Seen<'h, ServiceRegistration>;

/// What the evidence shows of the catalogue.
struct Catalogue<'h> {
    /// For each allocation, the last word on each of its entries, by their ids.
    entries: FxHashMap<&'h str, Vec<&'h Entry<'h>>>,
    /// For each job and service name, the newest entry in a reply of the API.
    listed: FxHashMap<(Option<usize>, &'h str), Entry<'h>>,
    /// The API listed no service at all.
    is_empty: bool,
}

/// An entry of an allocation that has ended.
struct Stale<'h> {
    entry: Entry<'h>,
    ending: Seen<'h, AllocSnapshot>,
    /// It was registered after the end.
    came_later: bool,
    lasted: Nanos,
}

/// A service that a running allocation is not registered for.
struct Missing<'h> {
    service: &'h ServiceSpec,
    absence: Absence<'h>,
    /// The node's outage, if no task restarted since.
    outage: Option<Seen<'h, NodeEvent>>,
    since: Option<Time>,
    lasted: Nanos,
}

/// What shows that an entry is not there.
#[derive(Clone, Copy)]
enum Absence<'h> {
    Deleted(Entry<'h>),
    /// A reply that holds this younger entry of the service would have held it too.
    NotListed(Entry<'h>),
    EmptyCatalogue,
}

impl<'h> Catalogue<'h> {
    fn of(history: &'h History<'h>) -> Self {
        let is_list = |path: &str| path.rsplit(['/', '\\', '!']).next() == Some("services.json");
        let mut lists = history.inputs.iter().filter(|input| is_list(&input.path)).peekable();
        let is_empty = history.services.is_empty() && lists.peek().is_some() && lists.all(|list| list.tally.empty_list);
        let mut catalogue = Self { entries: FxHashMap::default(), listed: FxHashMap::default(), is_empty };
        for entry in &history.services {
            let known = catalogue.entries.entry(&entry.value.alloc).or_default();
            match known.binary_search_by_key(&&entry.id, |known| &known.id) {
                Ok(at) => known[at] = entry,
                Err(at) => known.insert(at, entry),
            }
            if !entry.source.is_streamed() {
                let job = history.alloc(&entry.alloc).and_then(|alloc| alloc.job);
                catalogue.listed.insert((job, &entry.value.name), *entry);
            }
        }
        catalogue
    }

    fn of_alloc(&self, alloc: &Alloc<'_>) -> impl Iterator<Item = Entry<'h>> {
        alloc.id.and_then(|id| self.entries.get(id)).into_iter().flatten().map(|entry| **entry)
    }
}

fn check<'h>(history: &'h History<'h>, out: &mut Outcomes<'h>) {
    let (catalogue, wait) = (Catalogue::of(history), out.duration(&WAIT));
    for alloc in &history.allocs {
        let Some(spec) = alloc.spec().filter(|_| is_live(alloc)) else {
            let entries = catalogue.of_alloc(alloc).filter(|_| !is_live(alloc));
            let found = entries.map(|entry| stale(history, alloc, entry, wait));
            out.conclude(found, |stale| describe_stale(history, alloc, stale));
            continue;
        };
        let found: Vec<_> =
            expected(alloc, &spec).map(|service| missing(history, &catalogue, alloc, service, wait)).collect();
        // With no outage and no deletion, nothing happened to its services that could be judged.
        if found.iter().any(Option::is_none) && found.iter().flatten().all(|found| matches!(found, Ok(None))) {
            out.cannot_see(CATALOGUE);
        } else {
            out.conclude(found.into_iter().flatten(), |missing| describe_missing(history, alloc, missing));
        }
    }
    // The stream of a quiet cluster shows a service, and not the older allocation that it belongs to.
    let mut entries = catalogue.entries.iter().filter(|(_, entries)| entries.iter().any(|entry| entry.registered));
    if entries.any(|(id, _)| history.alloc(id).is_none()) && !history.shows_stored_allocs() {
        out.cannot_see(Need::Allocs);
    }
    if history.services.is_empty() && !catalogue.is_empty {
        let lines = records::notices(history, "failed to delete service registration");
        out.found_all(lines.filter_map(|line| describe_undeleted(history, line)));
    }
    let has_none = |spec: Spec<'_>| !spec.group.incomplete && !services(spec.group).any(|service| service.native);
    let none_has_any =
        !history.allocs.is_empty() && history.allocs.iter().all(|alloc| alloc.spec().is_some_and(has_none));
    out.if_no_subject(catalogue.is_empty || none_has_any, CATALOGUE);
}

fn last_restart(alloc: &Alloc<'_>) -> Option<Time> {
    records::last_time_of(alloc, KnownEvent::Restarting)
}

fn stale<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, entry: Entry<'h>, wait: Nanos) -> Detected<'h, Stale<'h>> {
    // The entry was deleted, as it should be.
    if !entry.registered {
        return Ok(None);
    }
    let latest = records::stored(alloc).ok_or(Need::AllocJson(alloc))?;
    // The allocation is still stopping.
    let Some(ending) = records::ending(alloc) else { return Ok(None) };
    let came_later = entry.index > ending.index && ending.state.client_status == Some(ClientStatus::Complete);
    let is_streamed = entry.source.is_streamed();
    // Where replies show the allocation both running and ended, the list of services may be as old as the first.
    let saw_it_run = alloc.revisions.iter().any(|revision| revision.index < ending.index && revision.index.is_some());
    if !is_streamed && !came_later && saw_it_run {
        return Err(Unjudged(CATALOGUE));
    }
    let until = if is_streamed { history.observed_until(&entry.source) } else { history.alloc_observed_until(alloc) };
    // The other tasks of a failed allocation are still stopping, and its record changes until they have.
    let lasted = at_least(wait, latest.last_written(), until).ok_or(LONGER)?;
    Ok(Some(Stale { entry, ending, came_later, lasted }))
}

/// The Nomad services that an allocation should have registered as it stands.
fn expected<'h>(alloc: &'h Alloc<'h>, spec: &Spec<'h>) -> impl Iterator<Item = &'h ServiceSpec> {
    let phase = |name: &str| alloc.task(name).and_then(|task| task.state?.phase);
    let runs = move |name: &str| phase(name) == Some(TaskPhase::Running);
    let tasks = &spec.group.tasks;
    let mut lasting = tasks.iter().filter(|task| task.role.value.is_some_and(Role::is_long_lived));
    let is_up = lasting.all(|task| runs(&task.name));
    let of_tasks = tasks.iter().filter(move |task| runs(&task.name)).flat_map(|task| &task.services);
    spec.group.services.iter().chain(of_tasks).filter(move |service| is_up && service.native)
}

/// `None` if the evidence shows neither the service's entries nor anything that could have removed them.
fn missing<'h>(
    history: &'h History<'h>,
    catalogue: &Catalogue<'h>,
    alloc: &'h Alloc<'h>,
    service: &'h ServiceSpec,
    wait: Nanos,
) -> Option<Detected<'h, Missing<'h>>> {
    let own = || catalogue.of_alloc(alloc).filter(|entry| entry.name == service.name || service.name.contains("${"));
    let node = node_of(history, alloc);
    // The servers delete the entries of a node that is down on purpose.
    let is_away = node.is_some_and(|node| node.latest().state.status != Some(NodeStatus::Ready));
    if is_away || own().any(|entry| entry.registered) {
        return Some(Ok(None));
    }
    let (latest, restart) = (records::stored(alloc)?, last_restart(alloc));
    let outage =
        node.and_then(|node| node_events(node, HEARTBEAT_MISSED).next_back()).filter(|miss| miss.time > alloc.created);
    let younger = catalogue.listed.get(&(alloc.job, &service.name)).filter(|entry| entry.index > alloc.last_index());
    // `services.json` lists only the default namespace.
    let is_empty = catalogue.is_empty && alloc.namespace == Some("default") && (outage.is_some() || restart.is_some());
    let absence = match (own().max_by_key(|entry| entry.index), younger) {
        (Some(removal), _) => Absence::Deleted(removal),
        (None, Some(younger)) => Absence::NotListed(*younger),
        (None, None) if is_empty => Absence::EmptyCatalogue,
        (None, None) => return outage.map(|_| Err(Unjudged(CATALOGUE))),
    };
    let removed = match absence {
        Absence::Deleted(removal) => match removal.index.and_then(|index| history.time_from_index(index)) {
            // Nothing was written after the deletion, so the evidence ends there.
            None => return Some(Err(Unjudged(LONGER))),
            time => time,
        },
        _ => None,
    };
    let since = removed.max(latest.last_written()).max(outage.and_then(|miss| miss.time));
    let delay = alloc.spec().and_then(|spec| spec.group.shutdown_delay.value).unwrap_or(0);
    let lasted = at_least(wait.saturating_add(delay), since, history.alloc_observed_until(alloc));
    let outage = outage.filter(|miss| miss.time > restart);
    Some(lasted.map(|lasted| Some(Missing { service, absence, outage, since, lasted })).ok_or(Unjudged(LONGER)))
}

fn describe_stale<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, stale: Stale<'h>) -> Finding<'h> {
    let Stale { entry, ending, came_later, lasted } = stale;
    let message =
        format!("service {} still lists {} {} after it ended", entry.name, alloc_label(alloc), format_duration(lasted));
    let doubt = match entry.source.is_streamed() {
        true => "the event stream has no gap",
        false => "the services were listed after the allocation ended",
    };
    let delete = command("service delete", alloc.namespace, &entry.name);
    Finding::new(Severity::Error, Subject::alloc(alloc), message)
        .on_client(history, ending.time)
        .lasting_until(None)
        .impact("Clients of the service get an address where nothing listens, or where another program does.")
        .advice(format!("remove the entry: {delete} {}", shell_word(&entry.id)))
        .cause("stale")
        .doubt_if(!came_later, doubt)
        .sign("problem", if came_later { "registered-after-end" } else { "stale" })
        .sign("status", ending.state.client_status.map_or("", ClientStatus::word))
        .sign("level", if entry.id.contains("-group-") { "group" } else { "task" })
        .sign("after", if last_restart(alloc).is_some() { "restart" } else { "nothing" })
        .cite(ending, "the allocation ended")
        .cite_undated(entry, if came_later { "registered after that" } else { "still registered" })
}

fn describe_missing<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, missing: Missing<'h>) -> Finding<'h> {
    let Missing { service, absence, outage, since, lasted } = missing;
    let (label, lasted) = (alloc_label(alloc), format_duration(lasted));
    let (entry, note, doubt) = match absence {
        Absence::Deleted(removal) => (Some(removal), "the entry was deleted", None),
        Absence::NotListed(other) => (Some(other), "a reply without it", Some("the reply lists the whole service")),
        Absence::EmptyCatalogue => (None, "", Some("the empty services.json was saved last")),
    };
    let message = format!("{label} is running, but has been missing from service {} for {lasted}", service.name);
    let finding = Finding::new(Severity::Error, Subject::alloc(alloc), message)
        .lasting_until(None)
        .impact("Clients of the service do not find this allocation. Nomad will not register it again by itself.")
        .advice(format!("restart it to register it again: {}", alloc_command("restart", alloc)))
        .cause("missing")
        .doubt(doubt)
        .sign("problem", "missing")
        .cite(outage, "its node was marked down")
        .cite_undated(entry, note)
        .cite_undated(alloc.latest(), "the allocation still runs");
    match (outage, last_restart(alloc)) {
        (Some(_), _) => finding.on_servers(history, since).sign("after", "node-outage"),
        (None, Some(_)) => finding.on_client(history, since).sign("after", "restart"),
        (None, None) => finding.on_client(history, since).sign("after", "nothing"),
    }
}

/// The id of an entry is `_nomad-task-`, the allocation's id, and more.
fn describe_undeleted<'h>(history: &'h History<'h>, line: Seen<'h, Notice>) -> Option<Finding<'h>> {
    let entry = line.value.field("service_id")?;
    let alloc = history.alloc(entry.strip_prefix("_nomad-task-")?.get(..36)?)?;
    let message = format!("the client could not deregister a service of {}", alloc_label(alloc));
    let finding = Finding::new(Severity::Warning, Subject::alloc(alloc), message)
        .on_client(history, line.time)
        .impact("The entry may still be there, and send traffic to an address where nothing listens.")
        .advice(format!("look for the entry, and remove it: nomad service delete SERVICE {}", shell_word(entry)))
        .cause("not deleted")
        .doubt("no later attempt removed it");
    Some(finding.cite(line, "the deletion failed"))
}
