//! Mails one confirmation for each order, however often its command arrives.
//! See src/library/guide.md.

use std::process::Stdio;

use payonce::{Call, Effect, Outcome, Settings};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};

#[derive(serde::Deserialize)]
struct Confirmation {
    destination: String,
    reference: String,
}

struct Mailer;

impl Effect for Mailer {
    async fn run(&self, call: &Call) -> Outcome {
        let Ok(order) = call.parse::<Confirmation>() else {
            return Outcome::Declined("it needs a destination and a reference".into());
        };
        let mut sendmail = tokio::process::Command::new("sendmail");
        sendmail.args(["-i", "--", &order.destination]);
        let mut sendmail = match sendmail.stdin(Stdio::piped()).spawn() {
            Ok(started) => started,
            Err(error) => return Outcome::NotRun(format!("cannot start sendmail: {error}")),
        };
        let mail = format!(
            "Subject: Your order\n\nWe have order {}.\n",
            order.reference
        );
        let input = sendmail.stdin.as_mut().expect("it is piped");
        let written = input.write_all(mail.as_bytes()).await;
        match (written, sendmail.wait().await) {
            (Ok(()), Ok(status)) if status.success() => Outcome::Done(None),
            _ => Outcome::Doubt("sendmail failed, perhaps after it queued the mail".into()),
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().init();
    let file = std::env::var_os("PAYONCE_CONFIG").map(std::path::PathBuf::from);
    let settings = Settings::load(file.as_deref())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    };
    Ok(payonce::run_worker(&settings, Mailer, stop).await?)
}
