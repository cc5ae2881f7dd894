use payonce::payment::Status::{Declined, Succeeded};
use payonce::payment::{Header, KeyId};
use payonce::protocol::{Fold, PendingReply, Record, Stage, merge};

use crate::samples::*;

fn success() -> Record {
    settled(Succeeded, PendingReply::None)
}

fn reborn(mut record: Record) -> Record {
    record.version.born_ms += 1;
    record.version.sequence = 0;
    record
}

#[track_caller]
fn assert_merges_either_way(one: Record, other: Record, merged: Record) {
    assert_eq!(merge(one.clone(), other.clone()), merged);
    assert_eq!(merge(other, one), merged);
}

#[test]
fn the_first_final_of_a_life_stands() {
    assert_eq!(
        merge(success(), settled(Declined, PendingReply::None)),
        success()
    );
    for mut record in [claimed(), taken_over(), released()] {
        record.version.epoch += 1;
        assert_merges_either_way(record, success(), success());
    }
}

#[test]
fn a_renewed_tenant_outranks_another_payments_claim_from_an_epoch_in_between() {
    for tenant in [claimed(), taken_over(), released()] {
        let (mut rival, epoch) = (reborn(claimed()), tenant.version.epoch + 2);
        rival.version.epoch = epoch - 1;
        rival.fingerprint.0[0] ^= 1;
        assert!(tenant.may_be_outranked(epoch));
        assert_merges_either_way(tenant.clone(), rival.clone(), rival.clone());

        let renewed = tenant.renewed(epoch, tenant.version.born_ms);
        assert!(!renewed.may_be_outranked(epoch));
        assert_eq!(renewed.evidence().as_ref(), Some(&renewed));
        let sends = |it: &Record| it.open().map(|it| (it.last_send_ms(), it.resend_until_ms));
        assert_eq!(sends(&renewed), sends(&tenant));
        assert_merges_either_way(renewed.clone(), rival, renewed.clone());
        assert!(merge(renewed, success()).as_final().is_some());
    }
}

#[test]
fn a_reply_stays_owed_until_it_is_paid() {
    let (owing, paid) = (
        settled(Succeeded, owed()),
        settled(Succeeded, PendingReply::Sent),
    );
    assert_merges_either_way(parked(Some(case())), success(), owing.clone());
    assert_eq!(merge(success(), settled(Declined, owed())), owing);
    for record in [owing, success(), parked(Some(case()))] {
        assert_merges_either_way(record, paid.clone(), paid.clone());
    }
}

#[test]
fn the_higher_version_wins_and_then_the_more_careful_state() {
    let mut later = released();
    later.version.sequence += 1;
    assert_merges_either_way(claimed(), later.clone(), later.clone());
    assert_merges_either_way(later, reborn(claimed()), reborn(claimed()));
    assert_merges_either_way(success(), reborn(claimed()), reborn(claimed()));
    assert_merges_either_way(success(), reborn(released()), success());
    assert_merges_either_way(taken_over(), parked(None), taken_over());
    assert_merges_either_way(parked(None), released(), parked(None));
}

#[test]
fn a_case_outlives_the_record_that_had_it_and_is_parked_again_before_it_is_told() {
    for mut winner in [taken_over(), parked(None)] {
        winner.version.epoch += 1;
        let merged = merge(parked(Some(case())), winner.clone());
        let doubt = merged.open().unwrap().doubt.as_ref().unwrap();
        assert_eq!(
            (&doubt.saved, doubt.stage),
            (&Some(case()), Stage::Unparked)
        );
        assert_eq!(merged.version, winner.version);
        assert_eq!(merged.holder(), winner.holder());
        assert_eq!(merge(winner.clone(), parked(Some(case()))), merged);
        assert_merges_either_way(merged.clone(), winner.clone(), merged.clone());
        assert_eq!(
            merge(merged, success()).as_final().unwrap().pending_reply,
            owed()
        );
        assert_merges_either_way(parked(Some(case())), reborn(winner.clone()), reborn(winner));
    }
}

#[test]
fn a_reply_that_is_owed_takes_its_reference_from_the_body() {
    let mut case = case();
    case.body = r#"{"metadata":{"reference":"no"},"reference":"order \"7\""}"#.into();
    let owing = merge(parked(Some(case)), success());
    assert_eq!(
        owing.unsent_reply().unwrap().address.headers,
        [
            Header::new("h", "v"),
            Header::new("payonce-reference", r#"order "7""#)
        ]
    );
}

#[test]
fn a_fold_hands_back_plain_finals_and_keeps_the_rest() {
    let (low, high) = (KeyId([0x11; 16]), KeyId([0xee; 16]));
    let mut fold = Fold::default();
    assert_eq!(fold.add(high, parked(Some(case()))), None);
    assert_eq!(fold.add(ID, claimed()), None);
    assert_eq!(fold.add(low, claimed()), None);
    assert_eq!(fold.add(ID, success()), Some(success()));
    assert_eq!(fold.add(high, success()), None);
    assert_eq!(
        fold.finish(),
        [(low, claimed()), (high, settled(Succeeded, owed()))]
    );
}

#[test]
fn a_final_survives_a_later_life_that_ran_nothing() {
    let paid = settled(Succeeded, PendingReply::Sent);
    let mut release = reborn(released());
    release.version.sequence = 1;
    let mut fold = Fold::default();
    let journal = [paid.clone(), reborn(claimed()), release];
    let early = Vec::from_iter(
        journal
            .into_iter()
            .filter_map(|record| fold.add(ID, record)),
    );
    let late = fold.finish().into_iter().map(|(_, record)| record);
    assert_eq!(early.into_iter().chain(late).reduce(merge), Some(paid));
}
