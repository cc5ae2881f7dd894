//! Publishes a file of commands, once all of it has been checked.

mod check;
mod send;
mod wait;

pub use check::check;
pub use send::send;
pub use wait::send_and_wait;
