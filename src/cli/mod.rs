//! Arguments, servers and exit codes.

mod dead_letters;
mod demo;
mod doctor;
mod import;
mod init;
mod inspect;
mod key;
mod list;
mod options;
mod output;
mod pause;
mod publish;
mod rebuild;
mod replay;
mod resolve;
mod rewind;
mod sandbox;
mod skip;
mod verify;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use self::output::Exit;
use crate::audit::AuditError;
use crate::config::{LogFormat, LogSettings, Misconfigured, Settings};

/// Runs each payment command from Kafka at most once, and answers every delivery.
#[derive(Parser)]
#[command(name = "payonce", version)]
struct Arguments {
    /// The settings file. Any value can also come from the environment, as in PAYONCE_GATEWAY__URL
    #[arg(long, global = true, value_name = "FILE")]
    #[arg(env = "PAYONCE_CONFIG", hide_env_values = true)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show duplicates, a conflict and a timeout in one process, with nothing else installed
    Demo,
    /// Run the worker
    Run {
        /// Stop once the group has committed every record that the topic holds now
        #[arg(long)]
        until_drained: bool,
    },
    /// Take payments over HTTP, with an Idempotency-Key header
    Serve,
    /// Create the topics and the first epoch
    Init(init::Arguments),
    /// Check the settings, Kafka, Redis and the gateway, and say what to change
    Doctor(doctor::Arguments),
    /// Begin an epoch with these settings' windows and Redis, and build Redis from the journal
    Rebuild(rebuild::Arguments),
    /// Show one key's state and history
    Inspect(inspect::Arguments),
    /// List the open keys, with their ages and totals for each currency
    List(list::Arguments),
    /// Settle an open key, or all that a ledger shows, and publish the replies
    Resolve(Box<resolve::Arguments>),
    /// Stop gateway calls on all workers
    Pause(pause::Arguments),
    /// Let the workers call the gateway again
    Resume(pause::Arguments),
    /// Record outcomes from before payonce, so that late retries of them are not charged
    Import(import::Arguments),
    /// List refused records, export them to be mended, or publish mended ones
    DeadLetters(dead_letters::Arguments),
    /// Move the stopped group back, so that the workers meet those records again
    Rewind(rewind::Arguments),
    /// Pass a record that cannot be read, in the commands, the journal or the epochs
    Skip(skip::Arguments),
    /// Publish commands from JSON Lines or CSV
    Publish(publish::Arguments),
    /// Print new keys, or write keys and dates into a file of commands
    Key(key::Arguments),
    /// Say what each record of the command topic would get now, and run none
    Replay(replay::Arguments),
    /// Reconcile commands, journal and replies with the gateway's own ledger
    Verify(Box<verify::Arguments>),
    /// Serve a gateway to try things on, with its own ledger
    Sandbox(sandbox::Arguments),
    /// Print the script that completes these commands in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ! {
    let code = execute(Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("payonce: {error:#}");
        if is_misuse(&error) {
            Exit::Misused
        } else {
            Exit::Failed
        }
    });
    let _nobody_reads_it = output::Stdout.flush();
    // SAFETY: it takes no pointer and does not return. A normal exit would run OpenSSL's clean-up
    // under librdkafka's live threads, which can crash the process after its work is done.
    unsafe { libc::_exit(code as i32) }
}

/// A ledger that cannot be read counts too: exit code 1 would say that something was found in it.
fn is_misuse(error: &anyhow::Error) -> bool {
    error.is::<Misconfigured>()
        || matches!(
            error.downcast_ref(),
            Some(AuditError::Misconfigured(_) | AuditError::Ledger(_))
        )
}

fn execute(arguments: Arguments) -> anyhow::Result<Exit> {
    let settings = || {
        let settings = Settings::load(arguments.config.as_deref())?;
        start_logging(&settings.log).map(|()| settings)
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let tasks = tokio::task::LocalSet::new();
    let result = tasks.block_on(&runtime, async {
        match arguments.action {
            // It reads no settings, and logs nothing: the worker would warn of the faults that it stages.
            Action::Demo => demo::execute().await,
            Action::Run { until_drained } => {
                let (settings, stop) = (settings()?, options::stop_signal()?);
                let gateway = crate::gateway::open(&settings.gateway)?;
                crate::operations::run::work(&settings, gateway, until_drained, stop).await?;
                Ok(Exit::Fine)
            }
            Action::Serve => {
                crate::operations::serve::serve(&settings()?, options::stop_signal()?).await?;
                Ok(Exit::Fine)
            }
            Action::Init(arguments) => init::execute(arguments, &settings()?).await,
            Action::Doctor(arguments) => doctor::execute(arguments, settings()).await,
            Action::Rebuild(arguments) => rebuild::execute(arguments, &settings()?).await,
            Action::Inspect(arguments) => inspect::execute(arguments, &settings()?).await,
            Action::List(arguments) => list::execute(arguments, &settings()?).await,
            Action::Resolve(arguments) => resolve::execute(*arguments, &settings()?).await,
            Action::Pause(arguments) => pause::execute(true, arguments, &settings()?).await,
            Action::Resume(arguments) => pause::execute(false, arguments, &settings()?).await,
            Action::Import(arguments) => import::execute(arguments, &settings()?).await,
            Action::DeadLetters(arguments) => dead_letters::execute(arguments, &settings()?).await,
            Action::Rewind(arguments) => rewind::execute(arguments, &settings()?).await,
            Action::Skip(arguments) => skip::execute(arguments, &settings()?).await,
            Action::Publish(arguments) => publish::execute(arguments, &settings()?).await,
            Action::Replay(arguments) => replay::execute(arguments, &settings()?).await,
            Action::Verify(arguments) => verify::execute(*arguments, &settings()?).await,
            Action::Key(arguments) => key::execute(arguments),
            Action::Completions { shell } => {
                // The generator panics if a write fails, as it does on a full disk.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "payonce", &mut script);
                Ok(output::Stdout.write_all(&script).map(|()| Exit::Fine)?)
            }
            Action::Sandbox(arguments) => {
                settings()?;
                sandbox::execute(arguments).await
            }
        }
    });
    // Dropping a Kafka client can block for as long as its broker is away.
    std::mem::forget(tasks);
    runtime.shutdown_background();
    result
}

fn start_logging(settings: &LogSettings) -> Result<(), Misconfigured> {
    let filter = EnvFilter::try_new(&settings.level).map_err(|_| {
        Misconfigured("log.level must be a filter, such as info or payonce=debug".into())
    })?;
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        // It would report a failed write with the standard `eprintln!`, and so panic.
        .log_internal_errors(false)
        .with_target(false);
    match settings.format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    Ok(())
}
