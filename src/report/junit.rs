//! JUnit XML: a suite for each rule or cause, a case for each finding, and suites for the verdict and the unexplained
//! lines.

use std::collections::BTreeMap;
use std::io::{self, Write};

use nforensics_parsers::gather::clip;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use rustc_hash::FxHashMap;

use super::causes::{Leftovers, unexplained_lines};
use super::text::printable_line;
use super::{problems, standing};
use crate::model::{Coverage, Finding, Outcome, Report, Standing};
use crate::words::{count, short_id};

/// GitLab refuses a file of 30 MB, and escaping can make a text six times as long.
const FINDINGS_BUDGET: usize = 4_000_000;
const LONGEST_BODY: usize = 16_000;
const LONGEST_ATTRIBUTE: usize = 1000;
const UNEXPLAINED_SHOWN: usize = 50;

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Passed,
    Failure,
    Error,
    Skipped,
}

struct Case {
    name: String,
    status: Status,
    message: String,
    body: Vec<String>,
}

struct Suite<'r> {
    name: &'r str,
    cases: Vec<Case>,
}

pub(crate) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut of_findings = finding_cases(report);
    let of_rules = report.coverage.iter().map(|row| {
        let found = of_findings.remove(&*row.rule).unwrap_or_default();
        let of_coverage = coverage_case(report, row, found.is_empty());
        Suite { name: &row.rule, cases: found.into_iter().chain(of_coverage).collect() }
    });
    let mut suites: Vec<_> =
        [Suite { name: "gate", cases: vec![verdict_case(report)] }].into_iter().chain(of_rules).collect();
    // A cause that is a finding by itself has no row in the coverage.
    suites.extend(BTreeMap::from_iter(of_findings).into_iter().map(|(name, cases)| Suite { name, cases }));
    suites.extend(unexplained_case(report).map(|case| Suite { name: "unexplained", cases: vec![case] }));

    let mut xml = Writer::new_with_indent(io::BufWriter::new(out), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    counted(&mut xml, "testsuites", "nforensics", suites.iter().flat_map(|suite| &suite.cases), |xml| {
        suites.iter().try_for_each(|suite| {
            counted(xml, "testsuite", suite.name, suite.cases.iter(), |xml| {
                suite.cases.iter().try_for_each(|case| write_case(xml, suite.name, case))
            })
        })
    })?;
    xml.get_mut().write_all(b"\n")?;
    xml.get_mut().flush()
}

fn verdict_case(report: &Report) -> Case {
    let status = match report.verdict.outcome {
        Outcome::Pass => Status::Passed,
        Outcome::Fail => Status::Failure,
        Outcome::Incomplete => Status::Error,
    };
    let message = report.verdict.reason.clone();
    let body =
        [message.clone()].into_iter().chain(standing::grounds(report)).chain(problems::plain_lines(report)).collect();
    Case { name: "verdict".into(), status, message, body }
}

fn unexplained_case(report: &Report) -> Option<Case> {
    let leftovers = Leftovers::of(report, UNEXPLAINED_SHOWN)?;
    let body = leftovers.shown.iter().flat_map(unexplained_lines).chain(leftovers.rest()).collect();
    Some(Case { name: "errors and warnings".into(), status: Status::Skipped, message: leftovers.introduction(), body })
}

/// By rule. Those that fail the gate come first, so that they are the last to be left out.
fn finding_cases(report: &Report) -> FxHashMap<&str, Vec<Case>> {
    let mut findings: Vec<_> = report.findings.iter().collect();
    findings.sort_by_key(|finding| finding.standing != Standing::Failing);
    let mut by_rule = FxHashMap::<&str, Vec<Case>>::default();
    let (mut times_named, mut spent) = (FxHashMap::<_, usize>::default(), 0);
    let mut rest = findings.into_iter().peekable();
    while let Some(finding) = rest.next_if(|_| spent < FINDINGS_BUDGET) {
        let mut case = finding_case(finding);
        // GitLab drops a case whose name it has seen.
        let times = times_named.entry((&finding.rule, case.name.clone())).and_modify(|times| *times += 1).or_insert(1);
        if *times > 1 {
            case.name = format!("{} ({times})", case.name);
        }
        spent += case.name.len() + case.message.len() + case.body.iter().map(String::len).sum::<usize>();
        by_rule.entry(&finding.rule).or_default().push(case);
    }
    let mut left_out = FxHashMap::<&str, (usize, bool)>::default();
    for finding in rest {
        let (number, any_fails) = left_out.entry(&finding.rule).or_default();
        (*number, *any_fails) = (*number + 1, *any_fails || finding.standing == Standing::Failing);
    }
    for (rule, (number, any_fails)) in left_out {
        let message = format!("{} did not fit; --format json lists them", count(number, "finding"));
        let status = if any_fails { Status::Failure } else { Status::Skipped };
        by_rule.entry(rule).or_default().push(Case { name: "more findings".into(), status, message, body: vec![] });
    }
    by_rule
}

fn finding_case(finding: &Finding) -> Case {
    let parts = [
        finding.namespace.as_deref().filter(|namespace| *namespace != "default"),
        finding.job.as_deref().or(finding.node_name.as_deref()).or(finding.node_id.as_deref().map(short_id)),
        finding.group.as_deref(),
        finding.task.as_deref(),
        finding.alloc_id.as_deref().or(finding.deployment_id.as_deref()).map(short_id),
    ];
    let subject = parts.into_iter().flatten().map(|part| clip(part, 100)).collect::<Vec<_>>().join("/");
    let name = format!("{} {subject}", finding.rule).trim_end().into();
    let (status, message) = match (finding.standing, &finding.standing_reason) {
        (Standing::Failing, _) => {
            let cause = finding.causes.first().filter(|cause| !finding.message.contains(&cause.summary));
            let cause = cause.map(|cause| format!(". Cause ({}): {}", cause.confidence.word(), cause.summary));
            (Status::Failure, finding.message.clone() + &cause.unwrap_or_default())
        }
        (Standing::BelowSeverity, _) | (_, None) => {
            (Status::Skipped, format!("{}, which does not fail the gate: {}", finding.severity.word(), finding.message))
        }
        (_, Some(reason)) => (Status::Skipped, reason.clone()),
    };
    let body = standing::details(finding, finding.standing_reason.as_deref());
    Case { name, status, message, body }
}

/// What a rule could not check, or else that it passed.
fn coverage_case(report: &Report, row: &Coverage, found_nothing: bool) -> Option<Case> {
    let status = match row.not_checked {
        0 if found_nothing => Status::Passed,
        0 => return None,
        _ if report.verdict.unchecked_rules.contains(&row.rule) => Status::Error,
        _ => Status::Skipped,
    };
    let message = format!("could not check {} of {}", row.not_checked, count(row.checked + row.not_checked, "subject"));
    let body = row.needs.iter().map(|need| format!("add {need}")).collect();
    Some(Case { name: format!("{} (coverage)", row.rule), status, message, body })
}

fn counted<'c, W: Write>(
    xml: &mut Writer<W>,
    element: &str,
    name: &str,
    cases: impl Iterator<Item = &'c Case> + Clone,
    content: impl FnOnce(&mut Writer<W>) -> io::Result<()>,
) -> io::Result<()> {
    let with = |status| cases.clone().filter(|case| case.status == status).count().to_string();
    // The schema that Jenkins checks has no `skipped` on the root.
    let skipped = (element != "testsuites").then(|| with(Status::Skipped));
    let element = xml.create_element(element).with_attributes([
        ("name", name),
        ("tests", &cases.clone().count().to_string()),
        ("failures", &with(Status::Failure)),
        ("errors", &with(Status::Error)),
    ]);
    let element = element.with_attributes(skipped.as_deref().map(|skipped| ("skipped", skipped)));
    element.write_inner_content(content).map(drop)
}

fn write_case<W: Write>(xml: &mut Writer<W>, suite: &str, case: &Case) -> io::Result<()> {
    let attribute = |text: &str| clip(&inert(text), LONGEST_ATTRIBUTE).to_owned();
    let element =
        xml.create_element("testcase").with_attributes([("classname", suite), ("name", &attribute(&case.name))]);
    let tag = match case.status {
        Status::Passed if case.body.is_empty() => return element.write_empty().map(drop),
        Status::Passed => "system-out",
        Status::Failure => "failure",
        Status::Error => "error",
        Status::Skipped => "skipped",
    };
    let body = standing::within(case.body.iter().map(|line| inert(line)), LONGEST_BODY);
    let message = (case.status != Status::Passed).then(|| attribute(&case.message));
    let content = |xml: &mut Writer<W>| {
        let result = xml.create_element(tag).with_attributes(message.as_deref().map(|message| ("message", message)));
        result.write_text_content(BytesText::new(&body)).map(drop)
    };
    element.write_inner_content(content).map(drop)
}

/// Without the characters that XML cannot hold even escaped, and the tag by which GitLab and Jenkins attach a file.
fn inert(text: &str) -> String {
    printable_line(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}").replace("[[ATTACHMENT", "[[ ATTACHMENT")
}
