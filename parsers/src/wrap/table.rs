//! The CSV and TSV exports of log stores. With its header an export is read by columns. Rows that were pasted without
//! it are known by their cells.

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::{Labels, Peeled};
use crate::gather::clip;
use crate::line::Line;
use crate::log;
use crate::neighbours::Tag;
use crate::time::{TimeReader, parse_stored_time};

const DELIMITERS: [u8; 4] = *b",;\t|";

const LINE_COLUMNS: [&str; 12] = [
    "raw",
    "message",
    "line",
    "syslogmessage",
    "textpayload",
    "jsonpayload.message",
    "logentry",
    "logmessage",
    "content",
    "msg",
    "log",
    "body",
];
const TIME_COLUMNS: [&str; 5] = ["time", "timestamp", "date", "timegenerated", "tsns"];
const HOST_COLUMNS: [&str; 5] = ["host", "hostname", "host.name", "host.hostname", "computer"];
const PROGRAM_COLUMNS: [&str; 5] = ["processname", "process.name", "syslog_identifier", "program", "appname"];

/// The columns of an export.
pub struct Table {
    delimiter: u8,
    width: usize,
    line: usize,
    time: Option<usize>,
    host: Option<usize>,
    program: Option<usize>,
}

pub enum Row {
    Whole(String, Labels),
    /// A quoted cell goes on in the next line.
    Open,
    Other,
}

impl Table {
    /// A title or Excel's `sep=` may come before the header.
    pub const LAST_HEADER_LINE: u64 = 8;

    /// If the line with this number is a header.
    pub fn starting_at(number: u64, header: &str) -> Option<Self> {
        if number > Self::LAST_HEADER_LINE {
            return None;
        }
        let is_near = |delimiter: &u8| header.len() < 8 << 10 && header.as_bytes().contains(delimiter);
        let may_be_header = !header.contains(['{', '=']) && !log::has_date(header.trim_start());
        DELIMITERS.into_iter().filter(|delimiter| may_be_header && is_near(delimiter)).find_map(|delimiter| {
            let plain = |name: &String| {
                name.split(['[', '(']).next().unwrap_or("").trim().trim_start_matches(['@', '_']).to_lowercase()
            };
            let names: Vec<_> = cells(header, delimiter)?.iter().map(plain).collect();
            let column = |known: &[&str]| known.iter().find_map(|known| names.iter().position(|name| name == known));
            let (time, host) = (column(&TIME_COLUMNS), column(&HOST_COLUMNS));
            // The web UI's table of node events has a time and a message too.
            let is_export = time.or(host).is_some() && column(&["subsystem"]).is_none();
            let line = column(&LINE_COLUMNS).filter(|_| is_export)?;
            Some(Self { delimiter, width: names.len(), line, time, host, program: column(&PROGRAM_COLUMNS) })
        })
    }

    pub fn row(&self, text: &str) -> Row {
        let Some(mut cells) = cells(text, self.delimiter) else { return Row::Open };
        // A script that quotes nothing leaves delimiters in the last cell.
        if cells.len() > self.width && self.line + 1 == self.width {
            let rest = cells.split_off(self.line).join(&char::from(self.delimiter).to_string());
            cells.push(rest);
        }
        let cell = |column: Option<usize>| cells.get(column?).map(|cell| cell.trim()).filter(|cell| !cell.is_empty());
        let is_time = |cell: &str| cell.len() <= 48 && cell.contains(|c: char| c.is_ascii_digit());
        if cells.len() != self.width || !cell(self.time).is_none_or(is_time) {
            return Row::Other;
        }
        let labels = Labels {
            time: cell(self.time).and_then(parse_stored_time),
            host: cell(self.host).map(Into::into),
            tag: cell(self.program).map(Tag::of).unwrap_or_default(),
        };
        Row::Whole(cells.swap_remove(self.line), labels)
    }
}

/// The line in a row that has no header above it.
pub(super) fn decode(text: &str, found: &mut Peeled<'_>) -> Option<String> {
    const LONGEST_ROW: usize = 64 << 10;
    let first_mark = clip(text, 64).bytes().find(|byte| matches!(byte, b'[' | b'{') || DELIMITERS.contains(byte));
    let is_quoted = text.starts_with('"');
    let is_record_or_json = matches!(first_mark, Some(b'[' | b'{')) && !is_quoted;
    // The elements of a JSON list are quoted too, but are indented or end in a comma.
    let is_element = || text.trim_start().starts_with('"') && (!is_quoted || text.ends_with("\","));
    if is_record_or_json || is_element() || text.len() > LONGEST_ROW {
        return None;
    }
    DELIMITERS.into_iter().find_map(|delimiter| {
        let starts_quotes = |at: usize| text.as_bytes().get(at + 1) == Some(&b'"');
        let has_quoted_cell = is_quoted || memchr::memchr_iter(delimiter, text.as_bytes()).any(starts_quotes);
        let is_time = |cell: &str| parse_stored_time(cell.trim_matches('"')).is_some();
        // Tabs and bars also part the cells of the web UI's tables.
        let may_start_with_time = first_mark == Some(delimiter)
            && matches!(delimiter, b',' | b';')
            && text.split(char::from(delimiter)).take(3).any(is_time);
        if !has_quoted_cell && !may_start_with_time {
            return None;
        }
        let mut cells = cells(text, delimiter).or_else(|| cells(&format!("{text}\""), delimiter))?;
        let time = cells.iter().take(3).find_map(|cell| parse_stored_time(cell));
        let is_quoted_record = |cell: &String| {
            let is_whole = || {
                let quoted = format!("\"{}", cell.replace('"', "\"\""));
                text.split_once(&quoted).is_some_and(|(_, rest)| matches!(rest.as_bytes(), [] | [b'"', ..]))
            };
            log::find(&Line::bare(0, cell), &mut TimeReader::default()).is_some() && is_whole()
        };
        let longest = || (0..cells.len()).max_by_key(|at| cells[*at].len());
        let line =
            cells.iter().position(is_quoted_record).or_else(|| time.filter(|_| may_start_with_time).and(longest()))?;
        found.outer_time = time.or(found.outer_time);
        Some(cells.swap_remove(line))
    })
}

/// `None` if the row ends inside quotes.
fn cells(row: &str, delimiter: u8) -> Option<Vec<String>> {
    let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
    let (row, mut cell, mut cells) = ([row.as_bytes(), b"\n"].concat(), vec![0; row.len() + 2], Vec::new());
    let mut rest = &row[..];
    loop {
        let (ReadFieldResult::Field { record_end }, taken, len) = reader.read_field(rest, &mut cell) else {
            // The reader passes over a blank row.
            return row.trim_ascii().is_empty().then_some(cells);
        };
        cells.push(String::from_utf8_lossy(&cell[..len]).into_owned());
        rest = &rest[taken..];
        if record_end {
            return Some(cells);
        }
    }
}
