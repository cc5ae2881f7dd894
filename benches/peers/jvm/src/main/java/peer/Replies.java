package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The reply topic. */
final class Replies {
  private static final Header FRESH =
      new RecordHeader("idempotent-replayed", "false".getBytes(UTF_8));
  private static final Header REPLAYED = new RecordHeader(FRESH.key(), "true".getBytes(UTF_8));

  private final String topic;
  private final KafkaProducer<byte[], byte[]> producer;

  Replies(Settings settings) {
    topic = settings.replies();
    Map<String, Object> properties =
        Map.of(
            "bootstrap.servers", settings.brokers(),
            "acks", "all",
            "enable.idempotence", true,
            "linger.ms", 5,
            "batch.size", 128 << 10,
            "compression.type", "none",
            "send.buffer.bytes", -1);
    producer =
        new KafkaProducer<>(properties, new ByteArraySerializer(), new ByteArraySerializer());
    // Otherwise the first send would block the event loop for the metadata.
    producer.partitionsFor(topic);
  }

  /** Calls back on the producer's thread, once the broker has acknowledged the reply. */
  void send(ConsumerRecord<byte[], byte[]> to, byte[] value, boolean replayed, Runnable then) {
    String source = to.topic() + '/' + to.partition() + '/' + to.offset();
    List<Header> headers =
        List.of(
            replayed ? REPLAYED : FRESH,
            new RecordHeader("payonce-source", source.getBytes(UTF_8)));
    producer.send(
        new ProducerRecord<>(topic, null, to.key(), value, headers),
        (metadata, error) -> {
          if (error == null) {
            then.run();
          } else {
            Main.fail(error);
          }
        });
  }
}
