//! Finds the key of a ledger row that does not name it in full: by the bare key, or by payment id.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::facts::{Fact, group_named};
use super::scope::Scope;
use crate::audit::AuditError;
use crate::audit::ledger::{LedgerRow, Stage};
use crate::audit::spill::{Spill, SpillWriter};
use crate::audit::threads::share;
use crate::payment::{KeyId, Money, Status, canonical_key};

#[derive(Serialize, Deserialize)]
enum Alias<'a> {
    #[serde(borrow)]
    Row(LedgerRow<'a>),
    /// This name is known for the key with these facts.
    Known {
        group: u128,
        money: Option<Money>,
        payment_id: Option<&'a str>,
    },
}

/// payonce's own header comes first: an export may respell the other two, or mean its own account.
pub fn key_of(row: &LedgerRow<'_>) -> Option<KeyId> {
    // That header is a version 8 UUID. Other consumers send the caller's key as it is.
    let as_header = |key: &str| {
        Uuid::try_parse(key)
            .ok()
            .filter(|id| id.get_version_num() == 8)
    };
    if let Some(id) = row
        .key
        .filter(|_| row.key != row.idempotency_key)
        .and_then(as_header)
    {
        return Some(KeyId(id.into_bytes()));
    }
    let key = row
        .idempotency_key
        .or(row.key)
        .filter(|key| as_header(key).is_none())?;
    Some(KeyId::of(row.account?, &canonical_key(key)))
}

pub fn set_aside(row: LedgerRow<'_>, keyless: &mut SpillWriter<'_>) {
    let group = match row.idempotency_key.or(row.key) {
        Some(key) => by_key(&canonical_key(key)),
        None => by_payment_id(row.id, row.stage),
    };
    keyless.push(group, &Alias::Row(row));
}

fn by_key(key: &str) -> u128 {
    group_named("key", &[key.as_bytes()])
}

fn by_payment_id(id: &str, stage: Stage) -> u128 {
    let what = match stage {
        Stage::Payment | Stage::EndedHold => "payment",
        Stage::Capture => "captured",
        Stage::Cancel => "canceled",
    };
    group_named(what, &[id.as_bytes()])
}

/// Adds the rows that were set aside to the facts of their keys. The rest form groups of their own.
pub fn find_keys(scope: &Scope, facts: &Spill, keyless: &Spill) -> Result<(), AuditError> {
    share(facts.buckets(), |buckets| {
        let (mut bytes, mut names) = (Vec::new(), keyless.writer());
        for bucket in buckets {
            facts.groups(bucket, &mut bytes, |group, facts| {
                announce(scope, group, facts, &mut names)
            })?;
        }
        Ok(names.finish()?)
    })?;
    share(keyless.buckets(), |buckets| {
        let (mut bytes, mut found) = (Vec::new(), facts.writer());
        for bucket in buckets {
            keyless.groups(bucket, &mut bytes, |name, aliases| {
                for alias in aliases {
                    if let Alias::Row(row) = alias {
                        for group in groups_of(row, name, aliases) {
                            found.push(group, &Fact::Booked(*row));
                        }
                    }
                }
            })?;
        }
        Ok(found.finish()?)
    })?;
    Ok(())
}

/// The groups of facts that a row joins. `name` is the group of a row that no key accounts for.
fn groups_of(row: &LedgerRow<'_>, name: u128, aliases: &[&Alias<'_>]) -> Vec<u128> {
    if row.stage != Stage::Cancel {
        return Vec::from_iter(owner(row, aliases).or(row.needs_command.then_some(name)));
    }
    // Every command that wanted the payment canceled has had its way.
    let group = |alias: &&Alias<'_>| match alias {
        Alias::Known { group, .. } => Some(*group),
        Alias::Row(_) => None,
    };
    aliases.iter().filter_map(group).collect()
}

/// Says under which names a ledger might list this key.
fn announce(scope: &Scope, group: u128, facts: &[&Fact<'_>], names: &mut SpillWriter<'_>) {
    let stage = facts.iter().find_map(|fact| match fact {
        Fact::Delivered(delivered) => Some(scope.stage_of(delivered.payment?.kind)),
        _ => None,
    });
    let stage = stage.unwrap_or(Stage::Payment);
    // A capture that was declined names the same id as the one that worked.
    let may_have_row =
        |status| stage == Stage::Payment || !matches!(status, Status::Declined | Status::Failed);
    let mut payment_ids: Vec<_> = facts
        .iter()
        .filter_map(|fact| match fact {
            Fact::Journalled(life) => life.payment_id.filter(|_| may_have_row(life.status)),
            Fact::Replied(reply) => reply.payment_id.filter(|_| may_have_row(reply.status)),
            // The same row may come with its key in one file, and without it in another.
            Fact::Booked(row) => Some(row.id),
            Fact::Delivered(_) | Fact::Imported(_) => None,
        })
        .collect();
    payment_ids.dedup();
    let delivered = facts.iter().find_map(|fact| match fact {
        Fact::Delivered(delivered) => Some(delivered),
        _ => None,
    });
    let money = delivered.and_then(|delivered| delivered.payment?.money);
    let known = Alias::Known {
        group,
        money,
        payment_id: payment_ids.first().copied(),
    };
    for payment_id in &payment_ids {
        names.push(by_payment_id(payment_id, stage), &known);
    }
    let imported = facts.iter().find_map(|fact| match fact {
        Fact::Imported(key) => Some(*key),
        _ => None,
    });
    if let Some(key) = delivered.and_then(|delivered| delivered.key).or(imported) {
        names.push(by_key(key), &known);
        // An export may call the header that it got `idempotency_key`.
        names.push(by_key(&KeyId(group.to_le_bytes()).to_string()), &known);
    }
}

/// Several accounts may use one bare key. The payment id decides among them, or else the amount.
/// A row that neither places is set apart, as a guess could invent a double charge.
fn owner(row: &LedgerRow<'_>, aliases: &[&Alias<'_>]) -> Option<u128> {
    let only = |fits: &dyn Fn(Option<Money>, Option<&str>) -> bool| {
        let mut groups = aliases.iter().filter_map(|alias| match alias {
            Alias::Known {
                group,
                money,
                payment_id,
            } => fits(*money, *payment_id).then_some(*group),
            Alias::Row(_) => None,
        });
        let first = groups.next()?;
        groups.all(|other| other == first).then_some(first)
    };
    let is_known = aliases
        .iter()
        .any(|alias| matches!(alias, Alias::Known { .. }));
    (only(&|_, _| true))
        .or_else(|| only(&|_, payment_id| payment_id == Some(row.id)))
        .or_else(|| only(&|money, _| money == row.money))
        .or_else(|| is_known.then(|| by_payment_id(row.id, row.stage)))
}
