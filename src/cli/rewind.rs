//! `payonce rewind`.

use super::output::{Column, Exit, cell, headed_table, print};
use crate::config::Settings;
use crate::input::time::{self, BadTime};
use crate::operations::Servers;
use crate::operations::rewind::{Move, Report, rewind};

#[derive(clap::Args)]
pub struct Arguments {
    /// `earliest`, or a time such as 2027-01-31T12:00:00Z. With no zone it is in UTC
    #[arg(long, value_name = "earliest|TIME", value_parser = target)]
    to: u64,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn target(text: &str) -> Result<u64, BadTime> {
    match text.trim().eq_ignore_ascii_case("earliest") {
        true => Ok(0),
        false => time::parse_ms(text),
    }
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let report = rewind(&Servers::new(settings)?, arguments.to).await?;
    print(&report, arguments.json, for_people)?;
    Ok(Exit::Fine)
}

fn for_people(report: &Report) -> String {
    let columns: [Column<Move>; _] = [
        ("PARTITION", |it| it.partition.to_string()),
        ("FROM", |it| cell(it.from)),
        ("TO", |it| it.to.to_string()),
        ("", |it| match &it.deleted_unanswered {
            Some(gap) => {
                let (first, last) = (gap.start, gap.end - 1);
                format!("offsets {first} to {last} were deleted unanswered")
            }
            None if it.held_back => "no further: later records may be unanswered".into(),
            None => String::new(),
        }),
    ];
    headed_table(columns, &report.partitions)
}
