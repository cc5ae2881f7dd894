package peer;

import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelConsumerOptions.CommitMode;
import io.confluent.parallelconsumer.ParallelConsumerOptions.ProcessingOrder;
import io.vertx.core.Vertx;
import io.vertx.core.VertxOptions;
import java.security.NoSuchAlgorithmException;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The benchmark's JVM peer, on Confluent's Parallel Consumer, Lettuce and Vert.x. */
public final class Main {
  private Main() {}

  /** Consumes until the process is told to stop. */
  public static void main(String[] arguments) throws NoSuchAlgorithmException {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    var settings = Settings.fromEnvironment();
    var vertx =
        Vertx.vertx(new VertxOptions().setEventLoopPoolSize(1).setPreferNativeTransport(true));
    vertx.exceptionHandler(Main::fail);
    var payments = new Payments(settings, vertx);
    var options =
        ParallelConsumerOptions.<byte[], byte[]>builder()
            .consumer(consumer(settings))
            .ordering(ProcessingOrder.valueOf(System.getProperty("order", "UNORDERED")))
            .commitMode(CommitMode.PERIODIC_CONSUMER_ASYNCHRONOUS)
            .batchSize(Integer.getInteger("batch", 256))
            .maxConcurrency(Integer.getInteger("batches", 16))
            .messageBufferSize(Integer.getInteger("buffer", 16384))
            .build();
    var engine = new Engine(options);
    engine.subscribe(List.of(settings.commands()), new Announcer());
    engine.start(payments);
    Runtime.getRuntime().addShutdownHook(new Thread(engine::closeDontDrainFirst));
  }

  static KafkaConsumer<byte[], byte[]> consumer(Settings settings) {
    Map<String, Object> properties =
        Map.of(
            "bootstrap.servers", settings.brokers(),
            "group.id", settings.group(),
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false,
            "max.poll.records", Integer.getInteger("poll", 2048),
            "max.partition.fetch.bytes", Integer.getInteger("fetch", 1 << 20),
            "receive.buffer.bytes", -1);
    return new KafkaConsumer<>(
        properties, new ByteArrayDeserializer(), new ByteArrayDeserializer());
  }

  /** The benchmark has no faults, so any error ends the run, with its offset uncommitted. */
  static <T> T fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
    return null;
  }

  private static final class Announcer implements ConsumerRebalanceListener {
    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
      System.out.println("ready");
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {}
  }
}
