//! Exports that suggest more than they prove, each beside one that does prove it.

use crate::sketch::Sketch;

const PLAIN: &str = "id,type,amount,currency,status,created,reference,idempotency_key,captured;";
const LOST: &str = "k 30 charge 2500 ? o-k -";
const HOLD: &str = "h 29 authorize 9000 pi_h o-h -;";
const PAID: &str = "p 20 charge 2000 pi_p o-p -;";

/// The commands, the files, the options and the result.
type Case<'a> = (&'a str, &'a [String], &'a [&'a str], &'a str);

fn check(judge: fn(&Sketch<'_>) -> String, cases: &[Case<'_>]) {
    let wrong = cases
        .iter()
        .filter_map(|&(commands, files, options, expected)| {
            let sketch = Sketch {
                commands,
                files,
                options,
            };
            let found = judge(&sketch);
            (found != expected).then(|| format!("{found}, not {expected}: {sketch:?}\n"))
        });
    let wrong = String::from_iter(wrong);
    assert!(wrong.is_empty(), "{wrong}");
}

fn plain(rows: &str) -> String {
    format!("{PLAIN}pi_a,charge,1100,USD,paid,@0,o-a,,;pi_z,charge,1300,USD,paid,@60,o-z,,;{rows}")
}

fn stripe_payments(rows: &str) -> String {
    format!(
        "id,PaymentIntent ID,Amount,Amount Refunded,Currency,Status,Created (UTC),Description;\
         ch_a,pi_a,11.00,0,usd,Paid,@0,o-a;ch_z,pi_z,13.00,0,usd,Paid,@60,o-z;{rows}"
    )
}

fn stripe_balance(rows: &str) -> String {
    format!(
        "id,Type,Source,Amount,Fee,Net,Currency,Created (UTC),Description;\
         txn_a,charge,ch_a,11.00,0,0,usd,@0,o-a;txn_z,charge,ch_z,13.00,0,0,usd,@60,o-z;{rows}"
    )
}

fn adyen(rows: &str) -> String {
    format!(
        "Psp Reference,Modification Reference,Record Type,Main Amount,Main Currency,Booking Date,Merchant Reference;{rows}"
    )
}

#[test]
#[rustfmt::skip]
fn a_payments_own_row_speaks_against_failing_what_acts_on_it() {
    let capture = &format!("{HOLD}c 30 capture 9000 ? - pi_h");
    let refund = &format!("{PAID}r 30 refund 400 ? - pi_p");
    let second = &format!("{PAID}q 25 refund 500 re_q - pi_p;r 30 refund 400 ? - pi_p");
    let all: &[&str] = &["--types", "charge,authorize,capture,refund"];
    let paid = |status| [plain(&format!("pi_p,charge,2000,USD,{status},@20,o-p,,"))];
    check(|it| it.resolve(), &[
        (capture, &[plain("pi_h,,9000,USD,authorized,@29,o-h,,")], all, "failed"),
        (capture, &[plain("pi_h,,9000,USD,captured,@29,o-h,,")], all, "unclear_row"),
        (capture, &[plain("pi_h,authorize,9000,USD,succeeded,@29,o-h,,true")], all, "unclear_row"),
        (refund, &paid("paid"), all, "failed"),
        (refund, &paid("refunded"), all, "unclear_row"),
        (refund, &paid("partially refunded"), all, "unclear_row"),
        (refund, &paid("voided"), all, "unclear_row"),
        (&format!("{PAID}r 30 refund 400 ? o-p -"), &paid("refunded"), all, "unclear_row"),
        (second, &[plain("pi_p,charge,2000,USD,partially refunded,@20,o-p,,;re_q,refund,500,USD,paid,@25,,,")], &[], "failed"),
        (refund, &[stripe_payments("ch_p,pi_p,20.00,0,usd,Paid,@20,o-p")], all, "not_listed"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_unexplained_row_at_the_time_of_the_calls_stops_a_failure() {
    let three = &format!("{LOST};t 30 transfer 5000 ? - -;r 30 refund 400 ? - pi_a");
    let all: &[&str] = &["--types", "charge,transfer,refund"];
    let with_our_keys = |rows| [plain(rows).replace("o-a,,", "o-a,a,")];
    check(|it| it.resolve(), &[
        (three, &[plain("po_1,payout,5025,USD,paid,@10,,,;fee_1,fee,3,USD,paid,@30,,,")], all, "failed failed failed"),
        (three, &[plain("po_1,payout,5025,USD,paid,@30,,,")], all, "failed unclear_row unclear_row"),
        (three, &[plain("vo_1,void,400,USD,voided,@30,,,")], all, "failed unclear_row unclear_row"),
        (LOST, &[plain("pi_k,charge,2575,USD,paid,@35,,-,")], &[], "unclear_row"),
        (LOST, &with_our_keys("pi_k,charge,2575,USD,paid,@30,,gw-k,"), &[], "unclear_row"),
        (LOST, &with_our_keys("pi_x,charge,2575,USD,paid,@35,,x,"), &[], "failed"),
    ]);
}

#[test]
#[rustfmt::skip]
fn only_checked_times_and_parts_of_one_ledger_make_a_period() {
    let with_y = &format!("{LOST};y 45 charge 1200 pi_y o-y -");
    let (a, y, z) = ("pi_a,charge,1100,USD,paid,@0,,,;", "pi_y,charge,1200,USD,paid,@45,,,;", "pi_z,charge,1300,USD,paid,@60,,,;");
    let file = |rows: &[&str]| PLAIN.to_owned() + &rows.concat();
    check(|it| it.resolve(), &[
        (with_y, &[file(&[a, y]), file(&[z])], &[], "failed"),
        (with_y, &[file(&[a, y, z]), file(&[y])], &[], "failed"),
        (with_y, &[file(&[a, z]), file(&[y])], &[], "outside_ledger"),
        (LOST, &[adyen("pi_a,,Settled,11,USD,@0,o-a;pi_x,,Refused,1,USD,@50,")], &[], "failed"),
        (LOST, &[adyen("pi_a,,Settled,11,USD,@120,o-a")], &[], "outside_ledger"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_reference_gives_no_key_the_row_of_another_command() {
    let charge = &format!("{HOLD}d 30 charge 9000 ? o-h -");
    let captured = &format!("{charge};c 29 capture 9000 pi_h - pi_h");
    let capture = |hold| format!("{HOLD}g 29 authorize 9000 pi_g o-h -;c 30 capture 9000 ? o-h {hold}");
    let refunds = |first| format!("{PAID}q 30 refund 500 {first} - pi_p;r 30 refund 500 ? o-p pi_p");
    let payment = || stripe_payments("ch_h,pi_h,90.00,0,usd,Paid,@30,o-h");
    let balance = || stripe_balance("txn_h,charge,ch_h,90.00,0,0,usd,@30,o-h");
    let refunded = &[stripe_balance("txn_p,charge,ch_p,20.00,0,0,usd,@20,o-p;txn_r,refund,ch_p,-5.00,0,0,usd,@30,o-p")];
    let modified = &[adyen("pi_h,MOD1,Settled,90,USD,@30,o-h")];
    let child = "Transaction ID,Transaction Type,Transaction Status,Created Datetime,Amount Authorized,Currency ISO Code,Order ID,Authorized Transaction ID;\
        pi_c,sale,settled,@30,90.00,USD,o-h,pi_h";
    check(|it| it.resolve(), &[
        (charge, &[stripe_payments("ch_d,pi_d,90.00,0,usd,Paid,@30,o-h")], &[], "pi_d"),
        (charge, &[payment()], &[], "unclear_row"),
        (charge, modified, &[], "unclear_row"),
        (charge, &[child.into()], &[], "unclear_row"),
        (captured, &[balance()], &[], "unclear_row"),
        (captured, &[balance(), payment()], &[], "unclear_row"),
        (&capture("pi_h"), modified, &[], "MOD1"),
        (&capture("pi_g"), modified, &[], "unclear_row"),
        (&capture("pi_g"), &[payment()], &[], "unclear_row"),
        (&refunds("re_q"), refunded, &[], "unclear_row"),
        (&refunds("?"), refunded, &[], "unclear_row unclear_row"),
    ]);
}

#[test]
#[rustfmt::skip]
fn two_exports_that_end_one_payment_differently_settle_nothing() {
    let file = |status| plain(&format!("pi_k,charge,2500,USD,{status},@30,o-k,,"));
    for (one, other, expected) in [
        ("authorized", "settled", "pi_k"),
        ("settling", "voided", "contradictory_rows"),
        ("settling", "declined", "contradictory_rows"),
        ("processing", "declined", "contradictory_rows"),
    ] {
        check(|it| it.resolve(), &[
            (LOST, &[file(one), file(other)], &[], expected),
            (LOST, &[file(other), file(one)], &[], expected),
        ]);
    }
}

#[test]
#[rustfmt::skip]
fn an_order_that_was_paid_twice_in_any_way_never_passes() {
    let capture = "c 30 capture 9000 cp_c o-h pi_h;";
    let rows = "pi_h,,9000,USD,succeeded,@29,,,;cp_c,capture,9000,USD,paid,@30,,,;";
    let again = &format!("{HOLD}{capture}d 31 charge 9000 pi_d o-h -");
    let twice = &format!("{PAID}q 21 charge 2000 pi_q o-p -;");
    let refunded = "pi_p,charge,2000,USD,paid,@20,,,;pi_q,charge,2000,USD,refunded,@21,,,;";
    let refund = |amount| [plain(&format!("{refunded}re_r,refund,{amount},USD,paid,@30,,,"))];
    let slow = format!("{PLAIN}pi_a,charge,1100,USD,paid,@-3,,,;pi_z,charge,1300,USD,paid,@57,,,;");
    check(|it| it.verify(), &[
        (again, &[plain(&format!("{rows}pi_d,charge,9000,USD,paid,@31,,,"))], &[], "repeated_payment"),
        (again, &[plain(&format!("{rows}pi_d,charge,9000,USD,refunded,@31,,,"))], &[], "pass 20400"),
        (&format!("h 29 charge 9000 pi_h o-h -;{capture}"), &[plain(rows)], &[], "pass 20400"),
        (twice, &[plain(refunded)], &[], "pass 6400"),
        (&format!("{twice}r 30 refund 2000 re_r - pi_q"), &refund(2000), &[], "pass 6400"),
        (&format!("{twice}r 30 refund 500 re_r - pi_q"), &refund(500), &[], "repeated_payment"),
        (&format!("{twice}r 30 refund 500 re_r o-p -"), &refund(500), &[], "repeated_payment"),
        ("", std::slice::from_ref(&slow), &[], "pass 2400"),
        ("", &[format!("{slow}pi_x,charge,1100,USD,paid,@-3,,,")], &[], "incomplete"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_hold_that_is_captured_in_place_passes_only_with_its_captures() {
    let hold = |amount, status, flag| [plain(&format!("pi_h,authorize,{amount},USD,{status},@29,o-h,h,{flag}"))];
    let capture = |amount| format!("{HOLD}c 30 capture {amount} pi_h o-h pi_h");
    check(|it| it.verify(), &[
        (HOLD, &hold(9000, "succeeded", "false"), &[], "pass 2400"),
        (HOLD, &hold(9000, "succeeded", "true"), &[], "incomplete"),
        (HOLD, &hold(9000, "ok", ""), &["--status", "ok=succeeded"], "pass 2400"),
        (HOLD, &hold(9000, "part_captured", ""), &["--status", "part_captured=succeeded"], "incomplete"),
        (&capture(9000), &hold(9000, "captured", ""), &[], "pass 11400"),
        (&capture(3000), &hold(3000, "captured", ""), &[], "pass 5400"),
        (&capture(3000), &hold(9000, "captured", ""), &[], "incomplete"),
        (&capture(9000), &hold(9000, "authorized", ""), &[], "missing_charge"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_matched_refund_does_not_show_that_charges_can_be_tied() {
    let (refund, file) = ("r 30 refund 500 re_r - pi_a", stripe_balance("txn_r,refund,re_r,-5.00,0,0,usd,@30,"));
    check(|it| it.verify(), &[
        (refund, std::slice::from_ref(&file), &[], "pass 2400"),
        (refund, &[file.replace("o-a", "").replace("o-z", "")], &[], "incomplete"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_file_that_changes_rows_must_have_the_row_that_a_key_acts_on() {
    let old_hold = "h -60 authorize 9000 pi_h o-h -;g 20 authorize 700 pi_g o-g -;";
    let capture = |id| format!("{old_hold}b 21 capture 700 pi_g o-g pi_g;c 30 capture 9000 {id} o-h pi_h");
    let (lost, done) = (&capture("?"), &capture("pi_h"));
    let in_place = || plain("pi_g,payment,700,USD,captured,@20,o-g,,;");
    let hold = "pi_h,payment,9000,USD,authorized,@-60,o-h,,";
    let own_rows = || plain("pi_g,capture,700,USD,paid,@21,o-g,,");
    let refund = "p -60 charge 2000 pi_p o-p -;q 25 refund 500 re_q o-a pi_a;r 30 refund 2000 ? o-p pi_p";
    let refunded = "re_q,refund,500,USD,paid,@25,,,;";
    check(|it| it.resolve(), &[
        (lost, &[in_place()], &[], "parent_not_listed"),
        (lost, &[in_place(), format!("{PLAIN}{hold}")], &[], "parent_not_listed"),
        (lost, &[in_place() + hold], &[], "failed"),
        (lost, &[own_rows()], &[], "failed"),
        (refund, &[plain(refunded)], &[], "parent_not_listed"),
        (refund, &[plain(&format!("{refunded}pi_p,charge,2000,USD,paid,@-60,,,"))], &[], "failed"),
        (refund, &[stripe_balance("txn_q,refund,re_q,-5.00,0,0,usd,@25,")], &[], "failed"),
    ]);
    check(|it| it.verify(), &[
        (done, &[in_place()], &[], "incomplete"),
        (done, &[own_rows()], &[], "missing_charge"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_refund_with_a_reference_of_its_own_may_be_listed_under_the_orders() {
    let refunds = |target| format!("{PAID}q 30 refund 500 ? rma-1 pi_p;r 30 refund 500 ? o-p {target}");
    let file = &[plain("pi_p,charge,2000,USD,paid,@20,o-p,,;re_1,refund,500,USD,paid,@30,o-p,,")];
    check(|it| it.resolve(), &[
        (&refunds("pi_p"), file, &[], "unclear_row unclear_row"),
        (&refunds("-"), file, &[], "unclear_row unclear_row"),
    ]);
}

#[test]
#[rustfmt::skip]
fn only_what_was_given_back_whole_leaves_an_order_paid_once() {
    let twice = &format!("{PAID}q 21 charge 2000 pi_q o-p -");
    let rows = |amount| format!("pi_p,charge,2000,USD,paid,@20,,,0;pi_q,charge,2000,USD,refunded,@21,,,{amount}");
    let refunded = |amount, name| [plain(&rows(amount)).replace("captured", name)];
    let ended = |kind, status| [plain(&format!("pi_h,{kind},9000,USD,{status},@29,,,;pi_d,{kind},9000,USD,succeeded,@31,,,"))];
    let again = &format!("{HOLD}d 31 authorize 9000 pi_d o-h -");
    let voided = "h 29 charge 9000 pi_h o-h -;d 31 charge 9000 pi_d o-h -;";
    check(|it| it.verify(), &[
        (twice, &refunded("2000", "amount_refunded"), &[], "pass 6400"),
        (twice, &refunded("500", "amount_refunded"), &[], "repeated_payment"),
        (twice, &refunded("5.00", "Refunded Amount"), &[], "repeated_payment"),
        (twice, &refunded("500", "back"), &["--column", "amount_refunded=back"], "repeated_payment"),
        (again, &ended("authorize", "expired"), &[], "pass 2400"),
        (again, &ended("authorize", "authorized"), &[], "repeated_payment"),
        (&format!("{voided}x 30 cancel 0 pi_h - pi_h"), &ended("charge", "voided"), &[], "pass 11400"),
        (voided, &ended("charge", "voided"), &[], "missing_charge"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_reply_undoes_no_payment_that_the_ledger_shows_as_standing() {
    let twice = format!("{PAID}q 21 charge 2000 pi_q o-p -;");
    let both = |more: &str| [plain(&format!("pi_p,charge,2000,USD,settled,@20,,,;pi_q,charge,2000,USD,settled,@21,,,;{more}"))];
    let cancel = &format!("{twice}x 30 cancel 2000 vo_x - pi_q");
    let voided_refund = &format!("{twice}r 30 refund 2000 re_r - pi_q;x 31 cancel 2000 re_r - re_r");
    let thrice = &format!("{twice}s 22 charge 2000 pi_s o-p -;r 30 refund 2000 re_r o-p -");
    let third = |status| [both(&format!("pi_s,charge,2000,USD,{status},@22,,,2000;re_r,refund,2000,USD,paid,@30,,,"))[0].replace("captured", "refund amount")];
    let asked = plain("pi_p,charge,2000,USD,paid,@20,,,;pi_q,charge,2000,USD,refund_failed,@21,,,2000").replace("captured", "refund amount");
    let holds = &format!("{HOLD}g 29 authorize 9000 pi_g o-h -;");
    let rows = |status, more: &str| [plain(&format!("pi_h,authorize,9000,USD,{status},@29,,,;pi_g,authorize,9000,USD,{status},@29,,,;{more}"))];
    let captures = "cp_b,capture,8000,USD,paid,@30,,,;cp_c,capture,8000,USD,paid,@30,,,";
    check(|it| it.verify(), &[
        (cancel, &both("vo_x,void,2000,USD,succeeded,@30,,,"), &[], "pass 6400"),
        (cancel, &both(""), &[], "repeated_payment"),
        (cancel, &both("vo_x,void,2000,USD,failed,@30,,,"), &[], "repeated_payment missing_charge"),
        (voided_refund, &both("re_r,refund,2000,USD,voided,@30,,,"), &[], "repeated_payment missing_charge"),
        (thrice, &third("refunded"), &[], "repeated_payment"),
        (&twice, &[asked], &["--status", "refund_failed=succeeded"], "repeated_payment"),
        (&format!("{holds}b 30 capture 8000 cp_b - pi_h;c 30 capture 8000 cp_c - pi_g"), &rows("expired", captures), &[], "repeated_payment"),
        (&format!("{holds}f 29 authorize 9000 pi_f o-h -;x 30 cancel 0 vo_x o-h -"), &rows("authorized", "pi_f,authorize,9000,USD,voided,@29,,,"), &[], "repeated_payment"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_amount_in_a_payments_row_speaks_against_failing_what_acts_on_it() {
    let second = &format!("{PAID}q 25 refund 500 re_q - pi_p;r 30 refund 700 ? - pi_p");
    let refunded = |amount| [plain(&format!("pi_p,charge,2000,USD,refunded,@20,,,{amount};re_q,refund,500,USD,paid,@25,,,")).replace("captured", "amount_refunded")];
    let capture = &format!("{HOLD}c 30 capture 6000 ? - pi_h");
    let hold = |status, amount| [plain(&format!("pi_h,payment,9000,USD,{status},@29,,,{amount}"))];
    let all: &[&str] = &["--types", "charge,authorize,capture,refund"];
    check(|it| it.resolve(), &[
        (second, &refunded(500), &[], "failed"),
        (second, &refunded(1200), &[], "unclear_row"),
        (capture, &hold("expired", 0), all, "failed"),
        (capture, &hold("expired", 6000), all, "unclear_row"),
        (capture, &hold("authorized", 6000), all, "unclear_row"),
        (&format!("{PAID}r 30 refund 400 ? o-p -"), &[plain("pi_p,charge,2000,USD,paid,@20,o-p,,")], all, "parent_not_listed"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_captured_holds_key_ties_its_charge_in_another_export() {
    let payments = stripe_payments("ch_h,pi_h,90.00,0,usd,Paid,@29,#h").replace("Description", "payonce_key (metadata)");
    let files = &[payments.replace("o-a", "").replace("o-z", ""), stripe_balance("txn_h,charge,ch_h,90.00,0,0,usd,@30,")];
    check(|it| it.verify(), &[
        (&format!("{HOLD}c 30 capture 9000 pi_h o-h pi_h"), files, &[], "pass 11400"),
        (HOLD, files, &[], "unexpected_charge"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_may_be_of_another_payment_or_was_taken_back_undoes_no_repeat() {
    let twice = format!("{PAID}q 21 charge 2000 pi_q o-p -;");
    let rows = |status, more: &str| [plain(&format!("pi_p,charge,2000,USD,paid,@20,,,;pi_q,charge,2000,USD,{status},@21,,#q,;{more}"))];
    let third = |amount, refund| format!("{twice}s 22 charge {amount} pi_s o-p -;r 30 refund {refund} re_r o-p -");
    let its_rows = |amount, status, refund| rows("paid", &format!("pi_s,charge,{amount},USD,{status},@22,,,;re_r,refund,{refund},USD,paid,@30,,,"));
    let cancel = |amount| format!("{twice}x 30 cancel {amount} vo_x - pi_q");
    let void = |amount| rows("paid", &format!("vo_x,void,{amount},USD,succeeded,@30,,,"));
    let by_hand = |status| rows("refunded", &format!("re_r,refund,2000,USD,{status},@30,,#q,"));
    let canceled = |names| format!("{twice}r 30 refund 2000 re_r {names};x 31 cancel 0 vo_x - re_r");
    let both = "re_r,refund,2000,USD,paid,@30,,,;vo_x,void,2000,USD,succeeded,@31,,,";
    let holds = &format!("{HOLD}g 29 authorize 9000 pi_g o-h -;f 29 authorize 700 pi_f o-h -;x 30 cancel 0 vo_x o-h -");
    let held = "pi_h,authorize,9000,USD,authorized,@29,,,;pi_g,authorize,9000,USD,authorized,@29,,,;pi_f,authorize,700,USD,voided,@29,,,";
    check(|it| it.verify(), &[
        (&third(500, 2000), &its_rows(500, "paid", 2000), &[], "pass 6900"),
        (&third(3000, 3000), &its_rows(3000, "refunded", 3000), &[], "repeated_payment"),
        (&third(3000, 2000), &its_rows(3000, "paid", 2000), &[], "repeated_payment"),
        (&cancel(0), &void(0), &[], "pass 6400"),
        (&cancel(0), &void(200), &[], "repeated_payment"),
        (&cancel(200), &void(0), &[], "repeated_payment"),
        (&twice, &by_hand("paid"), &[], "pass 6400"),
        (&twice, &by_hand("failed"), &[], "repeated_payment"),
        (&twice, &by_hand("pending"), &[], "repeated_payment"),
        (&canceled("- pi_q"), &rows("paid", both), &[], "repeated_payment"),
        (&canceled("- pi_q"), &rows("refunded", both), &[], "repeated_payment"),
        (&canceled("o-p -"), &rows("paid", both), &[], "repeated_payment"),
        (holds, &[plain(held)], &[], "repeated_payment"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_refund_may_show_in_the_row_of_either_a_hold_or_its_capture() {
    let refund = |target| format!("{HOLD}c 29 capture 9000 cp_c o-h pi_h;r 30 refund 9000 ? - {target}");
    let rows = |hold, capture| [plain(&format!("pi_h,authorize,9000,USD,{hold},@29,,,;cp_c,capture,9000,USD,{capture},@29,,,"))];
    let all: &[&str] = &["--types", "charge,authorize,capture,refund"];
    for target in ["pi_h", "cp_c"] {
        check(|it| it.resolve(), &[
            (&refund(target), &rows("authorized", "paid"), all, "failed"),
            (&refund(target), &rows("refunded", "paid"), all, "unclear_row"),
            (&refund(target), &rows("voided", "paid"), all, "unclear_row"),
            (&refund(target), &rows("authorized", "refunded"), all, "unclear_row"),
            (&refund(target), &rows("authorized", "voided"), all, "unclear_row"),
        ]);
    }
    let canceled = |back| [plain(&format!("pi_k,charge,2500,USD,canceled,@30,,#k,{back}")).replace("captured", "amount_refunded")];
    let voided = plain("pi_p,charge,2000,USD,paid,@20,,,;pi_v,charge,2000,USD,voided,@30,,#r,");
    check(|it| it.resolve(), &[
        (LOST, &canceled(0), &[], "failed"),
        (LOST, &canceled(300), &[], "unclear_row"),
        (&format!("{PAID}r 30 refund 2000 ? - pi_p"), &[voided], all, "unclear_row"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_refund_counts_only_for_the_capture_or_charge_that_it_must_be_of() {
    let twice = format!("{PAID}q 21 charge 2000 pi_q o-p -;");
    let rows = |status, more: &str| [plain(&format!("pi_p,charge,2000,USD,paid,@20,,,;pi_q,charge,2000,USD,{status},@21,,#q,;{more}"))];
    let (loose, refund) = ("r 30 refund 2000 re_r o-p -;", "re_r,refund,2000,USD,paid,@30,,#r,;");
    let larger = &format!("{twice}{loose}s 22 charge 3000 pi_s o-p -;");
    let with_larger = |status, more: &str| rows(status, &format!("{refund}pi_s,charge,3000,USD,paid,@22,,,;{more}"));
    let void = |key| format!("vo_x,void,2000,USD,succeeded,@31,,{key},;");
    let hold = format!("{PAID}h 25 authorize 5000 pi_h o-p -;c 26 capture 2000 cp_c o-p pi_h;");
    let held = |status, more: &str| [plain(&format!("pi_p,charge,2000,USD,paid,@20,,,;pi_h,authorize,5000,USD,{status},@25,,,;cp_c,capture,2000,USD,paid,@26,,#c,;{more}"))];
    let of_hold = "r 30 refund 2000 re_r - pi_h;";
    let whole = format!("{PAID}h 25 authorize 2000 pi_h o-p -;c 26 capture 2000 cp_c o-p pi_h;");
    let marked = |more| [held("refunded", more)[0].replace("5000", "2000")];
    let holds = &format!("{HOLD}g 29 authorize 9000 pi_g o-h -;x 30 cancel 0 vo_x - pi_g");
    let voided = |amount| [plain(&format!("pi_h,authorize,9000,USD,authorized,@29,,,;pi_g,authorize,9000,USD,authorized,@29,,,;vo_x,void,{amount},USD,succeeded,@30,,,"))];
    check(|it| it.verify(), &[
        (larger, &with_larger("refunded", ""), &[], "pass 9400"),
        (&format!("{larger}t 29 refund 3000 re_t - pi_s"), &with_larger("paid", "re_t,refund,3000,USD,paid,@29,,,"), &[], "pass 9400"),
        (&format!("{twice}{loose}h 22 authorize 3000 pi_h o-p -;c 23 capture 3000 cp_c - pi_h"), &rows("paid", &format!("{refund}pi_h,authorize,3000,USD,authorized,@22,,,;cp_c,capture,3000,USD,paid,@23,,,")), &[], "repeated_payment"),
        (&format!("{twice}r 30 refund 2000 re_r - pi_q"), &rows("paid", &format!("{refund}{}", void("#r"))), &[], "repeated_payment"),
        (&format!("{twice}r 30 refund 2000 re_r rma pi_q;x 31 cancel 0 vo_x rma -"), &rows("paid", &format!("{refund}{}", void(""))), &[], "repeated_payment"),
        (&format!("{twice}x 31 cancel 0 vo_x - re_r"), &rows("paid", &format!("{}{}", refund.replace("#r", "#q"), void(""))), &[], "repeated_payment"),
        (&format!("{hold}{of_hold}"), &held("authorized", refund), &[], "pass 6400"),
        (&format!("{hold}{of_hold}e 27 capture 3000 cp_e o-p pi_h"), &held("authorized", &format!("{refund}cp_e,capture,3000,USD,paid,@27,,,")), &[], "repeated_payment"),
        (&twice, &rows("paid", "re_r,refund,2000,USD,paid,@30,o-p,,"), &[], "pass 6400"),
        (&twice, &rows("refunded", "re_r,refund,2000,USD,pending,@30,o-p,,"), &[], "repeated_payment"),
        (&format!("{twice}s 22 charge 3000 pi_s o-p -"), &rows("paid", "pi_s,charge,3000,USD,paid,@22,,,;re_r,refund,3000,USD,paid,@30,o-p,,"), &[], "repeated_payment"),
        (&whole, &marked(""), &[], "pass 6400"),
        (&whole, &marked("re_r,refund,2000,USD,failed,@30,,#c,"), &[], "repeated_payment"),
        (holds, &voided(9000), &[], "pass 2400"),
        (holds, &voided(200), &[], "repeated_payment"),
    ]);
    let all: &[&str] = &["--types", "charge,authorize,capture,refund"];
    let by_order = &format!("{HOLD}c 29 capture 9000 cp_c o-h -;r 30 refund 9000 ? - pi_h");
    let captured = |status| [plain(&format!("pi_h,authorize,9000,USD,authorized,@29,,,;cp_c,capture,9000,USD,{status},@29,,,"))];
    let again = &format!("{PAID}q 22 refund 2000 re_q - pi_p;x 23 cancel 2000 vo_x - re_q;r 30 refund 2000 ? - pi_p");
    let first = |status| [plain(&format!("pi_p,charge,2000,USD,{status},@20,,,;re_q,refund,2000,USD,paid,@22,,,;vo_x,void,2000,USD,succeeded,@23,,,"))];
    check(|it| it.resolve(), &[
        (by_order, &captured("paid"), all, "failed"),
        (by_order, &captured("refunded"), all, "unclear_row"),
        (again, &first("paid"), all, "failed"),
        (again, &first("refunded"), all, "unclear_row"),
    ]);
}

#[test]
#[rustfmt::skip]
fn two_successes_with_one_id_and_two_types_may_be_two_payments() {
    for (kind, other, expected) in [
        ("charge", "capture", "pass 4400"),
        ("charge", "", "incomplete"),
        ("charge", "adjustment", "incomplete"),
        ("transfer", "", "incomplete"),
        ("transfer", "payout", "incomplete"),
        ("transfer", "charge", "incomplete"),
    ] {
        let rows = format!("pi_p,{kind},2000,USD,paid,@20,,,;pi_p,{other},2000,USD,paid,@21,,,");
        check(|it| it.verify(), &[(&PAID.replace("charge", kind), &[plain(&rows)], &[], expected)]);
    }
}
