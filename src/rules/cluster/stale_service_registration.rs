use nforensics_parsers::facts::{
    ClientStatus, KnownEvent, NodeStatus, Notice, ServiceRegistration, ServiceSpec, TaskPhase,
};
use nforensics_parsers::gather::Format;
use nforensics_parsers::time::{MINUTE, Nanos, Time, format_duration};
use rustc_hash::FxHashMap;

use super::records::{self, HEARTBEAT_MISSED, node_events};
use crate::history::{Alloc, History, Seen, Source, Spec};
use crate::model::Severity;
use crate::rules::shared::{is_live, nanos_between};
use crate::rules::{Answer, Finding, Limit, Need, Outcomes, Page, Rule, Subject, Threshold};
use crate::words::shell_word;

pub(super) static RULE: Rule = Rule {
    id: "stale-service-registration",
    page: Page(include_str!("stale_service_registration.md")),
    thresholds: &[&WAIT],
    caused_by: &["node-heartbeat-missed"],
    check,
};

static WAIT: Threshold = Threshold {
    name: "wait",
    default: Limit::Duration(MINUTE),
    meaning: "how long the catalogue may lag behind an allocation",
};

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

fn is_streamed(source: &Source<'_>) -> bool {
    source.input.tally.records_of(Format::EventStream) > 0
}

impl<'h> Catalogue<'h> {
    fn of(history: &'h History<'h>) -> Self {
        let mut lists = history
            .inputs
            .iter()
            .filter(|input| input.path.rsplit(['/', '\\', '!']).next() == Some("services.json"))
            .peekable();
        let is_empty = history.services.is_empty() && lists.peek().is_some() && lists.all(|list| list.tally.empty_list);
        let mut catalogue = Self { entries: FxHashMap::default(), listed: FxHashMap::default(), is_empty };
        for entry in &history.services {
            let known = catalogue.entries.entry(&entry.value.alloc).or_default();
            match known.binary_search_by_key(&&entry.id, |known| &known.id) {
                Ok(at) => known[at] = entry,
                Err(at) => known.insert(at, entry),
            }
            if !is_streamed(&entry.source) {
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
        if is_live(alloc) {
            let Some(spec) = alloc.spec() else { continue };
            out.judge(expected(alloc, &spec).map(|service| missing(history, &catalogue, alloc, service, wait)));
        } else {
            out.judge(catalogue.of_alloc(alloc).map(|entry| stale(history, alloc, entry, wait)));
        }
    }
    if catalogue
        .entries
        .iter()
        .any(|(id, entries)| history.alloc(id).is_none() && entries.iter().any(|entry| entry.registered))
    {
        out.cannot_tell(Need::Allocs);
    }
    if history.services.is_empty() && !catalogue.is_empty {
        for line in records::notices(history, "failed to delete service registration") {
            undeleted(history, line).into_iter().for_each(|finding| out.found(finding));
        }
    }
    if out.checked + out.not_checked == 0 {
        let has_none = |alloc: &Alloc<'_>| {
            alloc.spec().is_some_and(|spec| {
                let of_tasks = spec.group.tasks.iter().flat_map(|task| &task.services);
                !spec.group.incomplete && !spec.group.services.iter().chain(of_tasks).any(|service| service.native)
            })
        };
        let is_known = catalogue.is_empty || !history.allocs.is_empty() && history.allocs.iter().all(has_none);
        if is_known { out.clear() } else { out.cannot_tell(CATALOGUE) }
    }
}

fn last_restart(alloc: &Alloc<'_>) -> Option<Time> {
    alloc.tasks.iter().filter_map(|task| task.events_of(KnownEvent::Restarting).next_back()?.time).max()
}

fn stale<'h>(history: &'h History<'h>, alloc: &'h Alloc<'h>, entry: Entry<'h>, wait: Nanos) -> Answer<'h> {
    if !entry.registered {
        return Ok(None);
    }
    let latest = records::stored(alloc).ok_or(Need::AllocJson(alloc))?;
    let Some(ending) = records::ending(alloc) else { return Ok(None) };
    let came_later = entry.index > ending.index && ending.state.client_status == Some(ClientStatus::Complete);
    let streamed = is_streamed(&entry.source);
    // Where replies show the allocation both running and ended, the list of services may be as old as the first.
    let saw_it_run = alloc.revisions.iter().any(|revision| revision.index < ending.index && revision.index.is_some());
    if !streamed && !came_later && saw_it_run {
        return Err(CATALOGUE);
    }
    let until =
        if streamed { history.input_observed_until(entry.source.input) } else { history.alloc_observed_until(alloc) };
    // The other tasks of a failed allocation are still stopping, and its record changes until they have.
    let settled = latest.unchanged_until.and_then(|(_, time)| time).or(latest.time);
    let lasted = nanos_between(settled, until).filter(|lasted| *lasted >= wait).ok_or(CATALOGUE)?;
    let message = format!(
        "service {} still lists alloc {} {} after it ended",
        entry.name,
        alloc.short_id(),
        format_duration(lasted)
    );
    let doubt =
        if streamed { "the event stream has no gap" } else { "the services were listed after the allocation ended" };
    let finding = Finding::new(Severity::Error, Subject::alloc(alloc), message)
        .on_client(history, ending.time)
        .lasting_until(None)
        .impact("Whatever looks the service up is given an address where nothing listens, or something else does.")
        .advice(format!("remove the entry: nomad service delete {} {}", shell_word(&entry.name), shell_word(&entry.id)))
        .cause("stale")
        .doubt((!came_later).then_some(doubt))
        .sign("problem", if came_later { "registered-after-end" } else { "stale" })
        .sign("status", ending.state.client_status.map_or("", ClientStatus::word))
        .sign("level", if entry.id.contains("-group-") { "group" } else { "task" })
        .sign("after", if last_restart(alloc).is_some() { "restart" } else { "nothing" })
        .record(ending.time, [ending.source], "the allocation ended")
        .record(None, [entry.source], if came_later { "registered after that" } else { "still registered" });
    Ok(Some(finding))
}

/// The Nomad services that an allocation should have registered as it stands.
fn expected<'h>(alloc: &'h Alloc<'h>, spec: &Spec<'h>) -> impl Iterator<Item = &'h ServiceSpec> {
    let phase = |name: &str| alloc.task(name).and_then(|task| task.state?.phase);
    let runs = move |name: &str| phase(name) == Some(TaskPhase::Running);
    let tasks = &spec.group.tasks;
    let is_up = tasks
        .iter()
        .filter(|task| task.role.value.is_some_and(|role| role.is_long_lived()))
        .all(|task| runs(&task.name));
    let of_tasks = tasks.iter().filter(move |task| runs(&task.name)).flat_map(|task| &task.services);
    spec.group.services.iter().chain(of_tasks).filter(move |service| is_up && service.native)
}

fn missing<'h>(
    history: &'h History<'h>,
    catalogue: &Catalogue<'h>,
    alloc: &'h Alloc<'h>,
    service: &'h ServiceSpec,
    wait: Nanos,
) -> Answer<'h> {
    let own = || catalogue.of_alloc(alloc).filter(|entry| entry.name == service.name || service.name.contains("${"));
    let node = alloc.node_id.and_then(|id| history.node(id));
    if own().any(|entry| entry.registered)
        || node.is_some_and(|node| node.latest().state.status != Some(NodeStatus::Ready))
    {
        return Ok(None);
    }
    let latest = records::stored(alloc).ok_or(CATALOGUE)?;
    let (last_index, last_write) = latest.unchanged_until.unwrap_or((latest.index.unwrap_or(0), latest.time));
    let outage =
        node.and_then(|node| node_events(node, HEARTBEAT_MISSED).next_back()).filter(|miss| miss.time > alloc.created);
    let restart = last_restart(alloc);
    let removal = own().max_by_key(|entry| entry.index);
    // A reply that holds a younger entry of the service would have held this one.
    let younger = catalogue.listed.get(&(alloc.job, &service.name)).filter(|entry| entry.index > Some(last_index));
    let (removed, doubt) = match (removal, younger) {
        (Some(removal), _) => {
            (removal.index.and_then(|index| history.time_from_index(index)).ok_or(CATALOGUE).map(Some)?, None)
        }
        (None, Some(_)) => (None, Some("the reply lists the whole service")),
        (None, None)
            if catalogue.is_empty && alloc.namespace == Some("default") && (outage.is_some() || restart.is_some()) =>
        {
            (None, Some("services.json is the empty catalogue as it stood at the end"))
        }
        (None, None) => return Err(CATALOGUE),
    };
    let since = removed.max(last_write).max(outage.and_then(|miss| miss.time));
    let delay = alloc.spec().and_then(|spec| spec.group.shutdown_delay.value).unwrap_or(0);
    let lasted = nanos_between(since, history.alloc_observed_until(alloc));
    let lasted = lasted.filter(|lasted| *lasted >= wait.saturating_add(delay)).ok_or(CATALOGUE)?;
    let outage = outage.filter(|miss| miss.time > restart);
    let message = format!(
        "alloc {} runs, but has been missing from service {} for {}",
        alloc.short_id(),
        service.name,
        format_duration(lasted)
    );
    let finding = Finding::new(Severity::Error, Subject::alloc(alloc), message)
        .lasting_until(None)
        .impact("Whatever looks the service up does not find this allocation, and the client will not register it again by itself.")
        .advice(format!("have it register again: nomad alloc restart {}", alloc.short_id()))
        .cause("missing")
        .doubt(doubt)
        .sign("problem", "missing")
        .record(outage.and_then(|miss| miss.time), outage.map(|miss| miss.source), "its node was marked down")
        .record(None, removal.map(|entry| entry.source), "the entry was deleted")
        .record(None, younger.filter(|_| removal.is_none()).map(|entry| entry.source), "a reply without it")
        .record(None, [latest.source], "the allocation still runs");
    Ok(Some(match (outage, restart) {
        (Some(_), _) => finding.on_servers(history, since).sign("after", "node-outage"),
        (None, Some(_)) => finding.on_client(history, since).sign("after", "restart"),
        (None, None) => finding.on_client(history, since).sign("after", "nothing"),
    }))
}

/// The id of an entry is `_nomad-task-`, the allocation's id, and more.
fn undeleted<'h>(history: &'h History<'h>, line: Seen<'h, Notice>) -> Option<Finding<'h>> {
    let entry = line.value.field("service_id")?;
    let alloc = history.alloc(entry.strip_prefix("_nomad-task-")?.get(..36)?)?;
    let message = format!("the client could not take a service of alloc {} out of the catalogue", alloc.short_id());
    let finding = Finding::new(Severity::Warning, Subject::alloc(alloc), message)
        .on_client(history, line.time)
        .impact("The entry may still be there, and send traffic to an address where nothing listens.")
        .advice(format!("look for the entry, and remove it: nomad service delete SERVICE {}", shell_word(entry)))
        .cause("not deleted")
        .doubt("no later attempt removed it")
        .record(line.time, [line.source], "the deletion failed");
    Some(finding)
}
