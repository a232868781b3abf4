use std::collections::BTreeSet;

use quick_xml::events::Event;
use quick_xml::{Reader, XmlVersion};

use super::{Folder, RESTARTED, RULE, SOUND, assert_refused};
use crate::common::{Capture, run};

const SUPPRESSED: &str = "[[suppress]]\njob = 'edge'\nreason = 'tolerated'";

/// The name of each test case, and its result's element or else `passed`.
fn cases(xml: &str) -> Vec<(String, String)> {
    let (mut reader, mut cases) = (Reader::from_str(xml), Vec::<(String, String)>::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(element) | Event::Empty(element) => match element.name().as_ref() {
                "testcase" => {
                    let name = element.try_get_attribute("name").unwrap().unwrap();
                    cases.push((name.normalized_value(XmlVersion::Explicit1_0).unwrap().into(), "passed".into()));
                }
                result @ ("failure" | "error" | "skipped") => cases.last_mut().unwrap().1 = result.into(),
                other => assert!(["testsuites", "testsuite", "system-out"].contains(&other), "{other}"),
            },
            Event::Eof => return cases,
            _ => {}
        }
    }
}

fn with_result(xml: &str, wanted: &str) -> Vec<String> {
    cases(xml).into_iter().filter(|(_, result)| result == wanted).map(|(name, _)| name).collect()
}

/// A folder whose `allocs.json` has the restart once for each of these jobs.
fn restarts_of(jobs: impl Iterator<Item = String>) -> Folder {
    let alloc = Capture::named(RESTARTED).text("api/alloc-a4532ff1.json");
    let copy = |(number, job): (usize, String)| {
        let job = serde_json::to_string(&job).unwrap();
        let alloc = alloc.replace("lb[0]", &format!("lb[{number}]"));
        alloc.replace("a4532ff1-5163", &format!("a4532ff1-{number:04}")).replace("\"edge\"", &job) + "\n"
    };
    Folder::new().with("allocs.json", jobs.enumerate().map(copy).collect::<String>())
}

#[test]
fn one_run_writes_several_formats_and_each_shows_what_was_excused() {
    let formats = ["json", "junit", "github", "markdown", "html"];
    let reports = formats.map(|format| format!("--report={format}=out.{format}"));
    let folder = Folder::new().with("suppress.toml", SUPPRESSED);
    assert_eq!(folder.analyze(RESTARTED, &["--format=json", "-o", "known.json"]).code, 1);
    for (excuse, words) in [("--config=suppress.toml", "1 suppressed"), ("--baseline=known.json", "1 in the baseline")]
    {
        let ran =
            folder.analyze(RESTARTED, &[&[excuse], &*Vec::from_iter(reports.iter().map(String::as_str))].concat());
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        for text in formats.map(|format| folder.read(&format!("out.{format}"))).iter().chain([&ran.stdout]) {
            assert!(text.contains(words) && text.contains("router") && text.contains("a4532ff1"), "{text}");
            assert_eq!(text.contains("suppressed: tolerated"), excuse.starts_with("--config"), "{text}");
        }
    }
}

#[test]
fn reports_never_overwrite_one_another_and_one_failure_costs_no_other() {
    let folder = Folder::new();
    assert_refused(&folder.analyze(SOUND, &["-o", "a", "--report=json=./a"]), "two reports would be written there");
    assert_refused(&folder.analyze(SOUND, &["--report=json=-"]), "standard output: two reports");
    assert_refused(&folder.analyze(SOUND, &["--report=xml=a"]), "no format is called \"xml\"");
    assert_refused(&folder.analyze(SOUND, &["--report=json"]), "such as json=report.json");
    assert_refused(&folder.analyze(SOUND, &["-o", "absent/a", "--report=junit=b=c"]), "absent/a: cannot write");
    assert!(folder.read("b=c").starts_with("<?xml"));
}

#[test]
fn junit_fails_exactly_when_the_gate_does() {
    let junit = |folder: Folder, capture| folder.analyze(capture, &["--format=junit"]).stdout;
    let name = "shutdown-delay-skipped edge/lb/router/a4532ff1";
    let failed = junit(Folder::new(), RESTARTED);
    assert_eq!(with_result(&failed, "failure"), ["verdict", name]);
    assert!(failed.contains(r#"failures="2" errors="0""#) && failed.contains("issues/25289"));

    let excused = junit(Folder::new().with("nforensics.toml", SUPPRESSED), RESTARTED);
    assert!(with_result(&excused, "skipped").contains(&name.into()));
    for passed in [excused, junit(Folder::new(), SOUND)] {
        assert!(with_result(&passed, "failure").is_empty() && with_result(&passed, "error").is_empty());
        assert_eq!(with_result(&passed, "passed")[0], "verdict");
    }

    let blind = run(
        &Capture::named(RESTARTED).input,
        &["analyze", "logs", "--require", RULE, "--allow-unchecked=all", "--format=junit"],
    )
    .stdout;
    assert_eq!(with_result(&blind, "error"), ["verdict", "shutdown-delay-skipped (coverage)"]);
    assert!(blind.contains("add the job spec: nomad "));
}

#[test]
fn junit_names_no_two_cases_alike() {
    let folder = restarts_of(std::iter::repeat_n("edge".into(), 3));
    let failures = with_result(&folder.run(&["analyze", "allocs.json", "--format=junit"]).stdout, "failure");
    assert_eq!((failures.len(), BTreeSet::from_iter(&failures).len()), (4, 4));
}

#[test]
fn junit_stays_small_and_keeps_the_failures() {
    let excuse = format!("[[suppress]]\njob = 'known'\nreason = '{}'", "<".repeat(500_000));
    let jobs = std::iter::repeat_n("known", 12).chain(["new"]).map(Into::into);
    let xml =
        restarts_of(jobs).with("nforensics.toml", excuse).run(&["analyze", "allocs.json", "--format=junit"]).stdout;
    assert_eq!(with_result(&xml, "failure"), ["verdict", "shutdown-delay-skipped new/lb/router/a4532ff1"]);
    assert!(xml.len() < 1_000_000 && xml.contains("8 findings did not fit"), "{}", xml.len());
}

#[test]
fn annotations_stay_within_what_github_shows_and_count_the_rest() {
    let ran =
        restarts_of((0..30).map(|number| format!("job-{number}"))).run(&["analyze", "allocs.json", "--format=github"]);
    let errors: Vec<_> = ran.stdout.lines().filter(|line| line.starts_with("::error ")).collect();
    assert_eq!((ran.code, errors.len()), (1, 10));
    assert!(errors[0].starts_with("::error title=nforensics%3A gate fail::30 findings at or above warning"));
    assert!(errors[1].starts_with("::error title=nforensics%3A shutdown-delay-skipped,file=allocs.json,line="));
    assert!(errors[9].starts_with("::error title=nforensics%3A 22 more incidents::"));
    assert!(
        Folder::new()
            .analyze(SOUND, &["--format=github"])
            .stdout
            .starts_with("::notice title=nforensics%3A gate pass::")
    );
}

#[test]
fn markup_in_names_is_inert() {
    let job = "a\r\n::warning::x %0A ##[error] <b c=\"d\">&e; ]]> \u{1b}[2J\u{0}\u{ffff} [[ATTACHMENT|f]]";
    let folder = restarts_of([job.to_owned()].into_iter());
    std::fs::rename(folder.path("allocs.json"), folder.path("a,line=9%.json")).unwrap();
    let ran = folder.run(&["analyze", "a,line=9%.json", "--format=github", "--report=junit=out.xml"]);
    let xml = folder.read("out.xml");
    assert!(with_result(&xml, "failure")[1].contains("<b c=\"d\">&e; ]]>"));
    assert!(!xml.contains("]]>") && !xml.contains("[[ATTACHMENT") && !xml.contains('\u{ffff}'));
    for text in [&xml, &ran.stdout] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    assert!(ran.stdout.lines().all(|line| line.split_once(' ').unwrap().1.starts_with("title=nforensics")));
    assert!(ran.stdout.contains("x %250A ## [error]") && ran.stdout.contains("file=a%2Cline=9%25.json,line="));
}
