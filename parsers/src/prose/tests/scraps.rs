use super::*;

/// Each scrap as `logger: message`, and each task event as `type: message`.
fn scraps(text: &str) -> Vec<String> {
    let said = |seen: &Observation| match &seen.fact {
        Fact::Notice(notice) => Some(format!("{}: {}", notice.logger, notice.message)),
        Fact::TaskEvent(event) => Some(format!("{}: {}", event.kind.word(), event.message)),
        _ => None,
    };
    read(text).observations.iter().filter_map(said).collect()
}

/// The text in the middle of a long log that is not Nomad's.
fn in_long_log(text: &str) -> String {
    let filler = "step done\n".repeat(20);
    format!("{filler}{text}\n{filler}")
}

#[test]
fn errors_of_the_cli_are_read_wherever_they_stand() {
    for error in [
        "Error submitting job: Unexpected response code: 403 (Permission denied)",
        "Error querying jobs: Get \"https://nomad.example.org/v1/jobs\": EOF",
        "Error listing namespaces: Get \"http://127.0.0.1:4646/v1/namespaces\": connect: connection refused",
        "Error: error applying jobspec: Unexpected response code: 500 (No cluster leader)",
        "Error promoting deployment: Unexpected response code: 403 (Permission denied)",
        "Error getting job struct: Error parsing job file from a.hcl:\na.hcl:3,5-9: Unsupported argument\na.hcl:8,1-2: Missing block",
    ] {
        assert_eq!(scraps(&in_long_log(error)), [format!("cli: {error}")]);
    }
    let error = "Error reading CA file: open ca.pem: no such file or directory";
    assert_eq!(
        scraps(&in_long_log(&format!("ops@bastion:~$ NOMAD_CACERT=ca.pem nomad status\n{error}"))),
        [format!("cli: {error}")]
    );
    assert!(scraps(&in_long_log(&format!("$ consul members\n{error}"))).is_empty());
}

#[test]
fn an_error_takes_its_list_and_stops_there() {
    let text = "[2025-02-04T08:30:11Z] Error submitting job: Unexpected response code: 500 (2 errors occurred:\n\
                \t* Missing job datacenters\n\t* Task group web validation failed\n\n)\nCleaning up\n* cache";
    let out = read(text);
    let [(notice, seen)] = facts!(out, Notice)[..] else { panic!("{:?}", out.observations) };
    assert!(notice.message.ends_with("occurred:\n* Missing job datacenters\n* Task group web validation failed\n)"));
    assert_eq!((when(seen).as_str(), out.tally.skipped), ("2025-02-04T08:30:11Z", 2));
}

#[test]
fn a_refused_promote_is_no_scrap() {
    let text = "Error promoting deployment: Unexpected response code: 500 (1 error occurred:\n\
                \t* Task group \"web\" has 0/1 healthy allocations\n\n)";
    assert_eq!((scraps(text).len(), facts!(read(text), Deploy).len()), (0, 1));
}

#[test]
fn an_agent_says_why_it_did_not_start() {
    for error in [
        "Error starting agent: client setup failed: failed to restore state: 1 error(s) occurred:\n* bad state",
        "Error loading configuration from /etc/nomad.d: Error loading /etc/nomad.d/a.hcl: unexpected keys iu",
        "Error starting http server: failed to start HTTP listener: listen tcp 0.0.0.0:4646: bind: address already in use",
        "Must specify either server, client or dev mode for the agent.",
        "1 error occurred:\n* Failed to resolve nomad-1:4648: no such host",
        "data-dir must be given as an absolute path: got data",
    ] {
        let printed = format!("==> {}", error.replace('\n', "\n\n"));
        assert_eq!(scraps(&in_long_log(&printed)), [format!("startup: {error}")]);
    }
    for text in [
        "==> Failed to check for updates: Get \"https://checkpoint.example.org/v1/check/nomad\": timeout",
        "==> docker.web: 1 error occurred:",
        "==> amazon-ebs: Error launching source instance: timeout",
    ] {
        assert!(scraps(&in_long_log(text)).is_empty(), "{text}");
    }
}

#[test]
fn a_task_event_needs_no_time() {
    let message = "Failed to pull `cart:4.2`: manifest unknown";
    for lead in [
        "",
        "Driver Failure: ",
        "Driver Failure  ",
        "Driver Failure ",
        "Driver Failure\t",
        "| Driver Failure | ",
        "08:30:11  Driver Failure  ",
        "2025-02-04T08:30:11Z Driver Failure ",
    ] {
        assert_eq!(scraps(&in_long_log(&format!("{lead}{message}"))), [format!("Driver Failure: {message}")], "{lead}");
    }
    let table =
        "Not Restarting  Error was unrecoverable\nSetup Failure   no network\nReceived        Task received by client";
    let oldest_first =
        ["Received: Task received by client", "Setup Failure: no network", "Not Restarting: Error was unrecoverable"];
    assert_eq!(scraps(table), oldest_first);
    assert_eq!(flaws(&read(table)), [(Flaw::UnnamedTable, 1)]);
}

#[test]
fn the_last_event_of_a_paste_keeps_vaults_reply() {
    let text = "2025-02-04T08:30:11Z  Killing  Template failed: vault.read(kv/a): Error making API request.\n\n\
                URL: GET https://vault:8200/v1/kv/a\nCode: 403. Errors:\n\n* permission denied";
    let [event] = &scraps(text)[..] else { panic!("{:?}", scraps(text)) };
    assert!(event.ends_with("Code: 403. Errors: * permission denied"), "{event}");
}

#[test]
fn a_longer_paste_is_read_if_it_is_mostly_errors() {
    assert_eq!(scraps(&"dial tcp 10.0.0.5:4647: i/o timeout\n".repeat(12)).len(), 12);
}

#[test]
fn any_error_is_read_when_it_is_all_there_is() {
    for error in [
        "x509: certificate signed by unknown authority",
        "No cluster leader",
        "rpc error: code = Unknown desc = no space left on device",
        "Error making API request.\nURL: GET https://vault:8200/v1/kv/a\nCode: 403. Errors:\n* permission denied",
    ] {
        assert_eq!(scraps(error), [format!("paste: {error}")]);
        assert_eq!(read(error).tally.records() + read(error).tally.skipped, 0);
        assert!(scraps(&in_long_log(error)).is_empty(), "{error}");
        assert!(scraps(&format!("{}\n\n$ ls\n{error}", status::JOB_STATUS)).is_empty(), "{error}");
    }
}

#[test]
fn a_ticket_gives_the_errors_that_it_quotes() {
    let ticket = in_long_log(
        "Our Nomad jobs fail since the upgrade, and we cannot tell why.\n```\ndial tcp 10.0.0.5:8200: i/o timeout\n```\n\
         Another says `no space left on device` on start.\nconnection refused would be easier",
    );
    assert_eq!(scraps(&ticket), ["paste: dial tcp 10.0.0.5:8200: i/o timeout", "paste: no space left on device"]);
    assert!(scraps(&ticket.replace("Nomad", "Kubernetes")).is_empty());
}

#[test]
fn sentences_code_and_a_tasks_output_are_no_scraps() {
    for text in [
        "The deploy failed yesterday, and we could not find out why",
        "Deploys fail on Fridays.",
        "Why is permission denied?",
        "Driver Failure is what we see most",
        "Setup Failure: see below",
        "Template: use the one from last week",
        "Started  the upgrade at noon",
        "kill_timeout = \"30s\"",
        "# Error handling",
        "return fmt.Errorf(\"failed to open: %w\", err);",
        "2025-02-04 08:30:11 ERROR could not reach the database: connection refused",
        "[error] could not reach the database",
        "ERROR could not reach the database",
        "Traceback (most recent call last):\nConnectionRefusedError: [Errno 111] Connection refused",
        "$ nomad alloc logs -stderr 7c1e90aa\nError opening /data: permission denied",
    ] {
        assert_eq!(scraps(text), [""; 0], "{text}");
    }
}
