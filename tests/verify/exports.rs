//! The gateways' own exports, written here from the sandbox's ledger, and read with no option.

use jiff::Timestamp;
use payonce::sandbox::Behaviour;
use serde_json::{Value, json};

use crate::support::record::{ACCOUNT, charge};
use crate::support::stack::Stack;
use crate::support::wait;
use crate::tools::{
    Verified, booked, charge_again, file_of, path, row_of, text, time, verify_with, work_off,
};

/// A header, and the lines that each thing leaves. `{NAME}` stands for a value of the payment.
struct Export {
    name: &'static str,
    zone: &'static str,
    time_format: &'static str,
    header: &'static str,
    charge: &'static str,
    decline: &'static str,
    refund: &'static str,
    /// The gateway's own rows. They follow the first charge, and may use its values.
    others: &'static str,
}

const ISO: &str = "%Y-%m-%d %H:%M:%S";

#[rustfmt::skip]
const EXPORTS: [Export; 11] = [
    Export {
        name: "Stripe payments", zone: "UTC", time_format: ISO,
        header: "id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Converted Amount,Converted Amount Refunded,Converted Currency,Decline Reason,Description,Fee,Refunded date (UTC),Status,Seller Message,Customer ID,payonce_key (metadata),payonce_account (metadata),payonce_idempotency_key (metadata)",
        charge: "ch_{n},{time},{amount},0.00,usd,true,33.58,,nzd,,,1.50,,Paid,Payment complete.,cus_1,{header},{account},{key}",
        decline: "ch_{n},{time},{amount},0.00,usd,false,{amount},,usd,card_declined,,0.00,,Failed,,cus_1,{header},{account},{key}",
        refund: "",
        others: ",{time},12.00,0.00,usd,,,,,,,,,requires_payment_method,,,,,",
    },
    Export {
        name: "Stripe payments", zone: "UTC", time_format: "%Y-%m-%d %H:%M",
        header: "id,Description,Created (UTC),Amount,Amount Refunded,Currency,Converted Amount,Fee,Converted Currency,Mode,Status,Captured,Card ID,Card Last4,Disputed Amount,Dispute Date (UTC),Invoice ID,Invoice Number,Transfer Group,PaymentIntent ID,payonce_key (metadata)",
        charge: "ch_f{n},,{time},{amount},0.00,usd,,,,Live,Failed,false,pm_1,0002,,,,,,{id},{header}\nch_{n},,{time},{amount},0.00,usd,33.58,1.50,nzd,Live,Paid,true,pm_2,4242,,,,,,{id},{header}",
        decline: "ch_{n},,{time},{amount},0.00,usd,,,,Live,Failed,false,pm_1,0002,,,,,,{id},{header}",
        refund: "",
        others: "",
    },
    Export {
        name: "Stripe balance history", zone: "UTC", time_format: "%Y-%m-%d %H:%M",
        header: "id,Type,Source,Amount,Fee,Net,Currency,Created (UTC),Available On (UTC),Description,Customer Facing Amount,Customer Facing Currency,Transfer,payonce_key (metadata)",
        charge: "txn_{n},charge,ch_{n},33.58,1.50,32.08,nzd,{time},{time},,{amount},usd,po_1,{header}",
        decline: "",
        refund: "txn_{n},refund,ch_0,-8.40,0.00,-8.40,nzd,{time},{time},REFUND FOR CHARGE,-{amount},usd,po_1,{header}",
        others: "txn_a,stripe_fee,,-0.50,0.00,-0.50,nzd,{time},{time},Billing,,,,\ntxn_b,payout,po_1,-90.00,0.00,-90.00,nzd,{time},{time},STRIPE PAYOUT,,,,\ntxn_c,adjustment,du_1,-33.58,25.00,-58.58,nzd,{time},{time},Chargeback,-{amount},usd,,",
    },
    Export {
        name: "Stripe itemized balance report", zone: "UTC", time_format: ISO,
        header: "balance_transaction_id,created_utc,available_on_utc,currency,gross,fee,net,reporting_category,source_id,description,customer_facing_amount,customer_facing_currency,charge_id,payment_intent_id,payment_metadata[payonce_key]",
        charge: "txn_{n},{time},{time},nzd,33.58,1.50,32.08,charge,ch_{n},,{amount},usd,ch_{n},{id},{header}",
        decline: "",
        refund: "txn_{n},{time},{time},nzd,-8.40,0.00,-8.40,refund,{id},,-{amount},usd,ch_0,{parent},{parent_header}",
        others: "txn_a,{time},{time},nzd,-0.505,0.00,-0.505,fee,,Billing,,,,,\ntxn_b,{time},{time},nzd,33.58,0.00,33.58,dispute_reversal,du_1,,{amount},usd,ch_0,{id},{header}\ntxn_c,{time},{time},nzd,-1.00,0.00,-1.00,contribution,,,,,,,",
    },
    Export {
        name: "PayPal activity", zone: "America/Los_Angeles", time_format: "\"%m/%d/%Y\",\"%H:%M:%S\",\"%Z\"",
        header: "\u{feff}\"Date\",\"Time\",\"TimeZone\",\"Name\",\"Type\",\"Status\",\"Currency\",\"Gross\",\"Fee\",\"Net\",\"Transaction ID\",\"Reference Txn ID\",\"Invoice Number\",\"Custom Number\",\"Balance\",\"Balance Impact\"",
        charge: "{time},,General Authorization,Pending,USD,\"{grouped}\",0.00,0.00,AUTH{n},,{key},,,Memo\n{time},,General Authorization,Completed,USD,\"{grouped}\",0.00,0.00,AUTH{n},,{key},,,Memo\n{time},,Express Checkout Payment,Completed,USD,\"{grouped}\",-0.88,1.00,{id},AUTH{n},{key},,,Credit",
        decline: "{time},,Express Checkout Payment,Denied,USD,{amount},0.00,0.00,{id},,{key},,,Memo",
        refund: "{time},,Payment Refund,Completed,USD,-{amount},0.00,-{amount},{id},{parent},{parent_key},,,Debit",
        others: "{time},,Payment Hold,Completed,USD,-{amount},0.00,0.00,HOLD,{id},{key},,,Debit\n{time},,Payment Release,Completed,USD,{amount},0.00,0.00,FREE,{id},{key},,,Credit\n{time},,General Currency Conversion,Completed,EUR,18.00,0.00,18.00,CONV,{id},{key},,,Credit\n{time},,General Withdrawal,Pending,USD,-90.00,0.00,-90.00,OUT,,,,,Debit",
    },
    Export {
        name: "PayPal activity", zone: "Europe/London", time_format: "%-d/%-m/%Y,%H:%M:%S,%Q",
        header: "Date,Time,Time Zone,Description,Currency,Gross,Fee,Net,Balance,Transaction ID,From Email Address,Name,Bank Name,Invoice ID,Reference Txn ID",
        charge: "{time},Website Payment,USD,\"{grouped}\",-0.88,1.00,,{id},,,,{reference},",
        decline: "",
        refund: "{time},Payment Refund,USD,-{amount},0,-{amount},,{id},,,,{reference},{parent}",
        others: "{time},General Withdrawal - Bank Account,USD,-90.00,0,-90.00,,OUT,,,,,",
    },
    Export {
        name: "Adyen settlement details", zone: "Europe/Amsterdam", time_format: "%Y-%m-%d %H:%M:%S,%Z",
        header: "Company Account,Merchant Account,Psp Reference,Merchant Reference,Payment Method,Creation Date,TimeZone,Type,Modification Reference,Gross Currency,Gross Debit (GC),Gross Credit (GC),Exchange Rate,Net Currency,Net Debit (NC),Net Credit (NC),Commission (NC),Modification Merchant Reference,Batch Number",
        charge: "Co,Shop,{id},{key},visa,{time},Settled,7726{n},USD,,{short},0.9,EUR,,17.5,.11,<auto>,7",
        decline: "",
        refund: "Co,Shop,{parent},{parent_key},visa,{time},Refunded,{id},USD,{short},,0.9,EUR,4.5,,,{key},7",
        others: "Co,Shop,,,,{time},Fee,Transaction Fees,USD,,,,EUR,.3,,,,7\nCo,Shop,,,,{time},MerchantPayout,\"TX1XT batch 7, Shop\",,,,,EUR,19.7,,,,7\nCo,Shop,{id},{key},visa,{time},Chargeback,9926,USD,{short},,0.9,EUR,25,,,,7",
    },
    // Here a second charge is a second capture of the same payment.
    Export {
        name: "Adyen settlement details", zone: "Europe/Amsterdam", time_format: "%Y-%m-%d %H:%M:%S,%Z",
        header: "Psp Reference,Merchant Reference,Creation Date,TimeZone,Type,Modification Reference,Gross Currency,Gross Debit (GC),Gross Credit (GC)",
        charge: "{first_id},{reference},{time},Settled,7726{n},USD,,{short}",
        decline: "",
        refund: "{parent},{reference},{time},Refunded,{id},USD,{short},",
        others: "",
    },
    Export {
        name: "Adyen payment accounting", zone: "America/New_York", time_format: "%Y-%m-%d %H:%M:%S,%Z",
        header: "Company Account,Merchant Account,Psp Reference,Merchant Reference,Booking Date,TimeZone,Record Type,Modification Psp Reference,Main Currency,Main Amount,Payment Currency,Received (PC),Authorised (PC),Captured (PC),Settlement Currency,Payable (SC),Modification Merchant Reference",
        charge: "Co,Shop,{id},{reference},{time},Settled,7726{n},EUR,17.50,USD,,0.00,-{amount},EUR,17.50,<auto>\nCo,Shop,{id},{reference},{time},Received,,USD,{amount},USD,{amount},,,,,\nCo,Shop,{id},{reference},{time},Authorised,,USD,{amount},USD,-{amount},{amount},,,,\nCo,Shop,{id},{reference},{time},SentForSettle,7726{n},USD,{amount},USD,,-{amount},{amount},,,<auto>",
        decline: "Co,Shop,{id},{reference},{time},Received,,USD,{amount},USD,{amount},,,,,\nCo,Shop,{id},{reference},{time},Refused,,USD,{amount},USD,-{amount},,,,,",
        refund: "Co,Shop,{parent},{reference},{time},SentForRefund,{id},USD,{amount},USD,,,-{amount},,,\nCo,Shop,{parent},{reference},{time},Refunded,{id},EUR,4.50,USD,,,{amount},EUR,-4.50,",
        others: "",
    },
    Export {
        name: "Square transactions", zone: "America/New_York", time_format: "%Y-%m-%d,%H:%M:%S,Eastern Time (US & Canada)",
        header: "Date,Time,Time Zone,Gross Sales,Discounts,Net Sales,Tax,Tip,Partial Refunds,Total Collected,Source,Card,Cash,Fees,Net Total,Transaction ID,Payment ID,Card Brand,Description,Event Type,Location,Transaction Status,Order Reference ID",
        charge: "{time},$1.00,$0.00,$1.00,$0.00,$0.00,$0.00,\"${grouped}\",eCommerce Integrations,\"${grouped}\",$0.00,-$0.88,$1.00,ord{n},{id},Visa,Custom Amount,Payment,Main,Complete,{reference}",
        decline: "",
        refund: "{time},$0.00,$0.00,$0.00,$0.00,$0.00,-${amount},-${amount},eCommerce Integrations,-${amount},$0.00,$0.00,-${amount},ord{n},{id},Visa,,Refund,Main,Complete,",
        others: "",
    },
    Export {
        name: "Braintree transactions", zone: "America/Chicago", time_format: "%m/%d/%Y %H:%M:%S,%Z",
        header: "Transaction ID,Subscription ID,Transaction Type,Transaction Status,Escrow Status,Created Datetime,Created Timezone,Settlement Date,Merchant Account,Currency ISO Code,Amount Authorized,Amount Submitted For Settlement,Tax Amount,Purchase Order Number,Order ID,Refunded Transaction ID,Cardholder Name,Cardholder Name",
        charge: "{id},,sale,settled,,{time},,shop_usd,USD,{amount},{amount},,,{reference},,,",
        decline: "{id},,sale,processor_declined,,{time},,shop_usd,USD,{amount},,,,{reference},,,",
        refund: "{id},,credit,submitted_for_settlement,,{time},,shop_usd,USD,{amount},{amount},,,{reference},{parent},,",
        others: "",
    },
];

impl Export {
    fn write(&self, rows: &[Value]) -> String {
        let mut lines = vec![self.header.to_owned()];
        for (number, row) in rows.iter().enumerate() {
            let template = match (text(&row["type"]), text(&row["status"])) {
                ("refund", _) => self.refund,
                (_, "declined") => self.decline,
                _ => self.charge,
            };
            lines.push(self.fill(template, number, row, rows));
        }
        lines.push(self.fill(self.others, 0, &rows[0], rows));
        lines.join("\n")
    }

    /// The first row is the payment that was refunded.
    fn fill(&self, template: &str, number: usize, row: &Value, rows: &[Value]) -> String {
        let cents = row["amount"].as_u64().unwrap();
        let amount = format!("{}.{:02}", cents / 100, cents % 100);
        let grouped = match amount.split_at_checked(amount.len().saturating_sub(6)) {
            Some((thousands @ "1", rest)) => format!("{thousands},{rest}"),
            _ => amount.clone(),
        };
        let created: Timestamp = text(&row["created"]).parse().unwrap();
        let time = created
            .in_tz(self.zone)
            .unwrap()
            .strftime(self.time_format)
            .to_string();
        let first = rows
            .iter()
            .find(|other| other["key"] == row["key"])
            .unwrap();
        let values = [
            ("n", &*number.to_string()),
            ("id", text(&row["id"])),
            ("first_id", text(&first["id"])),
            ("header", text(&row["key"])),
            ("account", ACCOUNT),
            ("key", text(&row["idempotency_key"])),
            ("reference", text(&row["reference"])),
            ("parent", text(&rows[0]["id"])),
            ("parent_header", text(&rows[0]["key"])),
            ("parent_key", text(&rows[0]["idempotency_key"])),
            ("amount", &amount),
            ("short", amount.trim_end_matches('0').trim_end_matches('.')),
            ("grouped", &grouped),
            ("time", &time),
        ];
        let fill = |line: String, (name, value): &(&str, &str)| {
            line.replace(&format!("{{{name}}}"), value)
        };
        values.iter().fold(template.into(), fill)
    }
}

struct Shop {
    stack: Stack,
    rows: Vec<Value>,
    begun: String,
    /// Before the refund.
    midway: String,
}

impl Shop {
    fn after_trading() -> Self {
        let (stack, begun) = (Stack::start(&[]), time(wait::now_ms() - 120_000));
        stack.script(|call| match call.command.idempotency_key.as_str() {
            "key-1" => Behaviour::decline(),
            _ => Behaviour::succeed(),
        });
        let order = |(number, amount): (u32, u64)| {
            let command = charge(format!("key-{number}"))
                .with("amount", amount)
                .keyed("in order");
            command.with("reference", format!("order-{number}"))
        };
        let amounts = [1999, 900, 2500, 123_450];
        work_off(&stack, &Vec::from_iter((0..).zip(amounts).map(order)));
        let midway = format!("0:{}", amounts.len());
        let paid = row_of(&mut booked(&stack), "key-0")["id"].clone();
        let refund = charge("refund").with("type", "refund").with("amount", 500);
        work_off(
            &stack,
            &[refund.with("payment_id", paid).with("reference", "order-0")],
        );
        let rows = booked(&stack);
        Self {
            stack,
            rows,
            begun,
            midway,
        }
    }

    #[track_caller]
    fn verify(&self, texts: &[String], arguments: &[&str]) -> Verified {
        let files = Vec::from_iter(texts.iter().map(|text| file_of(text)));
        let paths = Vec::from_iter(files.iter().map(path));
        verify_with(
            &self.stack,
            &[&["--ledger"], &paths[..], arguments].concat(),
            &[],
        )
    }

    fn with_again(&self, key: &str) -> Vec<Value> {
        let mut rows = self.rows.clone();
        charge_again(&mut rows, key);
        rows
    }
}

#[test]
fn each_export_passes_with_no_option_and_fails_with_a_second_charge() {
    let shop = Shop::after_trading();
    let soon = time(wait::now_ms() + 120_000);
    for export in &EXPORTS {
        eprintln!("{}", export.write(&shop.rows));
        let lists_refunds = !export.refund.is_empty();
        let whole = if lists_refunds {
            vec![]
        } else {
            vec!["--to", &shop.midway]
        };
        let clean = shop.verify(&[export.write(&shop.rows)], &whole);
        let report = &clean.assert_pass().report;
        assert_eq!(report["coverage"]["ledgers"][0]["export"], export.name);
        let total = &report["totals"][0];
        assert_eq!(total["charged"], json!({"count": 3, "amount": 127_949}));
        assert_eq!(total["refunded"]["amount"], 500 * u64::from(lists_refunds));

        for range in [&[][..], &["--from", &shop.begun, "--to", &soon]] {
            shop.verify(&[export.write(&shop.with_again("key-2"))], range)
                .assert_fail(&[("double_charge", "key-2")]);
        }
        let twice = shop.verify(&[export.write(&shop.with_again("refund"))], &[]);
        assert_ne!(twice.report["verdict"], "pass");
    }
}

#[test]
fn files_of_different_gateways_are_checked_in_one_run() {
    let shop = Shop::after_trading();
    let [stripe, paypal, adyen] = [0, 4, 6].map(|place| &EXPORTS[place]);
    let files = |rows: &[Value]| {
        let of = |keys: &[&str]| {
            Vec::from_iter(
                rows.iter()
                    .filter(|row| keys.contains(&text(&row["idempotency_key"])))
                    .cloned(),
            )
        };
        [
            stripe.write(&of(&["key-1", "key-2"])),
            paypal.write(&of(&["key-3"])),
            adyen.write(&of(&["key-0", "refund"])),
        ]
    };
    assert_eq!(
        shop.verify(&files(&shop.rows), &[])
            .assert_pass()
            .count("charges"),
        4
    );
    shop.verify(&files(&shop.with_again("key-3")), &[])
        .assert_fail(&[("double_charge", "key-3")]);

    // Two reports of one gateway list the same payments, under other ids and times.
    let stripes = Vec::from_iter(EXPORTS[..4].iter().map(|export| export.write(&shop.rows)));
    assert_eq!(shop.verify(&stripes, &[]).assert_pass().count("charges"), 4);
}
