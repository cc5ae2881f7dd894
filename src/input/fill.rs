//! Writing a key and a date into each row that lacks them.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;

use jiff::Timestamp;
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::cells::Value;
use super::columns::Header;
use super::commands::{COLUMNS, CREATED_AT, KEY};
use super::rows::Role;
use super::{InputError, Row, Rows};
use crate::payment::json::ObjectWriter;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Filled {
    pub keys: u64,
    pub dates: u64,
}

/// Replaces the file in one step, and only if a row lacked something.
pub fn fill(path: &Path, now: Timestamp) -> Result<Filled, InputError> {
    // A link must go on pointing at the file, or the file would later get other keys.
    let path = path.canonicalize()?;
    let mut file = File::options().read(true).write(true).open(&path)?;
    let Some(folder) = path.parent().filter(|_| path.is_file()) else {
        return Err(InputError::Layout("is not a regular file".into()));
    };
    let replacement = NamedTempFile::new_in(folder)?;
    let permissions = file.metadata()?.permissions();
    replacement.as_file().set_permissions(permissions)?;
    let mut out = Encoder::like(&mut file, replacement.as_file())?;
    let filled = copy_filling(Rows::open(file, &COLUMNS)?, &mut out, &now.to_string())?;
    out.finish()?;
    if filled != Filled::default() {
        replacement.persist(&path).map_err(io::Error::from)?;
        // Keys that were published must not vanish in a power cut.
        File::open(folder)?.sync_all()?;
    }
    Ok(filled)
}

fn copy_filling(mut rows: Rows, out: &mut Encoder, now: &str) -> Result<Filled, InputError> {
    let mut filled = Filled::default();
    while let Some(role) = rows.advance()? {
        let mut additions = Vec::new();
        let mut rewritten = None;
        if role == Role::Data {
            let row = rows.row()?;
            if row.get(KEY).is_none() {
                additions.push((KEY, Uuid::new_v4().to_string()));
                filled.keys += 1;
            }
            if row.get(CREATED_AT).is_none() {
                additions.push((CREATED_AT, now.to_owned()));
                filled.dates += 1;
            }
            if !additions.is_empty() {
                rewritten = Some(match &rows.header {
                    Some(header) => fill_cells(&rows, header, &additions),
                    None => fill_object(&row, rows.written().1, &additions),
                });
            }
        } else if let (Role::Header, Some(header)) = (role, &rows.header) {
            additions.extend(new_columns(header).map(|name| (name, name.to_owned())));
            rewritten = Some(fill_cells(&rows, header, &additions));
        }
        let (before, text, after) = rows.written();
        out.write(&[before, rewritten.as_deref().unwrap_or(text), after])?;
    }
    out.write(&[rows.written().0])?;
    Ok(filled)
}

fn new_columns(header: &Header) -> impl Iterator<Item = &'static str> {
    ([KEY, CREATED_AT].into_iter()).filter(|name| header.position(name).is_none())
}

/// The other cells keep their quotation marks and spaces.
fn fill_cells(rows: &Rows, header: &Header, additions: &[(&str, String)]) -> String {
    let separator = char::from(header.separator);
    let mut rest = rows.written().1;
    let mut cells = Vec::new();
    for cell in &rows.record {
        // Quoting adds no separators, so the written cell holds as many as its value does.
        let inner = cell.matches(separator).count();
        let next = rest.match_indices(separator).nth(inner);
        let end = next.map_or(rest.len(), |(index, _)| index);
        cells.push(&rest[..end]);
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    cells.resize(header.names.len() + new_columns(header).count(), "");
    for (name, value) in additions {
        let earlier_new = new_columns(header).take_while(|new| new != name).count();
        let position = header.position(name);
        cells[position.unwrap_or(header.names.len() + earlier_new)] = value;
    }
    cells.join(&separator.to_string())
}

/// A member that is null or blank gets its value in place. An absent one goes at the end.
fn fill_object(row: &Row, text: &str, additions: &[(&str, String)]) -> String {
    let mut edits = Vec::new();
    let mut appended = Vec::new();
    let mut object = ObjectWriter::begin(&mut appended);
    for (name, value) in additions {
        match row.fields.iter().find(|field| field.0 == *name) {
            Some((_, Value::Json(blank))) => {
                let start = blank.as_ptr().addr() - text.as_ptr().addr();
                edits.push((start..start + blank.len(), format!("\"{value}\"")));
            }
            _ => object.text(name, value),
        }
    }
    if let Some(members @ [_, ..]) = appended.strip_prefix(b"{") {
        let end = text.trim_end().len() - 1;
        let comma = if row.fields.is_empty() { "" } else { "," };
        let members = String::from_utf8_lossy(members);
        edits.push((end..end, format!("{comma}{members}")));
    }
    edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
    let mut text = text.to_owned();
    for (range, replacement) in edits {
        text.replace_range(range, &replacement);
    }
    text
}

/// Writes text in the encoding, and with the byte order mark, that another file has.
struct Encoder<'a> {
    out: BufWriter<&'a File>,
    utf_16: Option<fn(u16) -> [u8; 2]>,
}

impl<'a> Encoder<'a> {
    fn like(original: &mut File, out: &'a File) -> io::Result<Self> {
        let mut mark = Vec::new();
        Read::by_ref(original).take(3).read_to_end(&mut mark)?;
        original.rewind()?;
        let utf_16: Option<fn(u16) -> [u8; 2]> = match mark[..] {
            [0xFF, 0xFE, ..] => Some(u16::to_le_bytes),
            [0xFE, 0xFF, ..] => Some(u16::to_be_bytes),
            _ => None,
        };
        let out = BufWriter::new(out);
        let mut encoder = Self { out, utf_16 };
        if utf_16.is_some() || mark == "\u{feff}".as_bytes() {
            encoder.write(&["\u{feff}"])?;
        }
        Ok(encoder)
    }

    fn write(&mut self, parts: &[&str]) -> io::Result<()> {
        parts.iter().try_for_each(|text| match self.utf_16 {
            Some(bytes) => text
                .encode_utf16()
                .try_for_each(|unit| self.out.write_all(&bytes(unit))),
            None => self.out.write_all(text.as_bytes()),
        })
    }

    fn finish(self) -> io::Result<()> {
        self.out.into_inner()?.sync_all()
    }
}
