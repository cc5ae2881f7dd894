//! The commands. A payment is made from its number alone, so its copies are equal and its reply is known.

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;

const LARGE_BYTES: usize = 8192;
const METADATA_VALUE_BYTES: usize = 480;

#[derive(Clone, Copy, PartialEq)]
pub enum Duplicates {
    None,
    /// A fifth of them follow their original at once. The rest repeat any earlier key of the round.
    OneInTen,
    /// Keys of earlier rounds, each once, in random order.
    All,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub duplicates: Duplicates,
    pub has_one_record_key: bool,
    pub is_large: bool,
}

pub struct Command {
    pub number: usize,
    pub key: String,
    pub amount: u64,
    pub record_key: String,
    pub partition: usize,
    pub value: String,
}

pub struct Round {
    pub commands: Vec<Command>,
    /// The numbers that no earlier round had.
    pub new: Range<usize>,
    pub is_ordered: bool,
}

pub struct Load {
    partitions: usize,
    next_number: usize,
    /// The numbers that can come again as small commands with their own record keys.
    repeatable: Vec<usize>,
    random: Rng,
}

impl Load {
    pub fn new(partitions: u32) -> Self {
        Self {
            partitions: partitions as usize,
            next_number: 0,
            repeatable: Vec::new(),
            random: Rng::with_seed(1),
        }
    }

    pub fn round(&mut self, shape: Shape, commands: usize) -> Round {
        let first = self.next_number;
        let numbers = if shape.duplicates == Duplicates::All {
            self.random.shuffle(&mut self.repeatable);
            self.repeatable[..commands].to_vec()
        } else {
            let has_duplicates = shape.duplicates == Duplicates::OneInTen;
            let number = |place| match place % 50 {
                9 if has_duplicates => self.next_number - 1,
                19 | 29 | 39 | 49 if has_duplicates => self.random.usize(first..self.next_number),
                _ => {
                    self.next_number += 1;
                    self.next_number - 1
                }
            };
            (0..commands).map(number).collect()
        };
        let new = first..self.next_number;
        if !shape.is_large && !shape.has_one_record_key {
            self.repeatable.extend(new.clone());
        }
        let commands = numbers.iter().map(|number| self.command(*number, shape));
        Round {
            commands: commands.collect(),
            new,
            is_ordered: shape.has_one_record_key,
        }
    }

    fn command(&self, number: usize, shape: Shape) -> Command {
        let mut random = Rng::with_seed(number as u64);
        let key = uuid::Builder::from_random_bytes(random.u128(..).to_le_bytes());
        let key = key.into_uuid().to_string();
        let (account, amount) = (random.u8(10..100), random.u64(10_000..100_000));
        let (record_key, partition) = if shape.has_one_record_key {
            ("hot".into(), 0)
        } else {
            let partition = random.usize(..self.partitions);
            (format!("shop-{account}/{key}"), partition)
        };
        let mut value = format!(
            r#"{{"idempotency_key":"{key}","account":"shop-{account}","type":"charge","amount":{amount},"currency":"USD","payment_method":"pm_{number:06}","customer":"cus_{number:06}","reference":"{number:06}""#
        );
        if shape.is_large {
            enlarge(&mut value, &mut random);
        }
        value.push('}');
        Command {
            number,
            key,
            amount,
            record_key,
            partition,
            value,
        }
    }
}

/// Adds metadata and a description, in random letters, which compress no better than real text.
fn enlarge(value: &mut String, random: &mut Rng) {
    let mut letters = |count| String::from_iter((0..count).map(|_| random.lowercase()));
    let entries = (0..16).map(|index| {
        let text = letters(METADATA_VALUE_BYTES);
        format!(r#""note_{index:02}":"{text}""#)
    });
    let entries = Vec::from_iter(entries).join(",");
    write!(value, r#","metadata":{{{entries}}},"description":""#).unwrap();
    let description = letters(LARGE_BYTES - value.len() - r#""}"#.len());
    write!(value, r#"{description}""#).unwrap();
}
