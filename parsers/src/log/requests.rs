//! The requests to Nomad's API that change something, as an agent logs them.

use super::fields::Fields;
use crate::facts::{Action, Fact, Request};

/// Nearly all requests do, and their lines are left unparsed.
pub(super) fn only_reads(line: &str) -> bool {
    line.contains("method=GET ") || line.contains(r#""method":"GET""#)
}

pub(super) fn action(fields: &Fields<'_>, failed: bool) -> Option<Fact> {
    let request = request(fields.get("method")?, fields.get("path")?)?;
    Some(Action::Requested { request, failed }.into())
}

fn request(method: &str, url: &str) -> Option<Request> {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let path = path.strip_prefix("/v1/").filter(|_| matches!(method, "PUT" | "POST" | "DELETE"))?;
    if let Some(variable) = path.strip_prefix("var/") {
        let parameters = || query.split('&');
        let namespace = parameters().find_map(|pair| pair.strip_prefix("namespace=")).map(Into::into);
        // A lock is renewed every few seconds, and leaves the items as they are.
        return (!variable.is_empty() && !parameters().any(|pair| pair.starts_with("lock-")))
            .then(|| Request::WriteVariable { namespace, path: variable.into(), deleted: method == "DELETE" });
    }
    let (object, verb) = path.rsplit_once('/')?;
    let (kind, id) = object.rsplit_once('/')?;
    Some(match (kind, verb) {
        ("allocation", "stop") => Request::StopAlloc(id.into()),
        ("client/allocation", "restart") => Request::RestartAlloc(id.into()),
        ("client/allocation", "signal") => Request::SignalAlloc(id.into()),
        ("node", "drain") => Request::Drain(id.into()),
        _ => return None,
    })
}
