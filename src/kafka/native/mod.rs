//! The calls into librdkafka that the safe API lacks, or in which it panics. All `unsafe` is here.

mod requests;

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rdkafka::bindings::{self as sys, rd_kafka_vtype_t as Field};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};
use rdkafka::types::{RDKafka, RDKafkaErrorCode as Code, RDKafkaRespErr};
use tokio::sync::Notify;

pub use self::requests::{describe_group, describe_topic, list_offset};
use super::Delivery;
use crate::payment::{Header, Message};
use crate::protocol::Stamp;

/// A librdkafka client.
///
/// # Safety
///
/// `pointer` must always return the same client, which must stay valid, and usable from any thread,
/// until `self` is dropped. The safe functions here pass it to librdkafka unchecked.
pub unsafe trait Native: Send + Sync {
    fn pointer(&self) -> *mut RDKafka;
}

// SAFETY: a consumer owns one client, which it destroys only when it is dropped.
unsafe impl<C: ConsumerContext> Native for BaseConsumer<C> {
    fn pointer(&self) -> *mut RDKafka {
        self.client().native_ptr()
    }
}

// SAFETY: a producer owns one client, which it destroys only when it is dropped.
unsafe impl<C: ProducerContext> Native for BaseProducer<C> {
    fn pointer(&self) -> *mut RDKafka {
        self.client().native_ptr()
    }
}

/// What a partition's queue holds.
pub enum Arrival {
    Record(Delivery),
    End(u64),
    /// The records that were compressed together from this offset on.
    Unpackable(u64),
    Failure(Code, String),
}

/// A librdkafka queue that is read without blocking.
pub struct Queue {
    pointer: NonNull<sys::rd_kafka_queue_t>,
    /// Its waiters are woken when the queue stops being empty.
    filled: Arc<Notify>,
    /// A queue must not outlive its client.
    client: Arc<dyn Native>,
}

// SAFETY: librdkafka locks a queue in every call on it.
unsafe impl Send for Queue {}

impl Queue {
    /// Takes a partition's records off the consumer's main queue. A partition has one such queue,
    /// so the previous `Queue` for it must have been dropped.
    pub fn split(client: Arc<dyn Native>, topic: &CStr, partition: u32) -> Option<Self> {
        // SAFETY: the client and the name are alive, and the handle is checked before it is used.
        unsafe {
            let (name, partition) = (topic.as_ptr(), partition.cast_signed());
            let queue = sys::rd_kafka_queue_get_partition(client.pointer(), name, partition);
            let queue = NonNull::new(queue)?;
            sys::rd_kafka_queue_forward(queue.as_ptr(), ptr::null_mut());
            Some(Self::watch(client, queue))
        }
    }

    fn watch(client: Arc<dyn Native>, pointer: NonNull<sys::rd_kafka_queue_t>) -> Self {
        unsafe extern "C" fn wake(_: *mut RDKafka, filled: *mut c_void) {
            // SAFETY: `Drop` removes this callback, under the queue's lock, before freeing `filled`.
            unsafe { &*filled.cast::<Notify>() }.notify_waiters();
        }
        let filled = Arc::new(Notify::new());
        let opaque = Arc::as_ptr(&filled).cast_mut().cast();
        // SAFETY: the handle is ours, and was just made.
        unsafe { sys::rd_kafka_queue_cb_event_enable(pointer.as_ptr(), Some(wake), opaque) };
        Self {
            pointer,
            filled,
            client,
        }
    }

    pub fn filled(&self) -> Arc<Notify> {
        self.filled.clone()
    }

    fn event(&self) -> Option<Event> {
        // SAFETY: the handle is alive, and the event becomes ours.
        NonNull::new(unsafe { sys::rd_kafka_queue_poll(self.pointer.as_ptr(), 0) }).map(Event)
    }

    pub fn take(&self) -> Option<Arrival> {
        let event = self.event()?;
        // SAFETY: the record lives as long as its event. The position is a copy, freed here.
        unsafe {
            let record = sys::rd_kafka_event_message_next(event.0.as_ptr());
            if let Some(record) = record.as_ref() {
                return Some(match check(record.err).map(|()| copy(record)) {
                    Ok(delivery) => Arrival::Record(delivery),
                    Err(code) => Arrival::Failure(code, code.to_string()),
                });
            }
            let code = Code::from(sys::rd_kafka_event_error(event.0.as_ptr()));
            if !matches!(code, Code::PartitionEOF | Code::BadCompression) {
                let reason = CStr::from_ptr(sys::rd_kafka_event_error_string(event.0.as_ptr()));
                return Some(Arrival::Failure(code, reason.to_string_lossy().into()));
            }
            let position = sys::rd_kafka_event_topic_partition(event.0.as_ptr());
            let offset = position.as_ref().map_or(0, |position| position.offset);
            if !position.is_null() {
                sys::rd_kafka_topic_partition_destroy(position);
            }
            let offset = offset.try_into().unwrap_or(0);
            Some(match code {
                Code::PartitionEOF => Arrival::End(offset),
                _ => Arrival::Unpackable(offset),
            })
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and its client is dropped after it.
        unsafe {
            sys::rd_kafka_queue_cb_event_enable(self.pointer.as_ptr(), None, ptr::null_mut());
            sys::rd_kafka_queue_destroy(self.pointer.as_ptr());
        }
    }
}

struct Event(NonNull<sys::rd_kafka_event_t>);

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and nothing borrowed from it is kept.
        unsafe { sys::rd_kafka_event_destroy(self.0.as_ptr()) }
    }
}

fn check(error: RDKafkaRespErr) -> Result<(), Code> {
    match Code::from(error) {
        Code::NoError => Ok(()),
        code => Err(code),
    }
}

/// # Safety
/// `error` is null or alive.
unsafe fn check_object(error: *const sys::rd_kafka_error_t) -> Result<(), Code> {
    check(unsafe { sys::rd_kafka_error_code(error) })
}

/// # Safety
/// `start` is null, or points at `length` values that outlive the result.
unsafe fn slice<'a, T>(start: *const T, length: usize) -> Option<&'a [T]> {
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, length) })
}

/// Each part gets its own allocation, which costs less than counting references to a shared one.
///
/// # Safety
/// `record` was fetched by librdkafka, and its event is alive.
unsafe fn copy(record: &sys::rd_kafka_message_t) -> Delivery {
    unsafe {
        let mut list = ptr::null_mut();
        let parsed = check(sys::rd_kafka_message_headers(record, &mut list));
        let count = parsed.map_or(0, |()| sys::rd_kafka_header_cnt(list));
        let headers = (0..count).map(|index| {
            let (mut name, mut value, mut length) = (c"".as_ptr(), ptr::null(), 0);
            sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut length);
            (
                CStr::from_ptr(name).to_bytes(),
                slice(value.cast::<u8>(), length),
            )
        });
        let keep = Bytes::copy_from_slice;
        let mut message = Message {
            key: slice(record.key.cast(), record.key_len).map(keep),
            value: slice(record.payload.cast(), record.len).map(keep),
            headers: headers
                .map(|(name, value)| Header {
                    name: keep(name),
                    value: value.map(keep),
                })
                .collect(),
        };
        if parsed.is_err_and(|code| code != Code::NoEnt) {
            message
                .headers
                .push(Header::new(Header::UNREADABLE, "true"));
        }
        use sys::rd_kafka_timestamp_type_t::*;
        let mut clock = RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        let stamp = match (sys::rd_kafka_message_timestamp(record, &mut clock), clock) {
            (ms @ 1.., RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME) => Stamp::Broker(ms.cast_unsigned()),
            (ms @ 1.., RD_KAFKA_TIMESTAMP_CREATE_TIME) => Stamp::Producer(ms.cast_unsigned()),
            _ => Stamp::Missing,
        };
        let offset = record.offset.cast_unsigned();
        Delivery {
            offset,
            stamp,
            message,
        }
    }
}

/// Queues a copy of the message, stamped with the present time. `ticket` comes back in its report.
pub fn produce<C: ProducerContext<DeliveryOpaque = usize>>(
    producer: &BaseProducer<C>,
    topic: &CStr,
    partition: Option<u32>,
    message: &Message,
    ticket: usize,
) -> Result<(), Code> {
    fn parts(bytes: Option<&[u8]>) -> (*const c_void, usize) {
        bytes.map_or((ptr::null(), 0), |bytes| {
            (bytes.as_ptr().cast(), bytes.len())
        })
    }
    let (key, key_length) = parts(message.key.as_deref());
    let (value, value_length) = parts(message.value.as_deref());
    // SAFETY: each field is followed by the types that rdkafka.h gives for it. All bytes are copied
    // during the call. The header list passes to librdkafka only if the call succeeds.
    unsafe {
        let headers = match message.headers.len() {
            0 => ptr::null_mut(),
            count => sys::rd_kafka_headers_new(count),
        };
        for Header { name, value } in &message.headers {
            let (value, length) = parts(value.as_deref());
            let (name, name_length) = (name.as_ptr().cast(), name.len().cast_signed());
            sys::rd_kafka_header_add(headers, name, name_length, value, length.cast_signed());
        }
        #[rustfmt::skip]
        let result = check(sys::rd_kafka_producev(
            producer.pointer(),
            Field::RD_KAFKA_VTYPE_TOPIC, topic.as_ptr(),
            Field::RD_KAFKA_VTYPE_PARTITION, partition.map_or(-1, u32::cast_signed),
            Field::RD_KAFKA_VTYPE_MSGFLAGS, sys::RD_KAFKA_MSG_F_COPY,
            Field::RD_KAFKA_VTYPE_KEY, key, key_length,
            Field::RD_KAFKA_VTYPE_VALUE, value, value_length,
            Field::RD_KAFKA_VTYPE_HEADERS, headers,
            Field::RD_KAFKA_VTYPE_OPAQUE, ptr::without_provenance::<c_void>(ticket),
            Field::RD_KAFKA_VTYPE_END,
        ));
        if result.is_err() && !headers.is_null() {
            sys::rd_kafka_headers_destroy(headers);
        }
        result
    }
}

/// Blocks for up to `span`, during which nothing lingers. The safe `flush` overrides the linger
/// only for an instant, which the broker's thread can miss.
pub fn suspend_linger(producer: &dyn Native, span: Duration) {
    // SAFETY: the client is alive.
    unsafe { sys::rd_kafka_flush(producer.pointer(), span.as_millis() as c_int) };
}

/// Makes the client keep the topic's leaders and partitions up to date for as long as it lives.
/// Otherwise it goes by what it first heard, until its cache expires.
pub fn track_topic(client: &dyn Native, topic: &CStr) {
    // SAFETY: the client and the name are alive, and the handle is checked before it is released.
    unsafe {
        let topic = sys::rd_kafka_topic_new(client.pointer(), topic.as_ptr(), ptr::null_mut());
        if !topic.is_null() {
            sys::rd_kafka_topic_destroy(topic);
        }
    }
}

/// Lets groups on the client's mock cluster form at once, rather than after three seconds, and names
/// its only broker the controller, without which topics cannot be described.
pub fn prepare_mock(client: &dyn Native) {
    // SAFETY: the client is alive and owns the cluster, which is checked before it is used.
    unsafe {
        let cluster = sys::rd_kafka_handle_mock_cluster(client.pointer());
        if !cluster.is_null() {
            sys::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0);
            sys::rd_kafka_mock_set_controller_id(cluster, 1);
        }
    }
}
