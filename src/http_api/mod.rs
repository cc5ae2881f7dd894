//! The HTTP front door. It publishes each request as a command and waits for the reply.
//! It never calls a gateway, and never writes to Redis.

mod accounts;
mod answer;
mod connections;
mod door;
mod fields;
mod lookup;
mod openapi;
mod ticket;

pub use accounts::Accounts;
pub use connections::{Capacity, Server};
pub use door::Door;
pub use lookup::Lookup;
pub use ticket::Ticket;
