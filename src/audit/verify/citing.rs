//! The evidence that a finding cites.

use itertools::{Itertools, chain};

use crate::audit::proof::{KeyHistory, LedgerFile, Payment, RowStatus};
use crate::audit::report::{CitedRow, Finding, FindingKind};
use crate::payment::{Source, Status};

/// Of a finding's offsets, payment ids and rows.
pub const MOST_CITED: usize = 10;

/// `source` is the one record that it is about. Otherwise all the key's records are cited.
pub fn cite(
    kind: FindingKind,
    detail: String,
    history: &KeyHistory<'_>,
    source: Option<Source>,
    files: &[LedgerFile],
) -> Finding {
    let (account, key) = history.names();
    let payments = &history.own.payments;
    let booked = payments.iter().filter_map(|it| it.row.ids().next());
    let payment_ids = chain!(history.told_id(), history.payment_ids(), booked).unique();
    let sources = history.deliveries.iter().map(|delivered| delivered.source);
    let sources = sources.filter(|_| source.is_none()).chain(source);
    let row = |Payment { row, status, .. }: &Payment<'_>| CitedRow {
        file: files[row.file as usize].name.clone(),
        line: row.line,
        id: row.id.into(),
        money: row.money.map(Into::into),
        status: match status {
            status if !status.is_live() => Status::Failed,
            RowStatus::Succeeded => Status::Succeeded,
            _ => Status::Pending,
        },
    };
    let reference = match history.command {
        Some((_, asked)) => asked.reference,
        None => payments.first().and_then(|it| it.row.references[0]),
    };
    Finding {
        kind,
        account: account.map(Into::into),
        idempotency_key: key.map(Into::into),
        detail,
        command_kind: history.kind(),
        money: history.money().map(Into::into),
        reference: reference.map(Into::into),
        status: history.status(),
        payment_ids: payment_ids.take(MOST_CITED).map_into().collect(),
        offsets: sources.take(MOST_CITED).map(offset_text).collect(),
        ledger_rows: payments.iter().take(MOST_CITED).map(row).collect(),
    }
}

pub fn offset_text(Source { partition, offset }: Source) -> String {
    format!("{partition}/{offset}")
}

pub fn outcome_text(status: Status, payment_id: Option<&str>) -> String {
    payment_id.map_or_else(|| status.to_string(), |id| format!("{status} as {id}"))
}
