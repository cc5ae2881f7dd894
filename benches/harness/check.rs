//! A run counts only with one charge for each new key, and one right reply for each delivery.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};
use serde::Deserialize;

use crate::load::Round;
use crate::topics::Topics;

#[derive(Deserialize)]
struct Charge<'a> {
    id: &'a str,
    idempotency_key: &'a str,
    amount: u64,
    reference: &'a str,
}

#[derive(Deserialize)]
struct Reply<'a> {
    idempotency_key: &'a str,
    status: &'a str,
    amount: u64,
    payment_id: String,
}

/// Reads each round's part of the ledger and the replies. Whatever comes late fails the next round.
pub struct Checker {
    ledger: File,
    /// By number.
    payment_ids: Vec<String>,
    command_ends: Vec<u64>,
    reply_ends: Vec<u64>,
}

impl Checker {
    pub fn new(ledger: &Path, partitions: u32) -> Self {
        Self {
            ledger: File::open(ledger).unwrap(),
            payment_ids: Vec::new(),
            command_ends: vec![0; partitions as usize],
            reply_ends: vec![0; partitions as usize],
        }
    }

    pub fn keys(&self) -> usize {
        self.payment_ids.len()
    }

    pub fn deliveries(&self) -> u64 {
        self.command_ends.iter().sum()
    }

    /// Waits for the round's replies. Returns when each command's was read.
    pub fn check(&mut self, round: &Round, topics: &Topics) -> Vec<Instant> {
        let replies = self.read_replies(round, topics);
        self.read_charges(round);
        for (command, (_, payment_id)) in round.commands.iter().zip(&replies) {
            assert_eq!(*payment_id, self.payment_ids[command.number]);
        }
        replies.into_iter().map(|(arrival, _)| arrival).collect()
    }

    pub fn check_that_nothing_followed(&mut self, topics: &Topics) {
        assert_eq!(topics.ends(&topics.replies), self.reply_ends, "replies");
        assert_eq!(self.new_ledger_lines(), "", "charges after the last reply");
    }

    /// The time and the payment id of each, in the order of the commands.
    fn read_replies(&mut self, round: &Round, topics: &Topics) -> Vec<(Instant, String)> {
        let mut places = vec![Vec::new(); self.command_ends.len()];
        for (place, command) in round.commands.iter().enumerate() {
            places[command.partition].push(place);
        }
        let mut replies = vec![None; round.commands.len()];
        topics.read_replies(&self.reply_ends.clone(), replies.len(), |message| {
            self.reply_ends[message.partition() as usize] = message.offset() as u64 + 1;
            let (partition, offset) = source(message).expect("a reply names its source");
            let index = offset.checked_sub(self.command_ends[partition]);
            let place = places[partition][index.expect("a second reply") as usize];
            let command = &round.commands[place];
            let value = message.payload_view::<str>().unwrap().unwrap();
            let reply: Reply =
                serde_json::from_str(value).unwrap_or_else(|error| panic!("{value}: {error}"));
            assert_eq!(message.key(), Some(command.record_key.as_bytes()));
            assert_eq!(
                (reply.idempotency_key, reply.status, reply.amount),
                (command.key.as_str(), "succeeded", command.amount)
            );
            let earlier = replies[place].replace((Instant::now(), reply.payment_id));
            assert!(earlier.is_none(), "a second reply: {value}");
        });
        for (end, places) in self.command_ends.iter_mut().zip(places) {
            *end += places.len() as u64;
        }
        replies.into_iter().map(Option::unwrap).collect()
    }

    fn read_charges(&mut self, round: &Round) {
        let mut uncharged = vec![None; round.new.len()];
        for command in &round.commands {
            if round.new.contains(&command.number) {
                uncharged[command.number - round.new.start] = Some(command);
            }
        }
        self.payment_ids.resize(round.new.end, String::new());
        for (place, line) in self.new_ledger_lines().lines().enumerate() {
            let charge: Charge = serde_json::from_str(line).unwrap();
            let number: usize = charge.reference.parse().unwrap();
            let index = number.checked_sub(round.new.start);
            let command = index.and_then(|index| uncharged[index].take());
            let command = command.unwrap_or_else(|| panic!("a second charge: {line}"));
            assert_eq!(
                (charge.idempotency_key, charge.amount),
                (command.key.as_str(), command.amount)
            );
            let is_in_order = index == Some(place);
            assert!(is_in_order || !round.is_ordered, "out of order: {line}");
            self.payment_ids[number] = charge.id.into();
        }
        assert_eq!(uncharged.iter().flatten().count(), 0, "keys not charged");
    }

    fn new_ledger_lines(&mut self) -> String {
        let mut lines = String::new();
        self.ledger.read_to_string(&mut lines).unwrap();
        lines
    }
}

fn source(reply: &BorrowedMessage) -> Option<(usize, u64)> {
    let mut headers = reply.headers()?.iter();
    let header = headers.find(|header| header.key == "payonce-source")?;
    let mut parts = str::from_utf8(header.value?).ok()?.split('/').skip(1);
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
