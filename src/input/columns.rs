//! Finding a table's header and separator, and matching its column names.

use super::InputError;

/// What counts in a name: neither letter case, spaces nor punctuation.
pub fn letters(name: &str) -> impl Iterator<Item = char> {
    let letters = name.chars().filter(|letter| letter.is_alphanumeric());
    letters.flat_map(char::to_lowercase)
}

pub fn is_same_name(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// The known name that this is a spelling of.
pub fn known_name<'a>(spelling: &str, known: &[&'a str]) -> Option<&'a str> {
    let exact = known.iter().find(|name| **name == spelling);
    let found = exact.or_else(|| known.iter().find(|name| is_same_name(name, spelling)));
    found.copied()
}

pub fn csv_reader(separator: u8) -> csv::ReaderBuilder {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator);
    builder.has_headers(false).flexible(true);
    builder
}

pub struct Header<'a> {
    pub separator: u8,
    /// How many records, such as a title, come before it.
    pub records_above: usize,
    /// As they are written.
    pub spellings: Vec<String>,
    pub names: Vec<Option<&'a str>>,
}

impl<'a> Header<'a> {
    /// The header is the first of the records that name the most known columns, and two at least.
    /// Where no names are known, any filled cell counts as one.
    pub fn find(head: &[u8], known: &[&'a str]) -> Result<Self, InputError> {
        const MOST_RECORDS_ABOVE: usize = 100;
        let candidates = b",;\t".iter().flat_map(|&separator| {
            let records = csv_reader(separator).from_reader(head).into_byte_records();
            let records = records.map_while(Result::ok).take(MOST_RECORDS_ABOVE + 1);
            records.enumerate().map(move |(records_above, record)| {
                let spell = |cell| String::from_utf8_lossy(cell).trim().to_owned();
                let spellings: Vec<_> = record.iter().map(spell).collect();
                let names = spellings.iter().map(|it| known_name(it, known)).collect();
                Self {
                    separator,
                    records_above,
                    spellings,
                    names,
                }
            })
        });
        let count = |header: &Self| match known {
            [] => header.spellings.iter().filter(|it| !it.is_empty()).count(),
            _ => header.known().count(),
        };
        let header = candidates
            .filter(|header| count(header) >= 2)
            .min_by_key(|header| std::cmp::Reverse(count(header)))
            .ok_or_else(|| {
                InputError::Layout(format!(
                    "found neither a JSON object on each line, nor a header row with commas, \
                     semicolons or tabs between columns such as {}",
                    known[..known.len().min(5)].join(", ")
                ))
            })?;
        let is_repeated = |name: &&str| header.known().filter(|other| other == name).count() > 1;
        if let Some(name) = header.known().find(is_repeated) {
            let cause = format!("the header has two {name} columns");
            return Err(InputError::Layout(cause));
        }
        Ok(header)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|column| *column == Some(name))
    }

    fn known(&self) -> impl Iterator<Item = &'a str> {
        self.names.iter().flatten().copied()
    }
}
