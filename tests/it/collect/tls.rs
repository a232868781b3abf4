//! `collect` takes the certificates that the Nomad CLI takes, and no others. The keys in `fixtures/tls` guard nothing.

use std::io::{Read, Write};
use std::net::TcpListener;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::*;

fn file(name: &str) -> String {
    format!("{}/fixtures/tls/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn server(certificate: &str) -> Mock {
    let chain = vec![CertificateDer::from_pem_file(file(certificate)).unwrap()];
    let key = PrivateKeyDer::from_pem_file(file("test.key")).unwrap();
    #[allow(deprecated, reason = "the provider that the product uses")]
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Mock::with_tls(
        builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap(),
    )
}

fn trusting(trusted: &str, served: &str, more: &[(&str, &str)]) -> Recording {
    Recording::with(&server(served), &[], &[&[("NOMAD_CACERT", file(trusted).as_str())], more].concat())
}

#[test]
fn a_server_is_trusted_by_its_ca_or_by_its_own_certificate() {
    for (trusted, served) in
        [("ca.pem", "signed.pem"), ("signed.pem", "signed.pem"), ("self-signed.pem", "self-signed.pem")]
    {
        trusting(trusted, served, &[]).assert_exit(0, "is complete");
    }
}

#[test]
fn any_other_server_is_refused_with_advice_that_fits() {
    trusting("self-signed.pem", "signed.pem", &[]).assert_exit(2, "Set NOMAD_CACERT to the CA");
    trusting("ca.pem", "self-signed.pem", &[]).assert_exit(2, "add it to the file in NOMAD_CACERT");
    trusting("expired.pem", "expired.pem", &[]).assert_exit(2, "renew the server's certificate");
    let other_name = [("NOMAD_TLS_SERVER_NAME", "other.example")];
    for (trusted, served) in [("ca.pem", "signed.pem"), ("self-signed.pem", "self-signed.pem")] {
        trusting(trusted, served, &other_name).assert_exit(2, "Set NOMAD_TLS_SERVER_NAME");
    }
}

#[test]
fn only_a_value_that_the_nomad_cli_reads_as_true_skips_the_check() {
    let skipping = |value, served| trusting("ca.pem", served, &[("NOMAD_SKIP_VERIFY", value)]);
    skipping("true", "self-signed.pem").assert_exit(0, "is complete");
    skipping("yes", "self-signed.pem").assert_exit(2, "TLS failed");
    skipping("yes", "signed.pem").assert_exit(0, "is complete");
}

#[test]
fn a_client_certificate_may_be_of_version_1_but_must_fit_its_key() {
    let with = |certificate, key| {
        trusting("ca.pem", "signed.pem", &[("NOMAD_CLIENT_CERT", &file(certificate)), ("NOMAD_CLIENT_KEY", &file(key))])
    };
    with("version-1.pem", "test.key").assert_exit(0, "is complete");
    with("signed.pem", "other.key").assert_exit(2, "it is not the key of NOMAD_CLIENT_CERT");
}

#[test]
fn a_server_with_no_algorithm_in_common_is_not_blamed_on_the_client_certificate() {
    const HANDSHAKE_FAILURE: [u8; 7] = [21, 3, 3, 0, 2, 2, 40];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            socket.write_all(&HANDSHAKE_FAILURE).ok();
            socket.read_to_end(&mut Vec::new()).ok();
        }
    });
    trusting("ca.pem", "signed.pem", &[("NOMAD_ADDR", &address)]).assert_exit(2, "The server's key may be of a type");
}
