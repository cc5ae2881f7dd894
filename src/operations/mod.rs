//! What operators can do to an installation, with the rules that keep each step safe.

pub mod dead_letters;
pub mod doctor;
pub mod import;
pub mod init;
pub mod inspect;
pub mod list;
pub mod pause;
pub mod publish;
pub mod rebuild;
mod remap;
pub mod replay;
pub mod resolve;
pub mod rewind;
pub mod run;
pub mod serve;
mod servers;
pub mod skip;
pub mod verify;
pub mod wording;

pub use servers::Servers;
