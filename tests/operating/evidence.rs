//! Exports that would fail a key whose money has moved, were their silence believed.

use serde_json::{Value, json};

use crate::ledgers::{LANDED, after_trading, resolve};
use crate::support::record::{Record, charge};
use crate::support::stack::Stack;
use crate::tools::{file_of, inspect, listed, report, seconds_from_now};

struct Shop {
    stack: Stack,
    rows: Vec<Value>,
}

impl Shop {
    fn after(records: &[Record]) -> Self {
        let stack = after_trading(records);
        let rows = stack
            .sandbox
            .ledger()
            .iter()
            .map(|row| json!(row))
            .collect();
        Self { stack, rows }
    }

    /// The ledger, with each row changed.
    fn with(&self, change: impl Fn(&mut Value)) -> Vec<Value> {
        let mut rows = self.rows.clone();
        rows.iter_mut().for_each(change);
        rows
    }

    fn row(&self, key: &str, changes: Value) -> Value {
        let mut row = self
            .rows
            .iter()
            .find(|row| row["idempotency_key"] == key)
            .unwrap()
            .clone();
        (changes.as_object().unwrap().iter()).for_each(|(name, value)| row[name] = value.clone());
        row
    }

    /// The ledger, with these rows in the place of the key's.
    fn replacing(&self, key: &str, changes: &[Value]) -> Vec<Value> {
        let others = self
            .rows
            .iter()
            .filter(|row| row["idempotency_key"] != key)
            .cloned();
        others
            .chain(changes.iter().map(|it| self.row(key, it.clone())))
            .collect()
    }

    /// What would become of each key, with all that a user can say in favour of the ledger's silence.
    #[track_caller]
    fn would(&self, rows: &[Value], options: &[&str]) -> Value {
        let (from, to) = (seconds_from_now(-600), seconds_from_now(600));
        let usual = [
            "--dry-run",
            "--not-charged",
            "--ledger-from",
            &from,
            "--ledger-to",
            &to,
        ];
        resolve(&self.stack, rows, &[&usual, options].concat(), LANDED).1
    }
}

fn unname(row: &mut Value) {
    for name in ["key", "account", "idempotency_key"] {
        row[name] = Value::Null;
    }
}

fn priced(key: &str, amount: u64) -> Record {
    charge(key).with("amount", amount)
}

#[test]
fn a_charge_in_another_currency_or_unit_is_never_taken_for_none() {
    let shop = Shop::after(&[
        priced("known", 500),
        priced("paid", 2000),
        priced("lost", 700),
    ]);
    assert_eq!(
        shop.would(&shop.rows, &[]),
        json!({"paid": "succeeded", "lost": "failed"})
    );

    let converted = json!({"key": "", "idempotency_key": "", "amount": 3358, "currency": "NZD"});
    let unclear = json!({"paid": "unclear_row", "lost": "unclear_row"});
    assert_eq!(
        shop.would(&shop.replacing("paid", &[converted]), &[]),
        unclear
    );
    let major = shop.with(|row| row["amount"] = (row["amount"].as_u64().unwrap() / 100).into());
    assert_eq!(
        shop.would(&major, &[]),
        json!({"paid": "wrong_amount", "lost": "misread_ledger"})
    );
    assert_eq!(
        shop.would(&major, &["--amounts", "major"]),
        shop.would(&shop.rows, &[])
    );
    let mut keyless = major;
    keyless.iter_mut().for_each(unname);
    assert_eq!(shop.would(&keyless, &[]), unclear);

    let lines = String::from_iter(keyless.iter().map(|row| format!("{row}\n")));
    let file = file_of(&lines);
    let (_, output) = shop.stack.run(
        &[
            "resolve",
            "--dry-run",
            "--ledger",
            file.path().to_str().unwrap(),
        ],
        &[],
    );
    assert!(
        output.contains(
            "every amount is 100 times smaller than its command's: try `--amounts major`"
        ),
        "{output}"
    );

    let paid = shop.row("paid", json!({}));
    let (header, created) = (
        paid["key"].as_str().unwrap(),
        paid["created"].as_str().unwrap(),
    );
    let balance = file_of(&format!(
        "id,Type,Source,Amount,Fee,Net,Currency,Created (UTC),Customer Facing Amount,Customer Facing Currency,payonce_key (metadata)\n\
         txn_7,charge,ch_7,33.58,1.50,,nzd,{},20.00,usd,{header}\n",
        created[..16].replace('T', " ")
    ));
    let arguments = [
        "resolve",
        "--not-charged",
        "--reason=the balance",
        "--ledger",
        balance.path().to_str().unwrap(),
    ];
    assert_eq!(report(&shop.stack, &arguments, LANDED).1["settled"], 1);
    assert_eq!(inspect(&shop.stack, "paid")["payment_id"], "ch_7");
    assert_eq!(listed(&shop.stack), ["lost"]);
}

#[test]
fn a_row_that_names_the_key_counts_under_any_label() {
    let transfer = |key| {
        priced(key, 7000)
            .with("type", "transfer")
            .with("destination", "acct_1")
    };
    let shop = Shop::after(&[transfer("known"), transfer("paid")]);
    let would = |changes: Value, options: &[&str]| {
        shop.would(&shop.replacing("paid", &[changes]), options)["paid"].clone()
    };
    for label in ["payout", "withdrawal", "adjustment", "charge", ""] {
        assert_eq!(would(json!({"type": label}), &[]), "succeeded", "{label}");
        assert_eq!(
            would(json!({"type": label, "amount": -7000}), &[]),
            "succeeded",
            "{label}"
        );
        assert_eq!(
            would(
                json!({"type": label, "key": "", "idempotency_key": ""}),
                &[]
            ),
            "unclear_row",
            "{label}"
        );
    }
    assert_eq!(
        would(json!({"channel": "bank"}), &["--skip", "channel=bank"]),
        "succeeded"
    );
    for related in [
        json!({"type": "fee", "amount": 25}),
        json!({"type": "dispute"}),
        json!({"type": "refund"}),
    ] {
        assert_eq!(would(related, &[]), "unclear_row");
    }
}

#[test]
fn silence_never_fails_a_key_that_the_gateway_acknowledged() {
    let shop = Shop::after(&[priced("known", 500), charge("acknowledged")]);
    let would = |changes: &[Value]| {
        shop.would(&shop.replacing("acknowledged", changes), &[])["acknowledged"].clone()
    };
    assert_eq!(would(&[]), "acknowledged");
    assert_eq!(
        would(&[json!({"status": "failed", "id": "pay_another"})]),
        "acknowledged"
    );
    assert_eq!(
        would(&[json!({"status": "succeeded", "id": "pay_another"})]),
        "other_payment"
    );
    assert_eq!(would(&[json!({"status": "failed"})]), "failed");
    assert_eq!(
        would(&[json!({"status": "succeeded", "key": "", "idempotency_key": ""})]),
        "succeeded"
    );
}

#[test]
fn rows_that_share_an_id_never_fail_a_key_beside_a_success_in_any_order() {
    let shop = Shop::after(&[priced("known", 500), charge("paid")]);
    for (other, expected) in [
        (json!({"status": "failed"}), "succeeded"),
        (json!({"status": "failed", "created": null}), "succeeded"),
        (
            json!({"status": "failed", "created": seconds_from_now(60)}),
            "contradictory_rows",
        ),
        (json!({"created": seconds_from_now(60)}), "several_charges"),
    ] {
        for changes in [[json!({}), other.clone()], [other.clone(), json!({})]] {
            assert_eq!(
                shop.would(&shop.replacing("paid", &changes), &[])["paid"],
                expected,
                "{other}"
            );
        }
    }
}

#[test]
fn silence_counts_only_for_what_the_ledger_has_shown_that_it_lists() {
    let refund = priced("lost-refund", 1)
        .with("type", "refund")
        .with("payment_id", "pay_1");
    let shop = Shop::after(&[
        priced("known-1", 500),
        priced("known-2", 600).with("account", "shop-9"),
        priced("lost", 2),
        priced("lost-euros", 3).with("currency", "EUR"),
        priced("lost-elsewhere", 4).with("account", "shop-8"),
        refund,
    ]);
    let mut expected = json!({
        "lost": "failed", "lost-euros": "unproven_ledger", "lost-elsewhere": "unproven_ledger",
        "lost-refund": "not_listed",
    });
    assert_eq!(shop.would(&shop.rows, &[]), expected);
    expected["lost-refund"] = "parent_not_listed".into();
    assert_eq!(
        shop.would(&shop.rows, &["--types", "charge,refund"]),
        expected
    );
    for rows in [
        shop.replacing("known-2", &[]),
        shop.replacing("known-2", &[json!({"amount": 601})]),
    ] {
        assert_eq!(shop.would(&rows, &[])["lost"], "incomplete_ledger");
    }
    let local = shop.with(|row| row["created"] = seconds_from_now(-8 * 3600).into());
    assert_eq!(shop.would(&local, &[])["lost"], "misread_ledger");
}

#[test]
fn an_order_number_alone_settles_its_key_and_no_other_of_the_order() {
    let order =
        |key: &str, reference: &str, amount| priced(key, amount).with("reference", reference);
    let mut records = Vec::from_iter(
        (0..294).map(|number| order(&format!("paid-{number}"), &format!("order-{number}"), 1999)),
    );
    records.extend([
        order("lost-alone", "alone", 1999),
        order("declined-first", "retried", 1999),
        order("paid-second", "retried", 1999),
        order("known-first", "settled", 1999),
        order("lost-second", "settled", 1999),
        order("paid-deposit", "in parts", 500),
        order("lost-balance", "in parts", 1500),
        order("paid-twin", "twins", 800),
        order("lost-twin", "twins", 800),
    ]);
    let shop = Shop::after(&records);
    let rows = shop.with(unname);
    let mut found = shop.would(&rows, &[]);
    for number in 0..294 {
        let said = found
            .as_object_mut()
            .unwrap()
            .remove(&format!("paid-{number}"));
        assert_eq!(said.unwrap(), "succeeded");
    }
    let expected = json!({
        "lost-alone": "failed", "paid-second": "succeeded", "lost-second": "failed",
        "paid-deposit": "succeeded", "lost-balance": "failed",
        "paid-twin": "unclear_row", "lost-twin": "unclear_row",
    });
    assert_eq!(found, expected);

    let paid_again_by_hand =
        json!({"id": "pay_hand", "reference": "alone", "created": seconds_from_now(500)});
    let mut later = shop.row("paid-0", paid_again_by_hand);
    unname(&mut later);
    assert_eq!(
        shop.would(&[&rows[..], &[later]].concat(), &[])["lost-alone"],
        "unclear_row"
    );

    resolve(&shop.stack, &rows, &[], &[]);
    for key in ["paid-293", "paid-second", "paid-deposit"] {
        assert_eq!(
            inspect(&shop.stack, key)["payment_id"],
            shop.row(key, json!({}))["id"]
        );
    }
    assert_eq!(listed(&shop.stack).len(), 5);
}

#[test]
fn a_row_of_another_payment_of_the_order_settles_nothing() {
    let order = |key: &str| priced(key, 2500).with("reference", "order-1");
    let refund =
        |key: &str, target: &str| order(key).with("type", "refund").with("payment_id", target);
    let shop = Shop::after(&[
        priced("known", 500),
        order("lost").with("reference", "order-2"),
        refund("lost-refund", "pay_1"),
        refund("paid-refund", "pay_2").with("reference", "return-7"),
    ]);
    let with_row = |changes: Value| {
        shop.would(
            &[
                shop.row("known", json!({})),
                shop.row("paid-refund", changes),
            ],
            &[],
        )
    };
    let its_charge = json!({"id": "pay_1", "type": "", "key": "", "idempotency_key": "", "reference": "order-1"});
    assert_eq!(with_row(its_charge)["lost-refund"], "unclear_row");
    let anothers =
        json!({"type": "charge", "key": "", "idempotency_key": "anothers", "reference": "order-2"});
    assert_eq!(with_row(anothers)["lost"], "unclear_row");

    // A credit has the order of the sale that it refunds.
    let [id, created] = ["id", "created"].map(|name| {
        shop.row("paid-refund", json!({}))[name]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let export = file_of(&format!(
        "Transaction ID,Transaction Type,Transaction Status,Created Datetime,Currency ISO Code,Amount Authorized,Order ID,Refunded Transaction ID\n\
         {id},credit,settled,{created},USD,25.00,order-1,pay_2\n"
    ));
    let arguments = [
        "resolve",
        "--not-charged",
        "--reason=the search",
        "--ledger",
        export.path().to_str().unwrap(),
    ];
    report(&shop.stack, &arguments, LANDED);
    assert_eq!(inspect(&shop.stack, "paid-refund")["payment_id"], id);
    assert_eq!(listed(&shop.stack).len(), 2);
}

#[test]
fn a_nameless_row_of_its_time_may_be_its_payment_whatever_the_amount() {
    let shop = Shop::after(&[priced("known", 500), priced("paid", 2500)]);
    for (reference, seconds) in [("", 0), ("GW-991", 0), ("", -90)] {
        let surcharged = json!({
            "key": "", "idempotency_key": "", "amount": 2575,
            "reference": reference, "created": seconds_from_now(seconds),
        });
        let rows = shop.replacing("paid", &[surcharged]);
        assert_eq!(shop.would(&rows, &[])["paid"], "unclear_row");
    }
}

#[test]
fn a_row_of_its_order_and_amount_under_another_type_settles_nothing() {
    let order = priced("paid", 700).with("reference", "order-2");
    let shop = Shop::after(&[priced("known", 500), order]);
    for kind in ["adjustment", "transfer", "reserve", "payout"] {
        let alike = json!({"key": "", "idempotency_key": "", "type": kind});
        let rows = shop.replacing("paid", &[alike]);
        assert_eq!(shop.would(&rows, &[])["paid"], "unclear_row", "{kind}");
    }
}

#[test]
fn neither_a_planned_payout_nor_another_gateways_file_stretches_a_stale_export() {
    let shop = Shop::after(&[
        priced("known-1", 500),
        priced("known-2", 600),
        priced("lost", 2500),
    ]);
    let line = |key: &str, seconds, kind| {
        let id = shop.row(key, json!({}))["id"].as_str().unwrap().to_owned();
        let others = format!(
            "old-{key},{key}-old,charge,7,USD,paid,{}",
            seconds_from_now(-120)
        );
        let own = format!(
            "{id},{key},charge,{},USD,paid,{}",
            shop.row(key, json!({}))["amount"],
            shop.row(key, json!({}))["created"].as_str().unwrap()
        );
        format!(
            "{others}\n{own}\nnew-{key},{key}-new,{kind},9,USD,paid,{}\n",
            seconds_from_now(seconds)
        )
    };
    let would = |files: [String; 2]| {
        let names = [
            "id,key,type,amount,currency,status,created",
            "id,key,type,amount,currency,state,created",
        ];
        let files = [0, 1].map(|place| file_of(&format!("{}\n{}", names[place], files[place])));
        let paths = files.each_ref().map(|file| file.path().to_str().unwrap());
        let arguments = [
            &["resolve", "--dry-run", "--not-charged", "--ledger"][..],
            &paths,
        ]
        .concat();
        let line = report(&shop.stack, &arguments, LANDED).1["keys"][0].clone();
        line["status"]
            .as_str()
            .or(line["cause"].as_str())
            .unwrap()
            .to_owned()
    };
    let whole = line("known-1", 120, "charge");
    assert_eq!(
        would([whole.clone(), line("known-2", 120, "charge")]),
        "failed"
    );
    assert_eq!(
        would([whole.clone(), line("known-2", -60, "charge")]),
        "outside_ledger"
    );
    assert_eq!(
        would([whole, line("known-2", 86_400, "payout")]),
        "outside_ledger"
    );
}
