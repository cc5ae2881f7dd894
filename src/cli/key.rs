//! `payonce key`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::Context;
use jiff::Timestamp;

use super::output::{Exit, Stdout};
use crate::input::{self, Filled};

#[derive(clap::Args)]
pub struct Arguments {
    /// How many keys to print
    #[arg(long, short = 'n', default_value_t = 1, conflicts_with = "fill")]
    count: u64,
    /// Write a key and a created_at into each row of this file that lacks them
    #[arg(long, value_name = "FILE")]
    fill: Option<PathBuf>,
}

pub fn execute(arguments: Arguments) -> anyhow::Result<Exit> {
    if let Some(path) = arguments.fill {
        let now = Timestamp::from_second(Timestamp::now().as_second())?;
        let name = path.display().to_string();
        let Filled { keys, dates } = input::fill(&path, now).context(name.clone())?;
        eprintln!("{name}: keys written: {keys}, dates written: {dates}");
    } else {
        let mut out = BufWriter::new(Stdout);
        for _ in (0..arguments.count).take_while(|_| !Stdout::is_closed()) {
            writeln!(out, "{}", uuid::Uuid::new_v4())?;
        }
        out.flush()?;
    }
    Ok(Exit::Fine)
}
