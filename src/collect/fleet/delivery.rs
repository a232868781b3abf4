//! Fetches the facts file of one allocation, or finds out why there is none.

use std::io::{self, Read, Write};

use nforensics_parsers::gather::clip;
use serde_json::Value;

use super::Order;
use crate::collect::client::{ApiError, Client, escape, items, text};
use crate::collect::private_files;
use crate::evidence::{Evidence, ReadSettings};
use crate::stored::facts;
use crate::words::short_id;

/// Where the job moves the file once it is whole.
const FACTS_PATH: &str = "alloc/data/host.facts";
const LARGEST_FILE: u64 = 1 << 30;
const LONGEST_COMPLAINT: usize = 400;

/// Each but the first says why there is no file.
pub(super) enum Delivery {
    Done,
    Awaited(String),
    Lost(String),
}

impl Delivery {
    pub(super) fn is_awaited(&self) -> bool {
        matches!(self, Self::Awaited(_))
    }
}

pub(super) struct Fetcher<'a> {
    pub(super) client: &'a Client,
    pub(super) order: &'a Order,
}

impl Fetcher<'_> {
    pub(super) fn fetch(&self, allocation: &Value, file_name: &str) -> Delivery {
        let (id, status) = (text(allocation, "ID"), text(allocation, "ClientStatus"));
        let named = format!("allocation {}", short_id(id));
        let download = || self.download(id, file_name);
        let outcome = match status {
            "pending" => return Delivery::Awaited(format!("{named} has not started")),
            "lost" | "unknown" => {
                return Delivery::Lost(format!("{named} is {status}, because its node stopped answering"));
            }
            // The next round is the next try.
            "running" => download(),
            _ => self.client.retry(download),
        };
        match (outcome, status) {
            (Ok(()), _) => Delivery::Done,
            (Err(ApiError::Denied), _) => Delivery::Lost("the token lacks read-fs".into()),
            (Err(ApiError::NotFound), "running") => Delivery::Awaited(format!("{named} has not finished extracting")),
            (Err(error @ ApiError::Passing(..)), "running") => Delivery::Awaited(format!("{named}: {error}")),
            (Err(_), "failed") => Delivery::Lost(format!("{named} failed: {}", self.complaint(allocation))),
            (Err(ApiError::NotFound), _) => Delivery::Lost(format!("{named} has ended, and its file is not there")),
            (Err(error), _) => Delivery::Lost(format!("{named}: {error}")),
        }
    }

    fn open(&self, allocation: &str, path: &str) -> Result<impl Read + use<>, ApiError> {
        let query = [("namespace", self.order.namespace.as_str()), ("path", path)];
        match Client::accept(self.client.send(&format!("client/fs/cat/{}", escape(allocation)), &query)?) {
            Ok(reply) => Ok(reply.into_body().into_reader()),
            // Not every release, nor every route to a client, gives this its own status.
            Err(error) if error.to_string().contains("no such file") => Err(ApiError::NotFound),
            Err(error) => Err(error),
        }
    }

    /// Keeps the file only if it is sound: Nomad can answer `200 OK` and then break off.
    fn download(&self, allocation: &str, file_name: &str) -> Result<(), ApiError> {
        let mut bytes = Vec::new();
        self.open(allocation, FACTS_PATH)?.take(LARGEST_FILE).read_to_end(&mut bytes).map_err(ApiError::passing)?;
        facts::read("", &mut &bytes[..], ReadSettings::default(), &mut Evidence::default())
            .map_err(ApiError::passing)?;
        let path = self.order.folder.join(file_name);
        private_files::create(&path)
            .and_then(|mut file| file.write_all(&bytes))
            .map_err(|error| ApiError::Lasting(format!("cannot write {}: {error}", path.display())))
    }

    /// The first line that the failed task wrote to standard error, or else what Nomad says went wrong.
    fn complaint(&self, allocation: &Value) -> String {
        let mut tasks = allocation["TaskStates"].as_object().into_iter().flatten();
        let Some((task, state)) = tasks.find(|(_, state)| state["Failed"] == true) else {
            return text(allocation, "ClientDescription").into();
        };
        let log = self.open(text(allocation, "ID"), &format!("alloc/logs/{task}.stderr.0")).ok();
        let written = log.and_then(|log| io::read_to_string(log.take(64 << 10)).ok()).unwrap_or_default();
        let is_cause = |event: &&Value| !["Not Restarting", "Killing", "Killed"].contains(&text(event, "Type"));
        let event = items(&state["Events"]).iter().rfind(is_cause).map_or("", |event| text(event, "DisplayMessage"));
        let first_words = written.lines().find(|line| !line.trim().is_empty()).unwrap_or(event);
        clip(&crate::privacy::secrets::mask(first_words), LONGEST_COMPLAINT).into()
    }
}
