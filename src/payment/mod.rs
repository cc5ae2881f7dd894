//! What a payment is: key, money, command, fingerprint, outcome and reply.

mod address;
mod command;
pub mod dead_letter;
pub mod json;
mod key;
mod message;
mod money;
mod outcome;
mod read;
pub mod reply;

pub use address::{Caller, ReturnAddress, Source};
pub use command::{Command, Fingerprint, Invalid, Kind, Subject};
pub use key::{KeyId, canonical_key};
pub use message::{Header, Message};
pub use money::{Currency, Money, UnknownCurrency};
pub use outcome::{Outcome, Status};
pub use reply::Reply;
