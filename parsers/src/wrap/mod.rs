//! Peels off what carriers put around a line: syslog, container runtimes, CI logs, log stores, quoting, colour.
//! Each layer knows one wrapper, and they are applied until none fits.

mod encoded;
pub mod envelope;
mod margin;
mod prefixes;
mod table;

use std::borrow::Cow;

use crate::line::Line;
use crate::neighbours::Tag;
use crate::time::{Time, TimeReader};

use envelope::Labels;
pub use margin::{Margin, opening_of_output};
pub use table::{Row, Table};

/// Real lines have two or three wrappers; the bound keeps a line of nothing but wrappers cheap.
const MAX_LAYERS: usize = 12;

#[derive(Debug, Default)]
pub struct Peeled<'a> {
    pub text: Cow<'a, str>,
    /// That of the innermost wrapper that has one.
    pub outer_time: Option<Time>,
    pub host: Option<Cow<'a, str>>,
    /// The program that a wrapper names.
    pub tag: Tag,
    /// The carrier split a long line, and the next record goes on with it.
    pub partial: bool,
    /// The line was picked by a search, so others are missing.
    pub filtered: bool,
}

impl Peeled<'_> {
    pub fn line<'a>(&'a self, number: u64, written: &'a str) -> Line<'a> {
        Line { number, written, text: &self.text, outer_time: self.outer_time, host: self.host.as_deref() }
    }

    /// Only an envelope can hold a line break.
    pub fn has_several_lines(&self) -> bool {
        matches!(&self.text, Cow::Owned(text) if text.contains('\n'))
    }

    fn into_owned(self) -> Peeled<'static> {
        Peeled { text: self.text.into_owned().into(), host: self.host.map(|host| host.into_owned().into()), ..self }
    }
}

pub fn peel<'a>(written: &'a str, times: &mut TimeReader) -> Peeled<'a> {
    peel_layers(written, Peeled::default(), times, MAX_LAYERS)
}

/// For a line that has come out of an envelope.
pub fn peel_within<'a>(text: &'a str, labels: &'a Labels, times: &mut TimeReader) -> Peeled<'a> {
    let host = labels.host.as_deref().map(Into::into);
    peel_layers(text, Peeled { outer_time: labels.time, host, tag: labels.tag, ..Peeled::default() }, times, MAX_LAYERS)
}

fn peel_layers<'a>(mut text: &'a str, mut found: Peeled<'a>, times: &mut TimeReader, layers: usize) -> Peeled<'a> {
    for layers_left in (0..layers).rev() {
        if let Some(rest) = prefixes::strip(text, &mut found, times) {
            text = rest;
        } else if let Some(decoded) = encoded::decode(text, &mut found) {
            return peel_layers(&decoded, found, times, layers_left).into_owned();
        } else {
            break;
        }
    }
    Peeled { text: text.into(), ..found }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"2024-06-11T09:14:02.118+0200 [INFO]  client: note: msg="a, b""#;

    fn peeled(text: &str) -> Peeled<'_> {
        peel(text, &mut TimeReader::default())
    }

    #[test]
    fn wrappers_peel_in_any_combination() {
        let docker = serde_json::json!({"log": format!("{LINE}\n"), "time": "2024-06-11T07:14:02.2Z"}).to_string();
        for text in [
            format!("> > Jun  1 07:14:02 node-7 nomad[812]:     {LINE}"),
            format!("2024-06-11T07:14:02.1234567Z \x1b[36mnomad-1  | \x1b[0m{LINE}"),
            format!("/var/log/nomad.log.2:5120:août 11 07:14:02 node-7 start.sh: {LINE}"),
            format!("> {docker}"),
            format!("1718090042119,\"{}\"", LINE.replace('"', "\"\"")),
        ] {
            assert_eq!(peeled(&text).text.trim(), LINE, "{text}");
        }
    }

    #[test]
    fn table_rows_and_levant_lines_are_not_wrappers() {
        for text in [
            "2024-06-11T07:14:02Z  Restarting  Task restarting in 0s",
            "2024-06-11T07:14:02Z  Killing     Vault: failed",
            "Jun 11, '24 09:14:02 +0200 | Terminated | Exit Code: 3",
            "Time | Type | Description",
            "2024-06-11T09:14:02+02:00 |INFO| levant/deploy: triggering a deployment",
            "  | 1 error occurred:",
            "healthy_deadline = [5m]",
        ] {
            assert_eq!(peeled(text).text, text);
        }
    }

    #[test]
    fn a_journal_prefix_gives_host_program_and_a_time_without_year() {
        let line = peeled("Jun 11 07:14:02 node-7 consul[77]: synced");
        assert_eq!(line.tag.word(), Some("consul"));
        assert_eq!(line.host.as_deref(), Some("node-7"));
        assert_eq!(line.outer_time.unwrap().anchor, crate::time::Anchor::NoYear);
    }
}
