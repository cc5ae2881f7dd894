//! Reading one file. A file that is refused is read to its end, so that one message names all that it needs.

use super::layout::Layout;
use super::line::{Fault, Line};
use super::meanings::Role;
use super::rows::{FileReader, NO_ID};
use crate::audit::proof::{LedgerFile, Row};
use crate::input::is_same_name;
use crate::payment::Kind;

const MOST_WORDS_NAMED: usize = 12;

/// The first example of each fault, and of each unknown word.
#[derive(Default)]
struct Complaints {
    seen: Vec<(Fault, String)>,
    lines: Vec<String>,
}

impl Complaints {
    fn note(&mut self, line: Line, fault: Fault) {
        let is_a_word = matches!(fault.0, Role::Status | Role::Type);
        let word = line.text(fault.0).filter(|_| is_a_word).unwrap_or_default();
        let earlier = || self.seen.iter().filter(|(seen, _)| *seen == fault);
        if earlier().count() < MOST_WORDS_NAMED
            && !earlier().any(|(_, seen)| is_same_name(seen, word))
        {
            self.seen.push((fault, word.into()));
            self.lines.push(located(line, &line.complaint(fault)));
        }
    }
}

fn located(line: Line, complaint: &str) -> String {
    format!("line {}: {complaint}", line.cells.line)
}

impl FileReader<'_> {
    /// Strikes the columns that this file has from `unseen`.
    pub fn read(
        &self,
        unseen: &mut Vec<&str>,
        visit: &mut dyn FnMut(Row<'_>),
    ) -> Result<LedgerFile, String> {
        let (mut complaints, mut faults) = (Complaints::default(), Vec::new());
        let (mut file, mut bare_sum, mut has_rows) = (self.describe(None), None, false);
        let read = self.each_line(|line, is_new_layout| {
            if is_new_layout {
                file = self.describe(Some(line));
                unseen.retain(|wanted| !line.cells.names().any(|name| is_same_name(name, wanted)));
                if complaints.lines.is_empty() {
                    let doubts = line.layout.doubts.iter();
                    complaints.lines = doubts.map(|doubt| located(line, doubt)).collect();
                }
            }
            if line.is_labelled_total() {
                return;
            }
            if line.is_bare_sum() && !line.is_skipped() {
                bare_sum.get_or_insert_with(|| located(line, &line.complaint((Role::Id, NO_ID))));
                return;
            }
            // Only at the end can it be taken for a total.
            let earlier_sum = bare_sum.take().filter(|_| complaints.lines.is_empty());
            complaints.lines.extend(earlier_sum);
            has_rows = true;
            self.visit_row(line, &mut faults, visit);
            for fault in faults.drain(..) {
                complaints.note(line, fault);
            }
        });
        let mut lines = complaints.lines;
        lines.extend(bare_sum.filter(|_| !has_rows));
        lines.extend(read.err().map(|error| error.to_string()));
        match lines.len() {
            0 => Ok(file),
            1 => Err(lines.concat()),
            _ => Err(format!(
                "it cannot be read without more options:\n  {}",
                lines.join("\n  ")
            )),
        }
    }

    fn describe(&self, line: Option<Line>) -> LedgerFile {
        let layout = line.map(|line| line.layout);
        let (options, export) = (self.options, layout.and_then(|layout| layout.export));
        let lists = match (export, &options.types[..]) {
            // No option gives an export rows that it never has.
            (Some(export), _) => options.listed_among(&export.lists),
            (None, []) => Kind::ALL.into(),
            (None, types) => types.into(),
        };
        let states_zone =
            |layout: &Layout| layout.zone.is_some() || layout.position(Role::TimeZone).is_some();
        LedgerFile {
            name: self.file.name.clone(),
            export: export.map(|export| export.name.clone()),
            layout: line.map_or(0, Line::layout_mark),
            lists,
            are_types_stated: !options.types.is_empty(),
            is_zone_stated: options.time_zone.is_some() || layout.is_some_and(states_zone),
            is_currency_assumed: export.is_some_and(|it| it.currency.is_some())
                && options.currency.is_none(),
            is_listing: false,
            is_dated_late: export.is_some_and(|export| export.is_dated_late),
            may_change_rows: export.is_none_or(|export| export.may_change_rows),
            has_only_settled: (export.zip(layout))
                .is_some_and(|(export, it)| export.has_only_settled(&it.names)),
        }
    }
}
