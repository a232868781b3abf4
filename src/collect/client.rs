//! Reads Nomad's HTTP API. It can only GET, and it follows no redirect.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::Response;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::{Agent, Body};

use super::endpoint::{Endpoint, TOKEN_HEADER};
use super::lock;
use super::tls::advice;
use super::transport::Direct;

/// Above the 30 seconds between the heartbeats of an event stream.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ATTEMPTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_REQUESTED_PAUSE: Duration = Duration::from_secs(30);
const LARGEST_REPLY: u64 = 1 << 30;
const PAGE_SIZE: &str = "500";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*');

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error("permission denied")]
    Denied,
    #[error("not found")]
    NotFound,
    /// Worth another try, after the pause that the server asked for, if any.
    #[error("{0}")]
    Passing(String, Option<Duration>),
    #[error("{0}")]
    Lasting(String),
}

impl ApiError {
    pub(super) fn passing(cause: impl ToString) -> Self {
        Self::Passing(cause.to_string(), None)
    }

    fn of_connection(error: io::Error) -> Self {
        let Some(tls) = error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) else {
            return Self::passing(error);
        };
        Self::Lasting(format!("TLS failed: {tls}. {}", advice(tls)))
    }

    fn of_reply(reply: Response<Body>) -> Self {
        let status = reply.status().as_u16();
        let pause = header(&reply, "Retry-After").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        let mut body = Vec::new();
        reply.into_body().into_reader().take(4096).read_to_end(&mut body).ok();
        let body = String::from_utf8_lossy(&body);
        let message = format!("HTTP {status} {}", body.lines().next().unwrap_or_default()).trim_end().to_owned();
        match status {
            401 => Self::Lasting(format!("{message}. Check NOMAD_HTTP_AUTH")),
            403 => Self::Denied,
            // Older releases give a refusal that came over RPC as a server error.
            500 if ["Permission denied", "ACL token"].iter().any(|words| body.contains(words)) => Self::Denied,
            404 => Self::NotFound,
            429 | 500.. => Self::Passing(message, pause),
            300..=399 => {
                Self::Lasting(format!("HTTP {status}, a redirect. Set NOMAD_ADDR to the address of Nomad itself"))
            }
            _ => Self::Lasting(message),
        }
    }
}

pub(super) fn header<'a>(reply: &'a Response<Body>, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok().filter(|value| !value.is_empty())
}

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub(super) type Query<'a> = [(&'a str, &'a str)];

/// One JSON reply, with what its headers say.
pub(super) struct Reply {
    pub(super) value: Value,
    pub(super) index: Option<String>,
    next_token: Option<String>,
}

/// A set of connections that can be closed from another thread, along with those of its children.
pub(super) struct Client {
    endpoint: Arc<Endpoint>,
    agent: Agent,
    /// `None` once closed.
    children: Mutex<Option<Vec<Weak<Client>>>>,
    closing: Condvar,
}

impl Client {
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("nforensics/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(LONGEST_SILENCE))
            .build();
        let agent = Agent::with_parts(config, Direct(endpoint.clone()), DefaultResolver::default());
        Self { endpoint, agent, children: Mutex::new(Some(Vec::new())), closing: Condvar::new() }
    }

    pub(super) fn child(&self) -> Arc<Self> {
        let child = Arc::new(Self::new(self.endpoint.clone()));
        match &mut *lock(&self.children) {
            Some(children) => {
                children.retain(|earlier| earlier.strong_count() > 0);
                children.push(Arc::downgrade(&child));
            }
            None => child.close(),
        }
        child
    }

    /// Ends every request and pause that is under way, and fails all later ones.
    pub(super) fn close(&self) {
        let children = lock(&self.children).take();
        self.closing.notify_all();
        children.iter().flatten().filter_map(Weak::upgrade).for_each(|child| child.close());
        self.agent.clone().shutdown();
    }

    pub(super) fn has_token(&self) -> bool {
        self.endpoint.headers.iter().any(|(name, _)| *name == TOKEN_HEADER)
    }

    /// Tells a cluster that is down from one request that fails.
    pub(super) fn answers(&self) -> bool {
        self.send("status/leader", &[]).is_ok_and(|reply| !reply.status().is_server_error())
    }

    pub(super) fn is_closed(&self) -> bool {
        lock(&self.children).is_none()
    }

    /// Sleeps, and tells whether the client is still open.
    pub(super) fn pause(&self, duration: Duration) -> bool {
        let waited = self.closing.wait_timeout_while(lock(&self.children), duration, |children| children.is_some());
        waited.unwrap_or_else(PoisonError::into_inner).0.is_some()
    }

    /// Pauses for longer the more `failures` there have been in a row.
    pub(super) fn back_off(&self, failures: u32, error: &ApiError) -> bool {
        let own = (FIRST_PAUSE * 2_u32.pow(failures.min(8))).min(LONGEST_PAUSE);
        self.pause(match error {
            ApiError::Passing(_, Some(requested)) => (*requested).clamp(own, LONGEST_REQUESTED_PAUSE),
            _ => own,
        })
    }

    /// Repeats `attempt` a few times for as long as its failure may pass.
    pub(super) fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T, ApiError>) -> Result<T, ApiError> {
        let mut failures = 0;
        loop {
            match attempt() {
                Err(error @ ApiError::Passing(..)) if failures + 1 < ATTEMPTS && self.back_off(failures, &error) => {}
                result => return result,
            }
            failures += 1;
        }
    }

    /// One attempt, whatever status it ends with.
    pub(super) fn send(&self, path: &str, query: &Query<'_>) -> Result<Response<Body>, ApiError> {
        let region = self.endpoint.region.as_deref().map(|region| ("region", region));
        let pairs: Vec<_> = query.iter().copied().chain(region).map(|(k, v)| format!("{k}={}", escape(v))).collect();
        let url = format!("{}/v1/{path}?{}", self.endpoint.base, pairs.join("&"));
        let mut request = self.agent.get(url.trim_end_matches('?'));
        for (name, value) in &self.endpoint.headers {
            request = request.header(*name, value);
        }
        request.call().map_err(|error| ApiError::of_connection(error.into_io()))
    }

    pub(super) fn accept(reply: Response<Body>) -> Result<Response<Body>, ApiError> {
        if reply.status().is_success() { Ok(reply) } else { Err(ApiError::of_reply(reply)) }
    }

    /// One attempt at a stream. It counts as answering only with its first byte, since Nomad can send
    /// `200 OK` and then hang up on a token that it refuses.
    pub(super) fn stream(&self, path: &str, query: &Query<'_>) -> Result<Option<impl BufRead + use<>>, ApiError> {
        let mut body = BufReader::new(Self::accept(self.send(path, query)?)?.into_body().into_reader());
        let answers = !body.fill_buf().map_err(ApiError::of_connection)?.is_empty();
        Ok(answers.then_some(body))
    }

    pub(super) fn bytes(&self, path: &str, query: &Query<'_>, limit: u64) -> Result<Vec<u8>, ApiError> {
        self.retry(|| read_body(Self::accept(self.send(path, query)?)?, limit))
    }

    pub(super) fn get(&self, path: &str, query: &Query<'_>) -> Result<Reply, ApiError> {
        self.retry(|| {
            let reply = Self::accept(self.send(path, query)?)?;
            let [index, next_token] =
                ["X-Nomad-Index", "X-Nomad-NextToken"].map(|name| header(&reply, name).map(str::to_owned));
            let value = serde_json::from_slice(&read_body(reply, LARGEST_REPLY)?)
                .map_err(|error| ApiError::Lasting(format!("the reply is not JSON ({error})")))?;
            Ok(Reply { value, index, next_token })
        })
    }

    /// Hands each page of a list to `take`.
    pub(super) fn pages(&self, path: &str, query: &Query<'_>, mut take: impl FnMut(Value)) -> Result<(), ApiError> {
        let mut tokens: Vec<String> = Vec::new();
        loop {
            let mut query = [query, &[("per_page", PAGE_SIZE)]].concat();
            query.extend(tokens.last().map(|token| ("next_token", token.as_str())));
            let page = self.get(path, &query)?;
            take(page.value);
            match page.next_token {
                None => return Ok(()),
                Some(token) if tokens.contains(&token) => {
                    return Err(ApiError::Lasting("Nomad sent the same page twice".to_owned()));
                }
                Some(token) => tokens.push(token),
            }
        }
    }
}

fn read_body(reply: Response<Body>, limit: u64) -> Result<Vec<u8>, ApiError> {
    let mut bytes = Vec::new();
    reply.into_body().into_reader().take(limit).read_to_end(&mut bytes).map_err(ApiError::of_connection)?;
    Ok(bytes)
}

/// The elements of a JSON list, which Go writes as `null` when it is empty.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A text field, empty if it is missing.
pub(super) fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap_or_default()
}
