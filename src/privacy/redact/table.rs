//! The tables of CLI text, whose headers say which cells are names.

use super::Redactor;

/// The header of the table that is being redacted.
#[derive(Default)]
pub(crate) struct Columns(Vec<String>);

/// Each cell with the padding after it.
fn cells(mut line: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let end = [line.find("  "), line.find('\t')].into_iter().flatten().min().unwrap_or(line.len());
        let (cell, rest) = line.split_at(end);
        line = rest.trim_start();
        (!cell.is_empty() || !rest.is_empty()).then(|| (cell, &rest[..rest.len() - line.len()]))
    })
}

impl Redactor {
    /// Takes the lines of one command's output in order. Cells stay in their columns where the stand-in fits.
    pub fn cli_line(&mut self, line: &str, columns: &mut Columns) -> String {
        let (indent, line) = line.split_at(line.len() - line.trim_start().len());
        let is_header = cells(line).nth(1).is_some()
            && cells(line).all(|(cell, _)| cell.starts_with(char::is_uppercase) && !cell.contains(['=', ':', '"']))
            && cells(line).any(|(cell, _)| matches!(cell, "ID" | "Task Group" | "Name" | "Time"));
        if is_header || line.is_empty() || line.contains(" = ") {
            columns.0 = if is_header { cells(line).map(|(cell, _)| cell.into()).collect() } else { Vec::new() };
        }
        if is_header {
            return format!("{indent}{line}");
        } else if cells(line).count() != columns.0.len() {
            return format!("{indent}{}", self.text(line));
        }
        let mut redacted = indent.to_owned();
        for ((cell, padding), column) in cells(line).zip(&columns.0) {
            let new = match &**column {
                "Task Group" | "Job ID" | "Namespace" => self.name(cell),
                "Node Name" => self.host(cell),
                "ID" | "Name" if self.known.has(super::launcher_id(cell)) => self.name(cell),
                _ => self.text(cell),
            };
            let room = (cell.len() + padding.len()).saturating_sub(new.len()).max(2);
            redacted += &new;
            redacted += &if padding.starts_with(' ') { " ".repeat(room) } else { padding.into() };
        }
        redacted
    }
}
