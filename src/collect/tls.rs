//! TLS settings, from the variables that the Nomad CLI reads.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::CollectError;
use super::endpoint::variable;

#[derive(Clone, Debug)]
pub(super) struct Tls {
    pub(super) config: Arc<ClientConfig>,
    /// The name that the certificate must have, if not the host's.
    pub(super) server_name: Option<ServerName<'static>>,
}

fn invalid(variable: &'static str, problem: impl Display) -> CollectError {
    CollectError::Setting { variable, problem: problem.to_string() }
}

impl Tls {
    pub(super) fn from_environment() -> Result<Self, CollectError> {
        #[allow(deprecated, reason = "it lacks only post-quantum key exchange, and the alternative is a large C build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| invalid("NOMAD_ADDR", error))?;
        let builder = if skips_verification()? {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms)))
        } else {
            builder.with_root_certificates(authorities()?)
        };
        let config = match (variable("NOMAD_CLIENT_CERT"), variable("NOMAD_CLIENT_KEY")) {
            (None, None) => builder.with_no_client_auth(),
            (Some(chain), Some(key)) => {
                let chain = certificates("NOMAD_CLIENT_CERT", Path::new(&chain))?;
                let key = PrivateKeyDer::from_pem_file(&key)
                    .map_err(|error| invalid("NOMAD_CLIENT_KEY", format!("{key}: {error}")))?;
                builder.with_client_auth_cert(chain, key).map_err(|error| invalid("NOMAD_CLIENT_KEY", error))?
            }
            (Some(_), None) => return Err(invalid("NOMAD_CLIENT_KEY", "it must be set along with NOMAD_CLIENT_CERT")),
            (None, Some(_)) => return Err(invalid("NOMAD_CLIENT_CERT", "it must be set along with NOMAD_CLIENT_KEY")),
        };
        let server_name = variable("NOMAD_TLS_SERVER_NAME").map(ServerName::try_from).transpose();
        let server_name = server_name.map_err(|error| invalid("NOMAD_TLS_SERVER_NAME", error))?;
        Ok(Self { config: Arc::new(config), server_name })
    }
}

fn skips_verification() -> Result<bool, CollectError> {
    match variable("NOMAD_SKIP_VERIFY").map(|value| value.to_lowercase()).as_deref() {
        Some("1" | "t" | "true") => Ok(true),
        Some("0" | "f" | "false") | None => Ok(false),
        Some(_) => Err(invalid("NOMAD_SKIP_VERIFY", "it must be true or false")),
    }
}

/// The first of: one file, a folder of files, the system's own.
fn authorities() -> Result<RootCertStore, CollectError> {
    let found = if let Some(file) = variable("NOMAD_CACERT") {
        certificates("NOMAD_CACERT", Path::new(&file))?
    } else if let Some(folder) = variable("NOMAD_CAPATH") {
        let mut found = Vec::new();
        for entry in walkdir::WalkDir::new(&folder).follow_links(true) {
            let entry = entry.map_err(|error| invalid("NOMAD_CAPATH", error))?;
            if entry.file_type().is_file() {
                found.extend(certificates("NOMAD_CAPATH", entry.path()).unwrap_or_default());
            }
        }
        if found.is_empty() {
            return Err(invalid("NOMAD_CAPATH", format!("{folder} holds no readable PEM certificate")));
        }
        found
    } else {
        rustls_native_certs::load_native_certs().certs
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(found);
    Ok(store)
}

fn certificates(variable: &'static str, file: &Path) -> Result<Vec<CertificateDer<'static>>, CollectError> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(invalid(variable, format!("{} holds no PEM certificate", file.display()))),
        found => found.map_err(|error| invalid(variable, format!("{}: {error}", file.display()))),
    }
}

/// What `NOMAD_SKIP_VERIFY` asks for.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
