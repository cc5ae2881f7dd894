package peer;

import io.vertx.core.Vertx;
import io.vertx.core.VertxOptions;
import java.security.NoSuchAlgorithmException;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The benchmark's JVM peer, on Confluent's Parallel Consumer, Lettuce and Vert.x. */
public final class Main {
  static final int POLL_RECORDS = 512;
  static final Duration COMMIT_INTERVAL = Duration.ofSeconds(1);

  private Main() {}

  /** With the argument {@code plain}, a bare poll loop replaces Parallel Consumer. */
  public static void main(String[] arguments) throws NoSuchAlgorithmException {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    var settings = Settings.fromEnvironment();
    var vertx =
        Vertx.vertx(new VertxOptions().setEventLoopPoolSize(1).setPreferNativeTransport(true));
    vertx.exceptionHandler(Main::fail);
    var payments = new Payments(settings, vertx);
    var consumer = consumer(settings);
    var topics = List.of(settings.commands());
    switch (String.join(" ", arguments)) {
      case "" -> new ParallelEngine(consumer, settings).start(topics, new Announcer(), payments);
      case "plain" -> new PollLoop(consumer, settings).run(topics, new Announcer(), payments);
      default -> throw new IllegalArgumentException("usage: run.sh [plain]");
    }
  }

  private static KafkaConsumer<byte[], byte[]> consumer(Settings settings) {
    Map<String, Object> properties =
        Map.of(
            "bootstrap.servers", settings.brokers(),
            "group.id", settings.group(),
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false,
            "max.poll.records", POLL_RECORDS,
            // While buffered records remain, a fetch names only the idle partitions. The default
            // wait would then hold up the busy ones for 500 ms.
            "fetch.max.wait.ms", 10,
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
