//! Tables whose cells are found by the names in their header.

/// The column names that hold a space, for a paste that lost its padding.
const TWO_WORDS: [&str; 14] = [
    "Task Group",
    "Node ID",
    "Node Name",
    "Node Pool",
    "Eval ID",
    "Job ID",
    "Job Version",
    "Auto Revert",
    "Progress Deadline",
    "Triggered By",
    "Placement Failures",
    "Last Event",
    "Submit Date",
    "Created At",
];

/// Splits off the first cell, which a tab or two spaces end.
pub fn first_cell(text: &str) -> (&str, &str) {
    let bytes = text.as_bytes();
    let end = (0..bytes.len()).find(|&at| matches!(bytes[at..], [b'\t', ..] | [b' ', b' ', ..])).unwrap_or(bytes.len());
    (text[..end].trim_end(), text[end..].trim_start())
}

pub fn is_padded(text: &str) -> bool {
    !first_cell(text).1.is_empty()
}

fn padded_cells(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (cell, rest) = first_cell(text);
        text = rest;
        (!cell.is_empty()).then_some(cell)
    })
}

pub struct Columns {
    /// Each name, and the character at which it starts.
    names: Vec<(String, usize)>,
    padded: bool,
}

pub struct Row<'a> {
    columns: &'a Columns,
    cells: Vec<&'a str>,
}

impl Columns {
    pub fn of_header(header: &str) -> Self {
        let padded = is_padded(header);
        let (mut names, mut rest) = (Vec::new(), header);
        while !rest.is_empty() {
            let name = if padded {
                first_cell(rest).0
            } else {
                let known = TWO_WORDS.into_iter().find(|name| rest.starts_with(name));
                known.or_else(|| rest.split(' ').next()).unwrap_or(rest)
            };
            names.push((name.to_owned(), header.len() - rest.len()));
            rest = rest[name.len()..].trim_start();
        }
        Self { names, padded }
    }

    pub fn has(&self, wanted: &[&str]) -> bool {
        wanted.iter().all(|wanted| self.names.iter().any(|(name, _)| name == wanted))
    }

    pub fn row<'a>(&'a self, text: &'a str) -> Row<'a> {
        let count = self.names.len();
        let mut cells: Vec<_> =
            if self.padded { padded_cells(text).take(count + 1).collect() } else { text.splitn(count, ' ').collect() };
        if self.padded && cells.len() != count {
            cells = self.by_position(text).unwrap_or(cells);
        }
        Row { columns: self, cells }
    }

    /// For a row with an empty cell, or with padding inside one, that still lines up with the header.
    fn by_position<'a>(&self, text: &'a str) -> Option<Vec<&'a str>> {
        let byte_at = |column: usize| text.char_indices().nth(column).map_or(text.len(), |(at, _)| at);
        let starts: Vec<_> = self.names.iter().map(|(_, column)| byte_at(*column)).chain([text.len()]).collect();
        let lines_up = starts.iter().all(|&at| at == 0 || at == text.len() || text[..at].ends_with("  "));
        lines_up.then(|| starts.windows(2).map(|pair| text[pair[0]..pair[1]].trim()).collect())
    }
}

impl<'a> Row<'a> {
    /// `None` if the table has no such column or the cell is empty.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        let at = self.columns.names.iter().position(|(known, _)| known == name)?;
        self.cells.get(at).copied().filter(|cell| !cell.is_empty() && *cell != "<none>")
    }

    pub fn parse<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    /// For a column that is printed only when some row has other than the default.
    pub fn optional<T: std::str::FromStr + Default>(&self, name: &str) -> Option<T> {
        if !self.columns.has(&[name]) || self.get(name) == Some("N/A") { Some(T::default()) } else { self.parse(name) }
    }
}
