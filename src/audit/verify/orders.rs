//! Reports the orders that were paid under more than one key.

use itertools::Itertools;

use super::basis::Basis;
use super::citing::{MOST_CITED, offset_text};
use super::tally::Tally;
use crate::audit::AuditError;
use crate::audit::proof::Reading;
use crate::audit::proof::orders::{self, Paid};
use crate::audit::report::{Finding, FindingKind, ReferencedPayment, RepeatedReference};
use crate::audit::spill::Spill;
use crate::audit::threads::share;
use crate::payment::{Kind, Source, Status};

/// A reference that thousands share is a label, not an order.
const MOST_PAYMENTS_LISTED: usize = 20;

pub fn check(orders: &Spill, reading: &Reading, basis: &Basis) -> Result<Tally, AuditError> {
    let tallies = share(orders.buckets(), |buckets| {
        let (mut bytes, mut tally) = (Vec::new(), Tally::default());
        for bucket in buckets {
            for (_, order) in orders.load::<Paid>(bucket, &mut bytes)?.groups() {
                if order.clone().nth(1).is_some() {
                    check_order(order.collect(), reading, basis, &mut tally);
                }
            }
        }
        Ok(tally)
    })?;
    let mut whole = Tally::default();
    tallies.into_iter().for_each(|tally| whole.merge(tally));
    Ok(whole)
}

fn check_order(mut order: Vec<&Paid<'_>>, reading: &Reading, basis: &Basis, tally: &mut Tally) {
    let repeated = orders::repeated(&order, reading);
    if !basis.allows_repeated_references {
        for same in &repeated {
            tally.find(FindingKind::RepeatedPayment, || finding(same));
        }
    }
    let is_mixed = repeated.iter().any(|same| has_several_kinds(same));
    let kind_of = |paid: &Paid<'_>| match paid.kind {
        Kind::Capture if is_mixed => Kind::Charge,
        kind => kind,
    };
    order.sort_by_key(|paid| (kind_of(paid), paid.key));
    for payments in order.chunk_by(|a, b| kind_of(a) == kind_of(b)) {
        // Refunds and captures of one order come in parts as a matter of course.
        let kind = kind_of(payments[0]);
        let is_notable = matches!(kind, Kind::Charge | Kind::Authorize | Kind::Transfer)
            || repeated.iter().any(|same| same[0].kind == kind);
        if is_notable && payments.len() > 1 && payments.iter().any(|paid| paid.is_in_range) {
            tally.list_reference(|| describe(payments));
        }
    }
}

fn has_several_kinds(same: &[Paid<'_>]) -> bool {
    same.iter().any(|paid| paid.kind != same[0].kind)
}

/// It is named by the latest key, which is the one that paid again.
fn finding(same: &[Paid<'_>]) -> Finding {
    let (latest, cited) = (same[same.len() - 1], same.iter().take(MOST_CITED));
    let keys = cited.clone().map(|paid| paid.key).join(", ");
    let sources = (cited.clone().map(|paid| paid.source)).filter(|it| *it != Source::NOWHERE);
    let payment_ids = cited.filter_map(|paid| paid.payment_id);
    let what = match has_several_kinds(same) {
        true => "payment",
        false => latest.kind.as_str(),
    };
    Finding {
        kind: FindingKind::RepeatedPayment,
        account: Some(latest.account.into()),
        idempotency_key: Some(latest.key.into()),
        detail: format!(
            "The same {what} succeeded under {} keys: {keys}. For equal instalments, give --allow-repeated-references.",
            same.len()
        ),
        command_kind: Some(latest.kind),
        money: latest.money.map(Into::into),
        reference: Some(latest.reference.into()),
        status: Some(Status::Succeeded),
        payment_ids: payment_ids.map_into().collect(),
        offsets: sources.map(offset_text).collect(),
        ledger_rows: Vec::new(),
    }
}

fn describe(payments: &[&Paid<'_>]) -> RepeatedReference {
    let cite = |paid: &&Paid<'_>| ReferencedPayment {
        idempotency_key: paid.key.into(),
        payment_id: paid.payment_id.map(Into::into),
        money: paid.money.map(Into::into),
    };
    let listed = payments.iter().take(MOST_PAYMENTS_LISTED);
    RepeatedReference {
        account: payments[0].account.into(),
        reference: payments[0].reference.into(),
        payments: listed.map(cite).collect(),
    }
}
