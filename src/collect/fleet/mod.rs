//! Gathers the facts files that the job in `docs/fleet` leaves on every client, and names the clients that gave none.

mod delivery;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use rayon::prelude::*;
use serde_json::Value;
use wildmatch::WildMatch;

use super::client::{ApiError, Client, escape, items, text};
use super::endpoint::Endpoint;
use super::recorder::file_name;
use super::{CollectError, Say, private_files};
use crate::evidence::Assumed;
use crate::evidence::Evidence;
use crate::evidence::UNDELIVERED;
use crate::source::Failure;
use crate::stored::facts;
use crate::words::{count, short_id};
use delivery::{Delivery, Fetcher};

/// A facts file of failures only, so that whatever reads the folder knows that it is incomplete.
const UNDELIVERED_FILE: &str = "undelivered.facts";
const DOWNLOADS_AT_ONCE: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Order {
    pub(crate) folder: PathBuf,
    pub(crate) job: String,
    pub(crate) namespace: String,
    pub(crate) timeout: Duration,
}

#[derive(Debug)]
pub(crate) struct Gathered {
    pub(crate) delivered: usize,
    pub(crate) undelivered: Vec<Failure>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum GatherError {
    #[error(transparent)]
    Collect(#[from] CollectError),
    #[error("there is no job {0:?} in namespace {1:?}. Run it first, or give --job and --namespace")]
    NoJob(String, String),
    #[error("the token lacks {0}")]
    Denied(&'static str),
    #[error("no client is in the datacenters and node pool of job {0:?}")]
    NoClients(String),
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

/// A client that should deliver.
struct Node {
    id: String,
    /// Its name and the start of its id, as the job puts them in citations.
    label: String,
    /// Why Nomad would place nothing on it.
    hindrance: Option<String>,
    delivery: Delivery,
}

pub(crate) fn gather(order: &Order, say: Say<'_>) -> Result<Gathered, GatherError> {
    // A file of an earlier run would pass for one of this run.
    if fs::read_dir(&order.folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(CollectError::FolderInUse(order.folder.clone()).into());
    }
    let (deadline, endpoint) = (Instant::now() + order.timeout, Arc::new(Endpoint::from_environment()?));
    let client = Client::new(endpoint.clone());
    let refusal = |error: ApiError, capability| match error {
        ApiError::Denied => GatherError::Denied(capability),
        error => {
            let cause = endpoint.without_secrets(&error.to_string());
            CollectError::Unreachable { address: endpoint.address.clone(), cause }.into()
        }
    };
    let job = match client.get(&format!("job/{}", escape(&order.job)), &[("namespace", &order.namespace)]) {
        Err(ApiError::NotFound) => return Err(GatherError::NoJob(order.job.clone(), order.namespace.clone())),
        reply => reply.map_err(|error| refusal(error, "read-job"))?.value,
    };
    let mut nodes = expected_nodes(&client, &job, say).map_err(|error| refusal(error, "node:read"))?;
    if nodes.is_empty() {
        return Err(GatherError::NoClients(order.job.clone()));
    }

    let unwritable = |error| CollectError::Folder(order.folder.clone(), error);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(DOWNLOADS_AT_ONCE).build()?;
    let fetcher = Fetcher { client: &client, order };
    let (mut pause, mut last_said) = (FIRST_PAUSE, 0);
    // Written before anything else and after every round, so that a run which is cut short is known to be.
    record_undelivered(&order.folder, undelivered(&nodes, &endpoint)).map_err(unwritable)?;
    loop {
        pool.install(|| ask_all(&fetcher, &job, &mut nodes));
        let undelivered = undelivered(&nodes, &endpoint);
        record_undelivered(&order.folder, undelivered.clone()).map_err(unwritable)?;
        let awaited = nodes.iter().filter(|node| node.delivery.is_awaited()).count();
        let left = deadline.saturating_duration_since(Instant::now());
        if awaited == 0 || left.is_zero() {
            return Ok(Gathered { delivered: nodes.len() - undelivered.len(), undelivered });
        }
        if std::mem::replace(&mut last_said, awaited) != awaited {
            say(&format!("waiting for {awaited} of {}", count(nodes.len(), "client")));
        }
        client.pause(pause.min(left));
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// Every client that the job is meant for, also those that cannot run it.
fn expected_nodes(client: &Client, job: &Value, say: Say<'_>) -> Result<Vec<Node>, ApiError> {
    let datacenters: Vec<_> = items(&job["Datacenters"]).iter().filter_map(Value::as_str).map(WildMatch::new).collect();
    let is_meant = |node: &&Value| {
        ["", "all", text(node, "NodePool")].contains(&text(job, "NodePool"))
            && datacenters.iter().any(|pattern| pattern.matches(text(node, "Datacenter")))
    };
    let (mut nodes, mut listed) = (Vec::new(), 0);
    client.pages("nodes", &[], |page| {
        listed += items(&page).len();
        nodes.extend(items(&page).iter().filter(is_meant).map(|node| Node {
            id: text(node, "ID").into(),
            label: format!("{}-{}", text(node, "Name"), short_id(text(node, "ID"))),
            hindrance: match (text(node, "Status"), text(node, "SchedulingEligibility")) {
                ("ready", "ineligible") => Some("the node is draining or ineligible".into()),
                ("ready", _) => None,
                (status, _) => Some(format!("the node is {status}")),
            },
            delivery: Delivery::Awaited("gather was stopped early".into()),
        }));
    })?;
    if listed > nodes.len() {
        say(&format!("left out {} in other datacenters or node pools", count(listed - nodes.len(), "client")));
    }
    nodes.sort_by(|a, b| a.label.cmp(&b.label));
    Ok(nodes)
}

/// One round: looks at every client that is still awaited.
fn ask_all(fetcher: &Fetcher<'_>, job: &Value, nodes: &mut [Node]) {
    let list = |what: &str| {
        let path = format!("job/{}/{what}", escape(&fetcher.order.job));
        fetcher.client.get(&path, &[("namespace", &fetcher.order.namespace)]).map(|reply| reply.value)
    };
    let awaited = nodes.par_iter_mut().filter(|node| node.delivery.is_awaited());
    // In this order, an allocation is listed if the evaluation that places it is done.
    let (evaluations, allocations) = match list("evaluations").and_then(|first| Ok((first, list("allocations")?))) {
        Ok(lists) => lists,
        Err(error) => {
            let why = format!("the job's allocations could not be listed: {error}");
            return awaited.for_each(|node| node.delivery = Delivery::Awaited(why.clone()));
        }
    };
    let any_is = |status| items(&evaluations).iter().any(|evaluation| text(evaluation, "Status") == status);
    let (is_pending, is_blocked) = (any_is("pending"), any_is("blocked"));
    let mut current: Vec<_> =
        items(&allocations).iter().filter(|allocation| allocation["JobVersion"] == job["Version"]).collect();
    current.sort_by_key(|allocation| allocation["CreateIndex"].as_u64());
    let newest: BTreeMap<_, _> =
        current.into_iter().map(|allocation| (text(allocation, "NodeID"), allocation)).collect();
    awaited.for_each(|node| {
        node.delivery = match (newest.get(node.id.as_str()), &node.hindrance) {
            (Some(allocation), _) => fetcher.fetch(allocation, &format!("{}.facts", file_name(&node.label))),
            (None, Some(hindrance)) => Delivery::Lost(hindrance.clone()),
            (None, None) if is_pending => Delivery::Awaited("the job was not yet scheduled".into()),
            (None, None) if is_blocked => {
                Delivery::Awaited("the client has too few free resources, or fails a constraint of the job".into())
            }
            (None, None) => {
                Delivery::Lost("the job was not placed on it. Check its raw_exec driver and its free resources".into())
            }
        };
    });
}

fn undelivered(nodes: &[Node], endpoint: &Endpoint) -> Vec<Failure> {
    let failure = |node: &Node| {
        let why = match &node.delivery {
            Delivery::Done => return None,
            Delivery::Awaited(why) => format!("{UNDELIVERED} in time: {why}"),
            Delivery::Lost(why) => format!("{UNDELIVERED}: {why}"),
        };
        Some(Failure { path: node.label.clone(), cause: endpoint.without_secrets(&why) })
    };
    nodes.iter().filter_map(failure).collect()
}

fn record_undelivered(folder: &Path, failures: Vec<Failure>) -> io::Result<()> {
    let path = folder.join(UNDELIVERED_FILE);
    if failures.is_empty() {
        return fs::remove_file(path);
    }
    // If this is cut short too, the damaged file makes the verdict just as incomplete.
    let evidence = Evidence { failures, inputs: Vec::new() };
    facts::write(&evidence, "", &Assumed::default(), &mut private_files::create(&path)?)
}
