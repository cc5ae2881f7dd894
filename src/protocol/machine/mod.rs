//! A key's life as one state machine: an event and the time go in, and the next action comes out.
//!
//! Start with [`KeyMachine::step`] in `steps.rs`, which shows the seven steps. It knows *how* a key
//! is claimed, taken over, settled and parked. *Whether* to is up to the party that drives it, and
//! each has a file: a delivery, the retry of a waiting key, the resolver, an operator or an import.

mod delivery;
mod import;
mod operator;
mod party;
mod resolver;
mod retry;
mod signals;
mod steps;

pub use delivery::Delivery;
pub use import::{Import, Standing};
pub use operator::{Decision, Finding, Judged, Operator};
pub use party::Party;
pub use resolver::Resolver;
pub use retry::Retry;
pub use signals::{Action, Alert, Context, Ending, Event, Receipt, Reply, Resolution, Scan};
pub use steps::KeyMachine;
