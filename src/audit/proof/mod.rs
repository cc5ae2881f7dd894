//! What a ledger proves, for `verify` and `resolve` alike. Nothing here does I/O or reads a clock.
//!
//! 1. `ties` finds the key of each row: by its ids, its key, or the order's reference.
//! 2. `history` puts one key's facts together, and `payments` merges the rows that tell of one payment.
//! 3. `survey` holds each file against the payments that payonce knows.
//! 4. `reading` concludes from that whether a file is read rightly, and `absence` where its silence counts.
//! 5. `settle` and `orders` draw the conclusions for an open key, and for an order.
//!
//! No rule looks at the order of rows, nor at a file's own date.

mod absence;
mod candidates;
mod facts;
mod follow_ups;
mod history;
mod misreading;
mod obstacle;
pub mod orders;
mod payments;
mod period;
mod reading;
mod rivals;
mod row;
mod settle;
mod survey;
pub mod ties;
mod unexplained;

pub use absence::Absence;
pub use candidates::Candidates;
pub use facts::{Asked, Delivered, Fact, Group, Journalled, OpenKey, Replied, Seen};
pub use follow_ups::acted_on;
pub use history::{Belief, KeyHistory};
pub use obstacle::Obstacle;
pub use payments::{Merged, Payment};
pub use period::{DAY_MS, EDGE_MS, MINUTE_MS, Period};
pub use reading::{Reading, Shown, Terms};
pub use row::{LedgerFile, Marks, Refunded, Row, RowKind, RowStatus, Tie};
pub use settle::{Proof, SettlingTerms, settle};
pub use survey::Survey;
