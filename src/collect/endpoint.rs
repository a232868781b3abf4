//! Where Nomad is and how to prove who is asking, from the variables that the Nomad CLI reads.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderValue, Uri};

use super::CollectError;
use super::tls::Tls;
use crate::privacy::secrets::mask;

pub(super) const TOKEN_HEADER: &str = "X-Nomad-Token";
const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";
/// Striking out anything shorter would damage the evidence.
const SHORTEST_CREDENTIAL: usize = 8;

pub(super) enum Route {
    Tcp,
    Tls(Tls),
    Unix(PathBuf),
}

pub(super) struct Endpoint {
    /// For messages: without any user name and password.
    pub(super) address: String,
    /// What `/v1/...` is appended to.
    pub(super) base: String,
    pub(super) route: Route,
    pub(super) region: Option<String>,
    pub(super) headers: Vec<(&'static str, HeaderValue)>,
    credentials: Vec<String>,
}

/// An empty variable counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

impl Endpoint {
    pub(super) fn from_environment() -> Result<Self, CollectError> {
        let given = variable("NOMAD_ADDR").unwrap_or_else(|| DEFAULT_ADDRESS.to_owned());
        let (address, base, route, login) = match given.strip_prefix("unix://") {
            Some(socket) => (given.clone(), "http://127.0.0.1".to_owned(), Route::Unix(socket.into()), None),
            None => {
                let (base, login) = split_login(&given).ok_or(CollectError::Setting {
                    variable: "NOMAD_ADDR",
                    problem: format!("it is not an address like {DEFAULT_ADDRESS}"),
                })?;
                let route = if base.starts_with("https:") { Route::Tls(Tls::from_environment()?) } else { Route::Tcp };
                (base.clone(), base, route, login)
            }
        };
        let region = variable("NOMAD_REGION");
        let mut endpoint = Self { address, base, route, region, headers: Vec::new(), credentials: Vec::new() };
        if let Some(token) = variable("NOMAD_TOKEN") {
            endpoint.send("NOMAD_TOKEN", TOKEN_HEADER, &token)?;
            endpoint.credentials.push(token);
        }
        if let Some(login) = login.or_else(|| variable("NOMAD_HTTP_AUTH")) {
            let (user, password) = login.split_once(':').unwrap_or((&login, ""));
            let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
            endpoint.send("NOMAD_HTTP_AUTH", "Authorization", &format!("Basic {encoded}"))?;
            endpoint.credentials.extend([password.to_owned(), encoded]);
        }
        endpoint.credentials.retain(|credential| credential.len() >= SHORTEST_CREDENTIAL);
        Ok(endpoint)
    }

    fn send(&mut self, variable: &'static str, header: &'static str, value: &str) -> Result<(), CollectError> {
        let mut value = HeaderValue::from_str(value).map_err(|_| CollectError::Setting {
            variable,
            problem: "it has a line break or another control character".to_owned(),
        })?;
        value.set_sensitive(true);
        self.headers.push((header, value));
        Ok(())
    }

    /// Strikes out our own credentials, which a task or a proxy may echo.
    pub(super) fn without_credentials(&self, text: &str) -> String {
        self.credentials.iter().fold(text.to_owned(), |text, credential| text.replace(credential, "redacted"))
    }

    /// A message that may quote the cluster or a proxy, fit to be shown and stored.
    pub(super) fn without_secrets(&self, message: &str) -> String {
        mask(&self.without_credentials(message)).into_owned()
    }
}

/// An HTTP address without its `user:password@`, and that login.
fn split_login(address: &str) -> Option<(String, Option<String>)> {
    let uri: Uri = address.parse().ok()?;
    let scheme = uri.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
    let authority = uri.authority()?.as_str();
    let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
    let base = format!("{scheme}://{host}{}", uri.path().trim_end_matches('/'));
    Some((base, login.map(|login| percent_decode_str(login).decode_utf8_lossy().into_owned())))
}
