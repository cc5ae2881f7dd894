package peer;

import io.vertx.core.Future;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;

/** Kafka's own client alone. It tracks offsets by the poll, not by the record, which is cheaper. */
final class PollLoop {
  private record Batch(Future<Void> answered, Map<TopicPartition, OffsetAndMetadata> ends) {}

  private final Consumer<byte[], byte[]> consumer;
  private final Semaphore room;
  private final ArrayDeque<Batch> uncommitted = new ArrayDeque<>();

  PollLoop(Consumer<byte[], byte[]> consumer, Settings settings) {
    this.consumer = consumer;
    room = new Semaphore(settings.window() + Main.POLL_RECORDS);
  }

  void run(List<String> topics, ConsumerRebalanceListener listener, Payments payments) {
    consumer.subscribe(topics, listener);
    long committedAtNs = System.nanoTime();
    while (true) {
      var polled = consumer.poll(Main.COMMIT_INTERVAL);
      if (!polled.isEmpty()) {
        var records = new ArrayList<ConsumerRecord<byte[], byte[]>>(polled.count());
        var ends = new HashMap<TopicPartition, OffsetAndMetadata>();
        for (var partition : polled.partitions()) {
          records.addAll(polled.records(partition));
          ends.put(partition, new OffsetAndMetadata(records.get(records.size() - 1).offset() + 1));
        }
        int count = records.size();
        room.acquireUninterruptibly(count);
        var answered = payments.handle(records).andThen(result -> room.release(count));
        uncommitted.add(new Batch(answered, ends));
      }
      if (System.nanoTime() - committedAtNs >= Main.COMMIT_INTERVAL.toNanos()) {
        commit();
        committedAtNs = System.nanoTime();
      }
    }
  }

  private void commit() {
    var ends = new HashMap<TopicPartition, OffsetAndMetadata>();
    while (!uncommitted.isEmpty() && uncommitted.peek().answered().succeeded()) {
      ends.putAll(uncommitted.remove().ends());
    }
    ends.keySet().retainAll(consumer.assignment());
    consumer.commitAsync(ends, null);
  }
}
