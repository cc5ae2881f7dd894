//! Reads and parses the command topic on a thread of its own, a few batches ahead.

use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;

use crate::audit::{AuditError, Span};
use crate::config::Settings;
use crate::kafka::{Cluster, Delivery, Topic};
use crate::keys::SkippingReader;
use crate::payment::{Command, Invalid, Mapping, ReturnAddress, Source};
use crate::protocol::Stamp;
use crate::store::MAX_BATCH;

const BATCHES_AHEAD: usize = 8;

pub struct Parsed {
    pub source: Source,
    pub command: Result<Command, Invalid>,
    pub(super) stamp: Stamp,
    /// Kept only if replies are sent.
    pub(super) address: Option<Box<ReturnAddress>>,
}

impl Parsed {
    fn of(mapping: &Mapping, partition: u32, delivery: &Delivery, keeps_address: bool) -> Self {
        let offset = delivery.offset;
        let source = Source { partition, offset };
        let command = mapping.read(&delivery.message);
        let reference = command.as_ref().ok().and_then(|it| it.reference.as_deref());
        let address = || ReturnAddress::of(&delivery.message, source).with_reference(reference);
        Self {
            source,
            address: keeps_address.then(|| Box::new(address())),
            command,
            stamp: delivery.stamp,
        }
    }
}

/// The records of each span in turn. The thread ends when the stream is dropped.
pub fn batches(
    settings: &Settings,
    spans: &[Span],
    keeps_addresses: bool,
) -> impl Stream<Item = Result<Vec<Parsed>, AuditError>> + use<> {
    let (settings, spans) = (settings.clone(), spans.to_vec());
    let (sender, mut receiver) = mpsc::channel(BATCHES_AHEAD);
    let thread = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(read(&settings, spans, keeps_addresses, sender))
    });
    let failure = stream::once(thread).filter_map(async |ended| {
        let ended = ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        ended.err().map(Err)
    });
    let parsed = stream::poll_fn(move |context| receiver.poll_recv(context));
    parsed.map(Ok).chain(failure)
}

async fn read(
    settings: &Settings,
    spans: Vec<Span>,
    keeps_addresses: bool,
    sender: mpsc::Sender<Vec<Parsed>>,
) -> Result<(), AuditError> {
    let logs = Cluster::new(settings)?.logs_to_read()?;
    let mapping = &settings.commands;
    for span in spans {
        let mut reader = SkippingReader::new(&*logs, Topic::Commands, span.partition, span.offsets);
        while let Some(deliveries) = reader.next().await? {
            let parse = |delivery| Parsed::of(mapping, span.partition, delivery, keeps_addresses);
            for batch in deliveries.chunks(MAX_BATCH) {
                let batch = batch.iter().map(parse).collect();
                if sender.send(batch).await.is_err() {
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}
