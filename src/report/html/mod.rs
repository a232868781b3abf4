//! One self-contained HTML file. The findings are rendered here, so that they read with scripts off; the script only
//! adds the picture.

mod findings;
mod markup;
mod phases;
mod picture;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};

use self::markup::text;
use super::wording;
use crate::model::{MARKER, Report};

const STYLE: &str =
    concat!(include_str!("style/theme.css"), include_str!("style/page.css"), include_str!("style/picture.css"));

/// The files share one scope, in this order.
const SCRIPT: &str = concat!(
    include_str!("script/data.js"),
    include_str!("script/clock.js"),
    include_str!("script/rows.js"),
    include_str!("script/view.js"),
    include_str!("script/pen.js"),
    include_str!("script/draw-lanes.js"),
    include_str!("script/draw-findings.js"),
    include_str!("script/draw.js"),
    include_str!("script/details.js"),
    include_str!("script/navigate.js"),
    include_str!("script/input.js"),
    include_str!("script/main.js"),
);

const PICTURE: &str = include_str!("picture.html");

const CAUTIONS_SHOWN: usize = 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct HtmlOptions {
    /// For a command that has no gate.
    pub omits_gate: bool,
}

pub(crate) fn report(report: &Report, options: &HtmlOptions) -> String {
    // A browser turns CRLF into LF before it checks the hash, and a checkout may have CRLF.
    let (style, script) = (STYLE.replace('\r', ""), SCRIPT.replace('\r', ""));
    let policy = format!(
        "default-src 'none'; style-src {}; script-src {}; img-src data:; base-uri 'none'; form-action 'none'",
        allowed(&style),
        allowed(&script)
    );
    let verdict = text(&wording::verdict(report));
    format!(
        r#"<!DOCTYPE html>{MARKER}
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>nforensics: {verdict}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<header><p class="product">nforensics</p><h1>{verdict}</h1><p>Nomad {versions} · {read}{gate}</p>{cautions}</header>
<main>
{PICTURE}{empty}{incidents}{unexplained}{chosen}{limits}</main>
<script type="application/json" id="data">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"#,
        versions = text(&wording::versions(report)),
        read = text(&wording::what_was_read(report)),
        gate = if options.omits_gate {
            String::new()
        } else {
            format!(" · gate {}: {}", report.verdict.outcome.word(), text(&report.verdict.reason))
        },
        cautions = cautions(report),
        empty = if report.allocations.is_empty() && report.findings.is_empty() && report.summary.allocations > 0 {
            "<p><code>nforensics timeline --format html</code> draws every allocation, with or without a finding.</p>\n"
        } else {
            ""
        },
        incidents = findings::incidents(report),
        unexplained = findings::unexplained(report),
        chosen = findings::chosen(report),
        limits = findings::limits(report),
        data = picture::data(report),
    )
}

/// A source of a content security policy that allows exactly this text.
fn allowed(inline: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(digest(&SHA256, inline.as_bytes())))
}

fn cautions(report: &Report) -> String {
    let cautions = wording::cautions(report);
    let more = cautions.len().saturating_sub(CAUTIONS_SHOWN);
    let shown = cautions.into_iter().take(CAUTIONS_SHOWN).chain((more > 0).then(|| format!("and {more} more")));
    shown.map(|caution| format!("<p class=\"caution\"><b>Incomplete:</b> {}</p>", text(&caution))).collect()
}
