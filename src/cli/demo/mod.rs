//! `payonce demo`: the real worker, with stand-ins for Kafka, Redis and the gateway.

mod ending;
mod stage;

use std::collections::HashSet;
use std::io;

use anyhow::{bail, ensure};
use serde_json::{Value, json};

use super::output::{Exit, Stdout};
use crate::client::Reply;
use crate::payment::{Money, Status};
use crate::sandbox::{Behaviour, Hold, Options, Sandbox};
use crate::worker;
use stage::{Caller, Stage, in_time};

const BURST_KEYS: usize = 500;
const BURST_COPIES: usize = 4;

pub async fn execute() -> anyhow::Result<Exit> {
    say("One payonce worker, with Kafka, Redis and the gateway played inside this process.")?;
    say("This gateway charges for every call that it gets, even with a key it has seen.")?;
    let folder = tempfile::TempDir::with_prefix("payonce-demo-")?.keep();
    let ledger = folder.join("ledger.jsonl");
    let sandbox = Sandbox::start(Options {
        ledger: Some(ledger.clone()),
        ..Options::default()
    })?;
    let stage = Stage::start(&sandbox).await?;
    let story = Story {
        caller: stage.caller().await?,
        sandbox: &sandbox,
    };
    let health = stage.servers.health.clone();
    let tell_and_check = async {
        story.tell().await?;
        stage.await_commits().await?;
        ending::replay(&stage).await?;
        ending::verify(&stage, &ledger, &folder.join("report.html")).await
    };
    let result = tokio::select! {
        checked = tell_and_check => checked,
        stopped = worker::run(stage.worker_parts()?, health, std::future::pending()) => {
            stopped?;
            bail!("the worker stopped early")
        }
    };
    // Kafka clients would complain if their broker went before the process does.
    std::mem::forget(stage);
    result
}

struct Story<'a> {
    caller: Caller,
    sandbox: &'a Sandbox,
}

impl Story<'_> {
    async fn tell(self) -> anyhow::Result<()> {
        self.pressed_twice().await?;
        let transfer = self.lost_reply().await?;
        self.changed_amount(transfer).await?;
        self.gateway_timeout().await?;
        self.burst().await
    }

    async fn pressed_twice(&self) -> anyhow::Result<()> {
        say("\n1. A driver presses Pay twice at a car park.")?;
        let parking = charge("car-park-3", 450, "EUR");
        let answers = self.caller.send(&[&parking, &parking]).await?;
        show("first press", &answers[0], Status::Succeeded)?;
        show("second press", &answers[1], Status::Succeeded)
    }

    async fn lost_reply(&self) -> anyhow::Result<Value> {
        say("\n2. An app misses the reply to a transfer, so it sends the transfer again.")?;
        let mut transfer = command("shop-7", "transfer", 125_000, "USD");
        transfer["destination"] = json!("acct_supplier_12");
        self.ask("missed reply", &transfer, Status::Succeeded)
            .await?;
        self.ask("retry", &transfer, Status::Succeeded).await?;
        Ok(transfer)
    }

    async fn changed_amount(&self, mut transfer: Value) -> anyhow::Result<()> {
        say("\n3. A bug reuses that transfer's key with another amount.")?;
        transfer["amount"] = json!(152_000);
        self.ask("same key", &transfer, Status::Conflict).await
    }

    async fn gateway_timeout(&self) -> anyhow::Result<()> {
        say("\n4. The gateway times out, and charges late. payonce asks it, and never resends.")?;
        let hold = Hold::new();
        let late = Behaviour::succeed().hold_booking(&hold).never_answer();
        self.sandbox.script(move |_| late.clone());
        let order = charge("shop-7", 1999, "USD");
        let first = self.caller.enqueue(&order)?;
        show("timeout", &in_time(first.reply()).await?, Status::Unknown)?;
        self.sandbox.script(Behaviour::by_payment_method);
        self.ask("retry", &order, Status::Unknown).await?;
        hold.release();
        let settled = in_time(first.final_reply()).await?;
        show("after lookup", &settled, Status::Succeeded)
    }

    async fn burst(&self) -> anyhow::Result<()> {
        say(&format!(
            "\n5. A retry storm sends {BURST_KEYS} payments {BURST_COPIES} times each, all at once."
        ))?;
        let payments: Vec<_> = (100..)
            .take(BURST_KEYS)
            .map(|amount| charge("shop-7", amount, "USD"))
            .collect();
        let storm = Vec::from_iter(&payments).repeat(BURST_COPIES);
        let answers = self.caller.send(&storm).await?;
        let replayed = answers.iter().filter(|answer| answer.replayed);
        let distinct: HashSet<_> = answers.iter().map(|answer| &answer.value).collect();
        let (replies, distinct, replayed) = (answers.len(), distinct.len(), replayed.count());
        say(&format!(
            "   {replies} replies: {distinct} distinct, {replayed} replayed"
        ))?;
        let problem = "copies of one payment got different replies";
        ensure!(distinct == BURST_KEYS, problem);
        Ok(())
    }

    async fn ask(&self, label: &str, command: &Value, expected: Status) -> anyhow::Result<()> {
        show(label, &self.caller.send(&[command]).await?[0], expected)
    }
}

/// A command with a new key.
fn command(account: &str, kind: &str, amount: u64, currency: &str) -> Value {
    json!({
        "idempotency_key": uuid::Uuid::new_v4(),
        "account": account,
        "type": kind,
        "amount": amount,
        "currency": currency,
        "created_at": jiff::Timestamp::now(),
    })
}

fn charge(account: &str, amount: u64, currency: &str) -> Value {
    let mut charge = command(account, "charge", amount, currency);
    charge["payment_method"] = json!("pm_card_4242");
    charge
}

/// Prints a reply, and fails if it is not the one that the story promises.
fn show(label: &str, reply: &Reply, expected: Status) -> anyhow::Result<()> {
    let money = Money {
        amount: reply.amount.unwrap_or_default(),
        currency: reply.currency.as_deref().unwrap_or_default().parse()?,
    };
    let status = reply.status;
    let detail = reply.payment_id.as_ref().or(reply.reason.as_ref());
    let detail = detail.map_or("", String::as_str);
    let replayed = if reply.replayed { " (replayed)" } else { "" };
    say(&format!(
        "   {label:<13}{money:>12}  {status:<10} {detail}{replayed}"
    ))?;
    ensure!(status == expected, "that reply should be {expected}");
    Ok(())
}

fn say(line: &str) -> io::Result<()> {
    Stdout::line(line)
}
