//! Gives a history and an export to the code behind `verify` and `resolve`.

use clap::Parser;
use payonce::audit::compare::Comparison;
use payonce::audit::ledger::{Ledger, LedgerOptions};
use payonce::audit::proof::{
    Asked, Delivered, Fact, Journalled, Obstacle, OpenKey, Proof, Seen, SettlingTerms, Terms,
};
use payonce::audit::report::Report;
use payonce::audit::verify::{Basis, ReplyCheck};
use payonce::audit::{AuditError, open_keys, verify};
use payonce::payment::{Fingerprint, KeyId, Source, Status};

use crate::export::Export;
use crate::history::{History, Key, LANDS_WITHIN_MS};

#[derive(Parser)]
pub struct Arguments {
    #[command(flatten)]
    pub options: LedgerOptions,
}

fn terms(history: &History) -> Terms {
    Terms {
        now_ms: history.now_ms,
        lands_within_ms: LANDS_WITHIN_MS,
        ..Terms::default()
    }
}

/// If `is_settled`, an operator has settled each open key by the truth.
fn compare(history: &History, export: &Export, is_settled: bool) -> Result<Comparison, AuditError> {
    let mut comparison = Comparison::new(0)?;
    let (mut facts, mut open_keys) = (comparison.writer(), 0..);
    for (offset, key) in (0..).zip(&history.keys) {
        let (id, fingerprint) = (
            KeyId::of(key.account, &key.key),
            Fingerprint::of(key.key.as_bytes()),
        );
        let delivered = Delivered {
            source: Source {
                partition: 0,
                offset,
            },
            arrived_ms: key.born_ms,
            seen: Seen::InRange,
            account: Some(key.account),
            key: Some(&key.key),
            asked: Some(Asked {
                fingerprint,
                kind: key.kind,
                money: Some(key.money),
                reference: Some(&key.reference),
                target: key.target.as_deref(),
            }),
        };
        let state = Journalled {
            born_ms: key.born_ms,
            until_ms: key.born_ms + if key.told.is_final() { 200 } else { 1 },
            fingerprint,
            status: key.told,
            payment_id: key.told_id.as_deref(),
        };
        facts.push(id, &Fact::Delivered(delivered));
        facts.push(id, &Fact::Journalled(state));
        if key.told.is_final() {
            continue;
        }
        let payment_id = key.payments.first().map(|payment| &*payment.id);
        let fact = match is_settled {
            true => Fact::Journalled(Journalled {
                until_ms: history.now_ms,
                status: payment_id.map_or(Status::Failed, |_| Status::Succeeded),
                payment_id,
                ..state
            }),
            false => Fact::Open(OpenKey {
                place: open_keys.next().unwrap(),
                is_parked: true,
                is_imported: false,
                state,
            }),
        };
        facts.push(id, &fact);
    }
    facts.finish()?;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, export.text())?;
    let options = Arguments::parse_from([&["verify"], &export.options[..]].concat()).options;
    comparison.files = comparison.read_ledger(&Ledger::open(&[file.path().into()], &options)?)?;
    Ok(comparison)
}

pub fn verify(history: &History, export: &Export) -> Result<Report, AuditError> {
    let basis = Basis {
        terms: terms(history),
        first_offsets: Some(vec![0]),
        ..Basis::default()
    };
    verify::verify(
        compare(history, export, true)?,
        &basis,
        &|_| ReplyCheck::Found,
        &|_| (),
    )
}

type Proofs<'a> = Vec<(&'a Key, Result<Proof, Obstacle>)>;

/// As with `--not-charged`.
pub fn resolve<'a>(history: &'a History, export: &Export) -> Result<Proofs<'a>, AuditError> {
    let open = Vec::from_iter(history.keys.iter().filter(|key| !key.told.is_final()));
    let settling = SettlingTerms {
        lacking_is_not_charged: true,
        knows_all_commands: true,
    };
    let proved = open_keys::prove(
        compare(history, export, false)?,
        open.len(),
        terms(history),
        settling,
    )?;
    Ok(open.into_iter().zip(proved.proofs).collect())
}
