//! librdkafka's mock cluster, for the demo. It keeps only 5 MiB a partition, and nothing on disk.

use std::sync::Arc;

use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, Producer};

use super::client::{self, Reporter};
use super::{Cluster, KafkaError, Result, native};
use crate::config::Settings;

/// A broker inside this process, on a loopback port, until it is dropped.
pub struct MockBroker {
    _host: Arc<BaseProducer<Reporter>>,
}

impl MockBroker {
    /// Creates the topics that `settings` name, and points `settings` at the broker.
    pub fn start(settings: &mut Settings) -> Result<Self> {
        let failed =
            |reason: String| KafkaError::Fatal(format!("starting the mock broker: {reason}"));
        let reporter = Reporter::new("the mock broker".into(), [].into(), ());
        let mut config = ClientConfig::new();
        let host = client::create(config.set("test.mock.num.brokers", "1"), reporter)?;
        let host = client::serve(host, BaseProducer::poll)?;
        native::prepare_mock(&*host);
        {
            let mock = host.client().mock_cluster();
            let mock = mock.ok_or_else(|| failed("it is not built in".into()))?;
            settings.kafka.brokers = mock.bootstrap_servers();
            // The mock holds an empty fetch for the whole wait, even if records arrive.
            settings.kafka.properties = [("fetch.wait.max.ms".into(), "5".into())].into();
            let cluster = Cluster::new(settings).map_err(|error| failed(error.0))?;
            for topic in cluster.topics.all() {
                let partitions = cluster.planned_partitions(topic).cast_signed();
                mock.create_topic(cluster.topic(topic), partitions, 1)
                    .map_err(|error| failed(error.to_string()))?;
            }
        }
        Ok(Self { _host: host })
    }
}
