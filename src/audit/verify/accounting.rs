//! Says what became of every row of the ledger.

use std::collections::BTreeMap;

use crate::audit::proof::{LedgerFile, Row};
use crate::audit::report::{CurrencySum, FileSummary, RowCount, RowUse, Sum};
use crate::payment::Currency;

#[derive(Default)]
pub struct Accounting {
    /// A row may have no amount.
    sums: BTreeMap<(RowUse, Option<Currency>), Sum>,
    /// For each file, the rows that were used and those that were left out.
    files: BTreeMap<u32, [u64; 2]>,
}

impl Accounting {
    pub fn add(&mut self, row: &Row<'_>, usage: RowUse) {
        let currency = row.money.map(|money| money.currency);
        let sum = self.sums.entry((usage, currency)).or_default();
        *sum += Sum::of(row.money.map_or(0, |money| money.amount));
        self.files.entry(row.file).or_default()[usize::from(usage.is_left_out())] += 1;
    }

    pub fn merge(&mut self, other: Self) {
        for (place, sum) in other.sums {
            *self.sums.entry(place).or_default() += sum;
        }
        for (file, [used, left_out]) in other.files {
            let counts = self.files.entry(file).or_default();
            *counts = [counts[0] + used, counts[1] + left_out];
        }
    }

    pub fn counts(&self) -> Vec<RowCount> {
        let mut counts: Vec<RowCount> = Vec::new();
        for (&(usage, currency), &sum) in &self.sums {
            let mut row = (counts.pop_if(|it| it.usage == usage)).unwrap_or(RowCount {
                usage,
                is_left_out: usage.is_left_out(),
                count: 0,
                sums: Vec::new(),
            });
            row.count += sum.count;
            (row.sums).extend(currency.map(|currency| CurrencySum { currency, sum }));
            counts.push(row);
        }
        counts
    }

    pub fn summaries(&self, files: &[LedgerFile]) -> Vec<FileSummary> {
        let summary = |(place, file): (u32, &LedgerFile)| {
            let [rows, left_out] = self.files.get(&place).copied().unwrap_or_default();
            FileSummary {
                file: file.name.clone(),
                export: file.export.clone(),
                rows,
                left_out,
            }
        };
        (0..).zip(files).map(summary).collect()
    }
}
