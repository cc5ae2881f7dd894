//! `payonce replay`: what would each record get now?

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::rc::Rc;

use indicatif::ProgressBar;
use itertools::Itertools;
use serde::Serialize;
use serde_json::value::RawValue;

use super::options::RangeArguments;
use super::output::{Column, Exit, Stdout, escaped, headed_table};
use crate::audit::replay::{
    Covered, MOST_KEYS, Parsed, Replay, ReplayPrediction, ReplayResult, Summary,
};
use crate::config::Settings;
use crate::input::commands::spelled_out;
use crate::operations::replay::reply_publisher;
use crate::payment::{Kind, Money};
use crate::stderr::progress_bar;
use crate::store::RedisStore;

const BUFFER_BYTES: usize = 64 << 10;
const RECORDS_PER_TICK: u64 = 4096;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    range: RangeArguments,
    /// Print one JSON document, with `records` and `summary`
    #[arg(long)]
    json: bool,
    /// Print only the summary
    #[arg(long)]
    summary: bool,
    /// Show the whole command that each record was read as, payment details included
    #[arg(long, conflicts_with = "summary")]
    show_commands: bool,
    /// Publish the stored outcomes to the reply topic again
    #[arg(long)]
    send_replies: bool,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let store = Rc::new(RedisStore::new(&settings.name, &settings.redis)?);
    let RangeArguments { from, to } = &arguments.range;
    let replay = Replay::fix(settings, store, from, to).await?;
    let publisher = reply_publisher(&replay, settings, arguments.send_replies)?;
    let bar = match arguments.summary || !Stdout::is_terminal() {
        true => progress_bar("replaying", replay.offset_count())?,
        false => ProgressBar::hidden(),
    };
    let mut printer = Printer {
        out: BufWriter::with_capacity(BUFFER_BYTES, Stdout),
        json: arguments.json,
        lines: 0,
    };
    let mut records = 0;
    let each = |parsed: &Parsed, prospect: &ReplayPrediction<'_>| {
        records += 1;
        if records % RECORDS_PER_TICK == 0 {
            bar.set_position(records);
        }
        // `| head` ends the reading, but must not leave half the replies unsent.
        if Stdout::is_closed() && !arguments.send_replies {
            return ControlFlow::Break(Ok(()));
        }
        if !arguments.summary
            && let Err(error) = printer.line(&Line::of(parsed, prospect, arguments.show_commands))
        {
            return ControlFlow::Break(Err(error));
        }
        ControlFlow::Continue(())
    };
    let ended = replay.run(publisher.as_deref(), each).await?;
    drop(bar);
    match ended {
        ControlFlow::Continue(summary) => printer.finish(&summary, &arguments)?,
        ControlFlow::Break(printed) => printed?,
    }
    Ok(Exit::Fine)
}

#[derive(Serialize)]
struct Line<'a> {
    partition: u32,
    offset: u64,
    result: ReplayResult,
    account: Option<&'a str>,
    idempotency_key: Option<&'a str>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<Kind>,
    #[serde(skip)]
    money: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    currency: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payment_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Box<RawValue>>,
}

impl<'a> Line<'a> {
    fn of(parsed: &'a Parsed, prospect: &'a ReplayPrediction<'_>, shows_command: bool) -> Self {
        let shown = parsed.command.as_ref().ok().filter(|_| shows_command);
        let subject = parsed.command.as_ref().map(|command| &command.subject);
        let (account, idempotency_key) = match subject {
            Ok(subject) => (Some(&*subject.account), Some(&*subject.key)),
            Err(invalid) => (invalid.account.as_deref(), invalid.key.as_deref()),
        };
        let money = subject.ok().and_then(|subject| subject.money.as_ref());
        Self {
            partition: parsed.source.partition,
            offset: parsed.source.offset,
            result: prospect.result,
            account,
            idempotency_key,
            kind: subject.ok().map(|subject| subject.kind),
            money: money.copied(),
            amount: money.map(|money| money.amount),
            currency: money.map(|money| money.currency.as_str()),
            payment_id: (prospect.stored).and_then(|outcome| outcome.payment_id.as_deref()),
            reason: prospect.reason.as_deref(),
            command: shown.and_then(|command| RawValue::from_string(spelled_out(command)?).ok()),
        }
    }

    fn write_for_people(&self, out: &mut impl Write) -> io::Result<()> {
        let (partition, offset, result) = (self.partition, self.offset, self.result.in_words());
        write!(out, "{partition}/{offset}  {result:<11}")?;
        write_cell(out, self.account)?;
        write_cell(out, self.idempotency_key)?;
        write_cell(out, self.kind.map(Kind::as_str))?;
        if let Some(money) = self.money {
            write!(out, " {money}")?;
        }
        write_cell(out, self.payment_id)?;
        write_cell(out, self.reason)?;
        write_cell(out, self.command.as_deref().map(RawValue::get))?;
        out.write_all(b"\n")
    }
}

fn write_cell(out: &mut impl Write, text: Option<&str>) -> io::Result<()> {
    let Some(text) = text else {
        return Ok(());
    };
    // Escaping allocates, and nearly no text needs it.
    let is_plain = |plain, byte| plain & matches!(byte, b' '..=b'[' | b']'..=b'~');
    let text = match text.bytes().fold(true, is_plain) {
        true => Cow::from(text),
        false => escaped(text).into(),
    };
    out.write_all(b"  ")?;
    out.write_all(text.as_bytes())
}

struct Printer<Out> {
    out: Out,
    json: bool,
    lines: u64,
}

impl<Out: Write> Printer<Out> {
    fn line(&mut self, line: &Line<'_>) -> io::Result<()> {
        self.lines += 1;
        if !self.json {
            return line.write_for_people(&mut self.out);
        }
        let before = match self.lines {
            1 => "{\"records\":[\n",
            _ => ",\n",
        };
        self.out.write_all(before.as_bytes())?;
        Ok(serde_json::to_writer(&mut self.out, line)?)
    }

    fn finish(&mut self, summary: &Summary, arguments: &Arguments) -> io::Result<()> {
        if self.json {
            let before = match self.lines {
                0 if arguments.summary => "{",
                0 => "{\"records\":[],",
                _ => "\n],",
            };
            let summary = serde_json::to_string(summary)?;
            writeln!(self.out, "{before}\"summary\":{summary}}}")?;
        } else {
            let gap = if self.lines > 0 { "\n" } else { "" };
            write!(self.out, "{gap}{}", for_people(summary))?;
            if arguments.send_replies {
                writeln!(self.out, "\nReplies sent again: {}", summary.replies_sent)?;
            }
            let failed = summary.copies_failed;
            if failed > 0 {
                writeln!(self.out, "Not copied to their callers' topics: {failed}")?;
            }
        }
        self.out.flush()
    }
}

fn for_people(summary: &Summary) -> String {
    let columns: [Column<Covered>; _] = [
        ("PARTITION", |it| it.partition.to_string()),
        ("FROM", |it| it.from.to_string()),
        ("BEFORE", |it| it.to.to_string()),
        ("", |it| {
            let head = it.head_deleted.then_some("earlier records were deleted");
            let tail = (it.open_transaction).then_some("stops at an open transaction");
            head.into_iter().chain(tail).join("; ")
        }),
    ];
    let Summary { topic, records, .. } = summary;
    let mut text = headed_table(columns, &summary.partitions);
    text += &format!("\nRecords read from {topic}: {records}\n");
    for line in result_lines(summary) {
        text += &format!("{line}\n");
    }
    if summary.epoch.is_none() {
        text += "\npayonce has not run under this name. These are the results after `payonce init --from earliest`.\n";
    }
    if summary.past_key_limit > 0 {
        text += &format!(
            "\nA replay remembers {MOST_KEYS} keys that have not run. {} later records may be copies of each other; \
             narrow the range to tell.\n",
            summary.past_key_limit
        );
    }
    text
}

pub fn result_lines(summary: &Summary) -> impl Iterator<Item = String> {
    (summary.results.iter()).map(|(fate, count)| format!("   {:<13}{count:>12}", fate.in_words()))
}
