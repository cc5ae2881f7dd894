//! The evidence that a finding cites.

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
    let (asked, payments) = (
        history.command.map(|(_, asked)| asked),
        &history.own.payments,
    );
    let said = history
        .belief
        .and_then(|belief| belief.payment_id)
        .into_iter();
    let booked = payments
        .iter()
        .flat_map(|payment| payment.row.ids().take(1));
    let mut payment_ids: Vec<String> = Vec::new();
    for id in said.chain(history.payment_ids()).chain(booked) {
        if payment_ids.len() < MOST_CITED && !payment_ids.iter().any(|known| known == id) {
            payment_ids.push(id.into());
        }
    }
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
    let reference = asked.and_then(|asked| asked.reference);
    Finding {
        kind,
        account: account.map(Into::into),
        idempotency_key: key.map(Into::into),
        detail,
        command_kind: history.kind(),
        money: history.money().map(Into::into),
        reference: (reference
            .or_else(|| payments.first()?.row.references[0].filter(|_| asked.is_none())))
        .map(Into::into),
        status: history.status(),
        payment_ids,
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
