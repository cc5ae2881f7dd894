//! What a payment is: key, money, command, fingerprint, outcome and reply.

mod address;
mod amount;
mod command;
pub mod dead_letter;
mod envelope;
mod field;
pub mod json;
mod key;
mod mapping;
mod message;
mod money;
mod outcome;
mod read;
pub mod reply;
mod schema;
mod time;

pub use address::{Caller, ReturnAddress, Source};
pub use amount::Unit as AmountUnit;
pub use command::{Command, Fingerprint, Invalid, Kind, Objection, Subject};
pub use key::{KeyId, canonical_key};
pub use mapping::Mapping;
pub use message::{Header, Message};
pub use money::{Currency, Inexact, Money, times_power_of_ten};
pub use outcome::{Outcome, Status};
pub use read::identifier;
pub use reply::Reply;
pub use time::{TimeUnit, UnixTime};
