//! TLS settings, from the variables that the Nomad CLI reads.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, InconsistentKeys, RootCertStore,
    SignatureScheme,
};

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
        let trust = if skips_verification() { None } else { Some(Trust::from_environment()?) };
        let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| invalid("NOMAD_ADDR", error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match (variable("NOMAD_CLIENT_CERT"), variable("NOMAD_CLIENT_KEY")) {
            (None, None) => builder.with_no_client_auth(),
            (Some(chain), Some(key)) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity(&chain, &key, &provider)?)))
            }
            (Some(_), None) => return Err(invalid("NOMAD_CLIENT_KEY", "it is not set, but NOMAD_CLIENT_CERT is")),
            (None, Some(_)) => return Err(invalid("NOMAD_CLIENT_CERT", "it is not set, but NOMAD_CLIENT_KEY is")),
        };
        let server_name = variable("NOMAD_TLS_SERVER_NAME").map(ServerName::try_from).transpose();
        let server_name = server_name.map_err(|error| invalid("NOMAD_TLS_SERVER_NAME", error))?;
        Ok(Self { config: Arc::new(config), server_name })
    }
}

/// What the user can do about a failed handshake.
pub(super) fn advice(error: &rustls::Error) -> &'static str {
    match error {
        rustls::Error::InvalidCertificate(problem) => match problem {
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                "Set NOMAD_TLS_SERVER_NAME to a name that is in the server's certificate"
            }
            CertificateError::Expired
            | CertificateError::ExpiredContext { .. }
            | CertificateError::NotValidYet
            | CertificateError::NotValidYetContext { .. } => {
                "Check this machine's clock, or renew the server's certificate"
            }
            CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                "Set NOMAD_CACERT to the CA that signed the server's certificate"
            }
            _ => "If you trust the server's own certificate, add it to the file in NOMAD_CACERT",
        },
        rustls::Error::AlertReceived(AlertDescription::HandshakeFailure) => {
            "The server's key may be of a type that nforensics cannot use. It can use RSA, P-256, P-384 and Ed25519, \
             but not P-521. With TLS 1.2, this can also mean that the server needs a client certificate"
        }
        rustls::Error::AlertReceived(AlertDescription::ProtocolVersion) | rustls::Error::PeerIncompatible(_) => {
            "The server must allow TLS 1.2 or 1.3"
        }
        rustls::Error::AlertReceived(_) => "Check NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY",
        _ => "If Nomad does not use TLS, start NOMAD_ADDR with http://",
    }
}

/// As in the Nomad CLI, any other value leaves the check on.
fn skips_verification() -> bool {
    matches!(variable("NOMAD_SKIP_VERIFY").as_deref(), Some("1" | "t" | "T" | "true" | "True" | "TRUE"))
}

fn identity(chain: &str, key: &str, provider: &CryptoProvider) -> Result<CertifiedKey, CollectError> {
    let bad_key = |problem: &dyn Display| invalid("NOMAD_CLIENT_KEY", format!("{key}: {problem}"));
    let chain = certificates("NOMAD_CLIENT_CERT", Path::new(chain))?;
    let signer =
        provider.key_provider.load_private_key(PrivateKeyDer::from_pem_file(key).map_err(|error| bad_key(&error))?);
    let signer = signer.map_err(|_| bad_key(&"the key must be RSA (2048 to 4096 bits), P-256, P-384 or Ed25519"))?;
    let identity = CertifiedKey::new(chain, signer);
    // The server judges the certificate. Nomad takes some that rustls cannot parse, such as those of X.509 version 1.
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err(bad_key(&"it is not the key of NOMAD_CLIENT_CERT"))
        }
        _ => Ok(identity),
    }
}

/// The first of: one file, a folder of files, the system's own.
fn trusted_certificates() -> Result<Vec<CertificateDer<'static>>, CollectError> {
    Ok(if let Some(file) = variable("NOMAD_CACERT") {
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
            return Err(invalid("NOMAD_CAPATH", format!("{folder} has no readable PEM certificate")));
        }
        found
    } else {
        rustls_native_certs::load_native_certs().certs
    })
}

fn certificates(variable: &'static str, file: &Path) -> Result<Vec<CertificateDer<'static>>, CollectError> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(invalid(variable, format!("{} has no PEM certificate", file.display()))),
        found => found.map_err(|error| invalid(variable, format!("{}: {error}", file.display()))),
    }
}

#[derive(Debug)]
struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    authorities: RootCertStore,
}

impl Trust {
    fn from_environment() -> Result<Self, CollectError> {
        let (certificates, mut authorities) = (trusted_certificates()?, RootCertStore::empty());
        authorities.add_parsable_certificates(certificates.iter().cloned());
        Ok(Self { certificates, authorities })
    }
}

/// Judges a server as the Nomad CLI does: its certificate is signed by a trusted one, or is a trusted one itself.
#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate, as `NOMAD_SKIP_VERIFY` asks.
    trust: Option<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &trust.authorities,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            // It has no trusted signer, or is marked as a CA. Its dates are checked before either.
            Err(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_)))
                if trust.certificates.contains(certificate) => {}
            verdict => verdict?,
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
