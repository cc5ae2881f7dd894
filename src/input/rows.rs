//! A file as a stream of rows, in bounded memory.

use std::borrow::Cow;
use std::io::{Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::InputError;
use super::cells::{Cells, Fields, Value, plain_members};
use super::columns::{Header, csv_reader, known_name};
use super::recorder::Recorder;
use crate::payment::json::Members;

const HEAD_BYTES: u64 = 64 * 1024;
const IS_AN_ARRAY: &str = "this is a JSON array: put one object on each line, as jq -c '.[]' does";
/// What databases and spreadsheets export in place of nothing. Never a key that rows could share.
const EMPTY_WORDS: [&str; 6] = ["", "null", "\\N", "n/a", "#n/a", "nan"];

pub struct Rows<'a> {
    reader: csv::Reader<Recorder<'a>>,
    pub(super) record: csv::StringRecord,
    known: &'a [&'a str],
    /// `None` for JSON Lines.
    pub(super) header: Option<Header<'a>>,
    records_read: usize,
    /// The last record as it is written, with the line breaks around it.
    written: String,
    /// The line on which `written` begins.
    line: u64,
    follows_carriage_return: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Header,
    Data,
    /// A title or an empty row.
    Decoration,
}

pub struct Row<'a> {
    /// Where the row begins, counted from 1.
    pub line: u64,
    /// Without a table's empty cells and unknown columns. Known names are in their known spelling.
    pub(super) fields: Fields<'a>,
}

impl<'a> Row<'a> {
    /// A known field as text, or `None` if it is absent or blank. A number comes as it is written.
    pub fn get(&self, name: &str) -> Option<Cow<'a, str>> {
        let mut named = self.fields.iter().filter(|field| field.0 == name);
        named.find_map(|field| field.1.text())
    }
}

impl<'a> Rows<'a> {
    /// `known` are the names of the columns that matter, the most usual first.
    pub fn open(file: impl Read + 'a, known: &'a [&'a str]) -> Result<Self, InputError> {
        let mut text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file);
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let header = match head.trim_ascii_start().first() {
            None | Some(b'{') => None,
            Some(b'[') => Some(
                Header::find(&head, known).map_err(|_| InputError::Layout(IS_AN_ARRAY.into()))?,
            ),
            Some(_) => Some(Header::find(&head, known)?),
        };
        let recorder = Recorder::new(Cursor::new(head).chain(text));
        // The lines of JSON Lines are taken from the recorder itself.
        let reader = csv_reader(header.as_ref().map_or(b',', |header| header.separator))
            .buffer_capacity(HEAD_BYTES as usize)
            .from_reader(recorder);
        Ok(Self {
            reader,
            record: csv::StringRecord::new(),
            known,
            header,
            records_read: 0,
            written: String::new(),
            line: 1,
            follows_carriage_return: false,
        })
    }

    /// A table's columns that are not read, as they are written.
    pub fn unknown_columns(&self) -> Vec<String> {
        let columns = (self.header.iter()).flat_map(|it| it.spellings.iter().zip(&it.names));
        let unknown = columns.filter(|(spelling, name)| name.is_none() && !spelling.is_empty());
        unknown.map(|(spelling, _)| spelling.clone()).collect()
    }

    /// After an [`InputError::Line`], reading can go on with the next row.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, InputError> {
        self.advance_to_data()?.then(|| self.row()).transpose()
    }

    /// Whether there is another row.
    fn advance_to_data(&mut self) -> Result<bool, InputError> {
        while let Some(role) = self.advance()? {
            if role == Role::Data {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves to the next record of any role. At the end, `written` holds the last empty lines.
    pub(super) fn advance(&mut self) -> Result<Option<Role>, InputError> {
        self.line += self.count_line_breaks(&self.written);
        self.follows_carriage_return = self.written.ends_with('\r');
        self.written.clear();

        let (found, bytes) = if self.header.is_some() {
            let start = self.reader.position().byte();
            let found = self.reader.read_record(&mut self.record);
            let length = (self.reader.position().byte() - start) as usize;
            (found, self.reader.get_mut().take_bytes(length))
        } else {
            match self.reader.get_mut().take_line() {
                Ok(line) => (Ok(line.iter().any(|byte| !b"\r\n".contains(byte))), line),
                Err(error) => (Err(error.into()), &[][..]),
            }
        };
        let text = str::from_utf8(bytes);
        let is_text = text.is_ok();
        self.written
            .push_str(&text.map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed));
        self.records_read += 1;
        match found {
            Ok(true) if is_text => Ok(Some(self.role())),
            Ok(false) => Ok(None),
            Err(error) if error.is_io_error() => {
                let line = self.first_line();
                Err(InputError::Layout(format!("line {line}: {error}")))
            }
            _ => Err(self.error("is not UTF-8 text: save the file as UTF-8")),
        }
    }

    fn role(&self) -> Role {
        let cells = || self.record.iter().map(str::trim);
        // Files that were joined have the header, and its byte order mark, more than once.
        let names = || cells().map(|cell| cell.trim_matches(['\u{feff}', '"']));
        match &self.header {
            None if self.written.trim_start().is_empty() => Role::Decoration,
            None => Role::Data,
            _ if cells().all(str::is_empty) => Role::Decoration,
            Some(header) if self.records_read <= header.records_above => Role::Decoration,
            Some(header) if cells().eq(&header.spellings) || names().eq(&header.spellings) => {
                Role::Header
            }
            _ => Role::Data,
        }
    }

    /// Like [`Self::next_row`], for a caller that finds its columns itself.
    pub fn next_cells(&mut self) -> Result<Option<Cells<'_>>, InputError> {
        if !self.advance_to_data()? {
            return Ok(None);
        }
        let fields = match &self.header {
            Some(header) => self.table_cells(header).map(|cells| {
                let names = header.spellings.iter().map(|name| name.as_str().into());
                names.zip(cells.map(Value::Cell)).collect()
            }),
            None => self.members(),
        };
        Ok(Some(Cells {
            line: self.first_line(),
            fields: fields.map_err(|cause| self.error(cause))?,
        }))
    }

    pub(super) fn row(&self) -> Result<Row<'_>, InputError> {
        let fields = match &self.header {
            Some(header) => self.cell_fields(header),
            None => self.json_fields(),
        };
        Ok(Row {
            line: self.first_line(),
            fields: fields.map_err(|cause| self.error(cause))?,
        })
    }

    fn members(&self) -> Result<Fields<'_>, String> {
        if let Some(members) = plain_members(self.written().1) {
            return Ok(members);
        }
        let Members(members) = Members::parse(self.written().1).map_err(|cause| {
            let cause = cause.replace(" at line 1 column", " at column");
            format!("{cause} (each line must hold one whole object)")
        })?;
        let fields = (members.into_iter()).map(|(name, value)| (name, Value::Json(value.get())));
        Ok(fields.collect())
    }

    fn json_fields(&self) -> Result<Fields<'_>, String> {
        let mut fields = self.members()?;
        for (name, _) in &mut fields {
            if let Some(known) = known_name(name, self.known) {
                *name = known.into();
            }
        }
        Ok(fields)
    }

    fn cell_fields(&self, header: &Header<'a>) -> Result<Fields<'_>, String> {
        let cells = header.names.iter().zip(self.table_cells(header)?);
        let filled = cells.filter(|(_, cell)| !cell.is_empty());
        let known = filled.filter_map(|(name, cell)| Some(((*name)?.into(), Value::Cell(cell))));
        Ok(known.collect())
    }

    /// The record's cells, trimmed, and then empty ones without end.
    fn table_cells(&self, header: &Header) -> Result<impl Iterator<Item = &str>, String> {
        // A stray quotation mark would silently swallow the rows after it.
        let is_enclosed = |cell: &str| {
            self.written
                .contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
        };
        let is_unclosed = |cell: &str| cell.contains(['\r', '\n']) && !is_enclosed(cell);
        if self.record.iter().any(is_unclosed) {
            return Err("has a quotation mark that is not closed".into());
        }
        let is_empty = |cell: &str| EMPTY_WORDS.iter().any(|it| cell.eq_ignore_ascii_case(it));
        let cells = self.record.iter().map(str::trim);
        let cells = cells.map(move |cell| if is_empty(cell) { "" } else { cell });
        let mut extra_cells = cells.clone().skip(header.names.len());
        if extra_cells.any(|cell| !cell.is_empty()) {
            let advice = "put quotation marks around a value that holds the separator";
            return Err(format!("has more cells than the header: {advice}"));
        }
        Ok(cells.chain(std::iter::repeat("")))
    }

    /// The line breaks before the record, its text, and the line break after it.
    pub(super) fn written(&self) -> (&str, &str, &str) {
        let rest = self.written.trim_start_matches(['\r', '\n']);
        let text = rest.trim_end_matches(['\r', '\n']);
        let before = &self.written[..self.written.len() - rest.len()];
        (before, text, &rest[text.len()..])
    }

    fn first_line(&self) -> u64 {
        self.line + self.count_line_breaks(self.written().0)
    }

    /// `text` begins where `written` does, which can be between the halves of a CRLF.
    fn count_line_breaks(&self, text: &str) -> u64 {
        let bytes = text.as_bytes();
        let begins_a_break = |&index: &usize| match index {
            _ if bytes[index] == b'\r' => true,
            0 => !self.follows_carriage_return,
            _ => bytes[index - 1] != b'\r',
        };
        let breaks = memchr::memchr2_iter(b'\r', b'\n', bytes);
        breaks.filter(begins_a_break).count() as u64
    }

    fn error(&self, cause: impl Into<String>) -> InputError {
        InputError::Line {
            line: self.first_line(),
            cause: cause.into(),
        }
    }
}
