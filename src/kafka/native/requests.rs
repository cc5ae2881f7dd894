//! Admin requests, awaited without a thread.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::NonNull;
use std::sync::Arc;

use rdkafka::TopicPartitionList;
use rdkafka::bindings::{self as sys, rd_kafka_admin_op_t as Operation};
use rdkafka::types::{RDKafka, RDKafkaErrorCode as Code};

use super::{Native, Queue, check, check_object, slice};
use crate::kafka::Right;
use crate::kafka::client::REQUEST_TIMEOUT;
use crate::kafka::placement::Placement;

pub struct DescribedTopic {
    pub id: u128,
    /// Each with its number.
    pub partitions: Vec<(u32, Placement)>,
    pub rights: Option<Vec<Right>>,
}

pub struct DescribedGroup {
    pub members: usize,
    pub rights: Option<Vec<Right>>,
}

/// Sends one admin request, and gives `read` its successful result. Each request has a queue of its
/// own, so the answer to one that was dropped cannot be taken for a later one's. Without a
/// `broker`, librdkafka chooses.
async fn ask<T>(
    client: Arc<dyn Native>,
    operation: Operation,
    broker: Option<i32>,
    send: impl FnOnce(*mut RDKafka, *mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
    read: impl FnOnce(*mut sys::rd_kafka_event_t) -> Result<T, Code>,
) -> Result<T, Code> {
    // SAFETY: the client is alive.
    let pointer = NonNull::new(unsafe { sys::rd_kafka_queue_new(client.pointer()) });
    let queue = Queue::watch(client, pointer.ok_or(Code::Fail)?);
    // SAFETY: the request copies the options, and the error buffer is as long as stated.
    unsafe {
        let options = sys::rd_kafka_AdminOptions_new(queue.client.pointer(), operation);
        let (mut text, ms) = ([0 as c_char; 128], REQUEST_TIMEOUT.as_millis() as c_int);
        sys::rd_kafka_AdminOptions_set_request_timeout(options, ms, text.as_mut_ptr(), text.len());
        if let Some(broker) = broker {
            sys::rd_kafka_AdminOptions_set_broker(options, broker, text.as_mut_ptr(), text.len());
        }
        send(queue.client.pointer(), options, queue.pointer.as_ptr());
        sys::rd_kafka_AdminOptions_destroy(options);
    }
    loop {
        let filled = queue.filled.notified();
        if let Some(event) = queue.event() {
            // SAFETY: the event is alive.
            check(unsafe { sys::rd_kafka_event_error(event.0.as_ptr()) })?;
            return read(event.0.as_ptr());
        }
        filled.await;
    }
}

/// # Safety
/// `list` returns an array of live results, and writes its length.
unsafe fn all<'a, T>(list: impl FnOnce(*mut usize) -> *mut *const T) -> &'a [*const T] {
    let mut count = 0;
    unsafe { slice(list(&mut count), count) }.unwrap_or_default()
}

/// # Safety
/// As for [`all`].
unsafe fn first<T>(list: impl FnOnce(*mut usize) -> *mut *const T) -> Result<*const T, Code> {
    let results = unsafe { all(list) };
    results.first().copied().ok_or(Code::BadMessage)
}

/// One ListOffsets request, for the only partition in `wanted`.
pub async fn list_offset(
    client: Arc<dyn Native>,
    wanted: &TopicPartitionList,
    broker: Option<i32>,
    read_committed: bool,
) -> Result<i64, Code> {
    // SAFETY: the request copies the list, and the result is read while its event lives.
    let send = |client, options, queue| unsafe {
        if read_committed {
            let level = sys::rd_kafka_IsolationLevel_t::RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED;
            sys::rd_kafka_AdminOptions_set_isolation_level(options, level);
        }
        sys::rd_kafka_ListOffsets(client, wanted.ptr(), options, queue);
    };
    let read = |event| unsafe {
        let result = sys::rd_kafka_event_ListOffsets_result(event);
        let found = first(|count| sys::rd_kafka_ListOffsets_result_infos(result, count))?;
        let found = &*sys::rd_kafka_ListOffsetsResultInfo_topic_partition(found);
        check(found.err).map(|()| found.offset)
    };
    let operation = Operation::RD_KAFKA_ADMIN_OP_LISTOFFSETS;
    ask(client, operation, broker, send, read).await
}

pub async fn describe_topic(
    client: Arc<dyn Native>,
    topic: &CStr,
    broker: Option<i32>,
    with_rights: bool,
) -> Result<DescribedTopic, Code> {
    // SAFETY: the request copies the name, and the result is read while its event lives.
    let send = |client, options, queue| unsafe {
        sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, with_rights.into());
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(&mut topic.as_ptr(), 1);
        sys::rd_kafka_DescribeTopics(client, topics, options, queue);
        sys::rd_kafka_TopicCollection_destroy(topics);
    };
    let read = |event| unsafe {
        let result = sys::rd_kafka_event_DescribeTopics_result(event);
        let found = first(|count| sys::rd_kafka_DescribeTopics_result_topics(result, count))?;
        check_object(sys::rd_kafka_TopicDescription_error(found))?;
        let id = sys::rd_kafka_TopicDescription_topic_id(found);
        let high = sys::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned();
        let low = sys::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned();
        let partitions = all(|count| sys::rd_kafka_TopicDescription_partitions(found, count));
        let operations = |count| sys::rd_kafka_TopicDescription_authorized_operations(found, count);
        Ok(DescribedTopic {
            id: u128::from(high) << 64 | u128::from(low),
            partitions: partitions.iter().map(|info| partition(*info)).collect(),
            rights: rights(operations),
        })
    };
    let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
    ask(client, operation, broker, send, read).await
}

/// # Safety
/// The description that owns `info` and its nodes is alive.
unsafe fn partition(info: *const sys::rd_kafka_TopicPartitionInfo_t) -> (u32, Placement) {
    unsafe {
        let id = |node: &*const _| sys::rd_kafka_Node_id(*node);
        let leader = sys::rd_kafka_TopicPartitionInfo_leader(info);
        let replicas = all(|count| sys::rd_kafka_TopicPartitionInfo_replicas(info, count));
        let in_sync = all(|count| sys::rd_kafka_TopicPartitionInfo_isr(info, count));
        let placement = Placement {
            leader: match leader.is_null() {
                true => Placement::NO_LEADER,
                false => id(&leader),
            },
            replicas: replicas.iter().map(id).collect(),
            in_sync: in_sync.iter().map(id).collect(),
        };
        let number = sys::rd_kafka_TopicPartitionInfo_partition(info);
        (number.cast_unsigned(), placement)
    }
}

/// Unlike the safe `fetch_group_list`, this sees members of either group protocol.
pub async fn describe_group(
    client: Arc<dyn Native>,
    group: &CStr,
    with_rights: bool,
) -> Result<DescribedGroup, Code> {
    // SAFETY: the request copies the name, and the result is read while its event lives.
    let send = |client, options, queue| unsafe {
        sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, with_rights.into());
        sys::rd_kafka_DescribeConsumerGroups(client, &mut group.as_ptr(), 1, options, queue);
    };
    let read = |event| unsafe {
        let result = sys::rd_kafka_event_DescribeConsumerGroups_result(event);
        let found =
            first(|count| sys::rd_kafka_DescribeConsumerGroups_result_groups(result, count))?;
        check_object(sys::rd_kafka_ConsumerGroupDescription_error(found))?;
        Ok(DescribedGroup {
            members: sys::rd_kafka_ConsumerGroupDescription_member_count(found),
            rights: rights(|count| {
                sys::rd_kafka_ConsumerGroupDescription_authorized_operations(found, count)
            }),
        })
    };
    let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
    ask(client, operation, None, send, read).await
}

/// # Safety
/// `list` returns null or a live array, and writes its length.
unsafe fn rights(
    list: impl FnOnce(*mut usize) -> *const sys::rd_kafka_AclOperation_t,
) -> Option<Vec<Right>> {
    use sys::rd_kafka_AclOperation_t::*;
    let mut count = 0;
    let operations = unsafe { slice(list(&mut count), count) }?;
    let rights = operations.iter().filter_map(|operation| match operation {
        RD_KAFKA_ACL_OPERATION_READ => Some(Right::Read),
        RD_KAFKA_ACL_OPERATION_WRITE => Some(Right::Write),
        RD_KAFKA_ACL_OPERATION_DESCRIBE => Some(Right::Describe),
        RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS => Some(Right::DescribeConfigs),
        _ => None,
    });
    Some(rights.collect())
}
