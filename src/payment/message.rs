//! A Kafka record's content, without its position.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
}

/// The name is bytes because Kafka does not make producers send UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub name: Bytes,
    pub value: Option<Bytes>,
}

impl Header {
    /// Stands in for headers that Kafka's client cannot read. A dead letter keeps it.
    pub const UNREADABLE: &str = "unreadable-headers";

    pub fn new(name: &'static str, value: impl Into<Bytes>) -> Self {
        Self {
            name: Bytes::from_static(name.as_bytes()),
            value: Some(value.into()),
        }
    }

    pub fn size_bytes(&self) -> usize {
        self.name.len() + self.value.as_ref().map_or(0, Bytes::len)
    }

    /// Compares in any letter case.
    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.as_bytes())
    }
}

impl Message {
    pub fn size_bytes(&self) -> usize {
        // A header takes room even if it is empty.
        let headers = self
            .headers
            .iter()
            .map(|it| it.size_bytes() + size_of::<Header>());
        self.key
            .iter()
            .chain(&self.value)
            .map(Bytes::len)
            .chain(headers)
            .sum()
    }

    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let header = self.headers.iter().rfind(|header| header.is_named(name))?;
        header.value.as_deref()
    }
}
