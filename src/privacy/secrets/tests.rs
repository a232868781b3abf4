use proptest::prelude::*;

use super::*;

const WITH_SECRETS: &[&str] = &[
    "https://bob:p@hunter2@host/",
    "postgres://u:ab/hunter2@db:5432/x",
    "app:hunter2@tcp(db:3306)/shop",
    "https://hooks.slack.com/services/T000/B000/hunter2",
    "path=/v1/x?token=hunter2&b=1",
    "/health?key=hunter2",
    r"/health?a=1\u0026k=hunter2",
    r#"{"api_key":"hunter2"}"#,
    r#"{\"api_key\": \"a \\\"b\\\" hunter2\"}"#,
    "{'password': 'hunter2'}",
    r#"password = "hunter2""#,
    r#"error="bad password=\"two words hunter2\" end""#,
    "password=abcd,hunter2",
    "password=a&hunter2",
    "Server=db;Pwd=hunter2;",
    "DB_PASS=hunter2",
    "SECRET_KEY_BASE=hunter2",
    "DB_PASSWORD_PROD=hunter2",
    ":password => 'hunter2'",
    "login failed, password: hunter2",
    "password: hunter was refused",
    "token: hunter2 was refused",
    "token: hunter",
    "token: hunter==",
    "password: hunter=2",
    "client_secret: hunter2",
    "api_key: hunter2",
    "password:hunter2",
    "map[password:hunter2 username:u]",
    "{Username:u Password:hunter2 Email:}",
    "Secret ID    = hunter2",
    r#"encrypt = "hunter2""#,
    "nomad status -token hunter2",
    "mysql --password hunter2 shop",
    "Authorization: Basic hunter2AAAA==",
    r#"{"Authorization":["Basic hunter2AAAA=="]}"#,
    "X-Nomad-Token: hunter2hunter2",
    "bad token s.hunter2hunter2hunter2abc",
    "jwt eyJhunter2abc.def.ghi",
    r#"exec: command=/bin/sh args=["-c", "hunter2"]"#,
    r#"{"@message":"x","args":["hunter2"]}"#,
    r#"{"@message":"x","task":{"Name":"web","Env":{"A":"hunter2"}}}"#,
    r#"waiting: task="&{web exec map[args:[hunter2]]}""#,
    "-----BEGIN RSA PRIVATE KEY-----\nhunter2",
    r"-----BEGIN PGP PRIVATE KEY BLOCK-----\nhunter2",
    "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7hunter2AAAAA",
];

#[test]
fn no_form_of_secret_survives_and_masking_again_changes_nothing() {
    let tokens = nforensics_parsers::secrets::TOKEN_PREFIXES.map(|start| format!("bad {start}{}", "hunter2".repeat(3)));
    for text in WITH_SECRETS.iter().copied().chain(tokens.iter().map(String::as_str)) {
        let masked = mask(text);
        assert!(!masked.contains("hunter") && !cut(text).contains("hunter"), "{masked}");
        assert_eq!((&*mask(&masked), cut(&masked)), (&*masked, &*masked));
    }
}

#[test]
fn the_words_around_a_secret_stay() {
    for (text, expected) in [
        ("GET https://bob:pw@host/a?sshkey=abcd&b=1 failed", "GET https://[masked]@host/a?[masked] failed"),
        (r#"error="bad password=\"a b\": denied" task=web"#, r#"error="bad password=\"[masked]\": denied" task=web"#),
        ("map[password:abc] is invalid", "map[password:[masked]] is invalid"),
        ("path=/v1/x?namespace=a&token=abc code=500", "path=/v1/x?namespace=a&token=[masked] code=500"),
    ] {
        assert_eq!(mask(text), expected);
    }
    assert_eq!(cut(r#"starting task: driver_cfg="{Args:[x]}""#), "starting task: driver_cfg=");
}

#[test]
fn causes_and_names_are_left_alone() {
    for text in [
        "Vault: new Vault token acquired",
        "Vault: failed to derive vault token: permission denied",
        "failed to derive Vault token: alloc_id=9da604be-8d8d-9a05-0d9e-809d05e9bb07 task=web",
        r#"failed to renew Vault token: error="Code: 403""#,
        "registration without introduction token: node=worker-3",
        "failed to renew token: Error making API request.",
        r#"failed to derive token: Put "https://vault:8200/v1/auth/jwt/login": EOF"#,
        "failed to resolve token: rpc error: ACL token not found",
        "failed to resolve token: ACL token expired",
        "error reading secret: secret/data/shop",
        "failed to get credentials: NoCredentialProviders: no valid providers",
        "error verifying signature: x509: certificate has expired",
        r#"error="bad token: EOF" task=web"#,
        r#"error="missing token=" task="web""#,
        "open /alloc/web/secrets/vault_token: permission denied",
        "open /etc/passwd: too many open files",
        "incorrect username or password: unknown",
        "dial tcp token-service:8080: connection refused",
        "Failed to pull `acme/token:1.2`",
        r#"task "vault-token": Exited with code 1"#,
        "job api-token failed",
        "renewing: token_ttl=1h secret_path=kv/a key=b has_token=true",
        "Missing: vault.read(secret/data/shop)",
        "https://registry:5000/shop@sha256:0a1b",
        "Sent interrupt. Waiting 5s before force killing",
        "path=/v1/job/a?eval_priority=50&no_shutdown_delay=true",
        r#"curl -H "X-Nomad-Token: $NOMAD_TOKEN""#,
    ] {
        assert_eq!(mask(text), text);
    }
}

#[test]
fn the_catalogues_own_advice_is_left_alone() {
    let catalog = crate::catalog::Catalog::default();
    let texts = catalog.rows().flat_map(|row| [&row.summary, &row.why, &row.action].into_iter().chain(&row.links));
    let masked = Vec::from_iter(texts.map(|text| mask(text)).filter(|text| text.contains(MASK)));
    assert!(masked.is_empty(), "{masked:#?}");
}

/// They are real errors, so they show whether masking takes a cause or an id for a secret.
#[test]
fn the_catalogues_samples_lose_only_queries_and_command_lines() {
    let catalog = crate::catalog::Catalog::default();
    let samples = catalog.rows().flat_map(|row| &row.samples).map(|sample| mask(sample.get_ref()));
    let masked = Vec::from_iter(
        samples.filter(|sample| sample.replace("?[masked]", "").replace(" args=[masked]: ", "").contains(MASK)),
    );
    assert!(masked.is_empty(), "{masked:#?}");
}

proptest! {
    #[test]
    fn any_text_can_be_masked(text in r#"(token|password|-|é|[ :="'\\?&/\n]|abcd|\[masked\]){0,12}"#) {
        prop_assert!(mask(&text).starts_with(cut(&text)));
    }
}
