//! No account, key or record stops the rest. With `FULL_SIZE=1`, as in `make chaos-isolation`, the
//! cases have their full size, and their times are judged too.

#[path = "../support/mod.rs"]
mod support;

mod accounts;
mod doubt;
mod large;
mod records;
mod tools;
mod waiting;
