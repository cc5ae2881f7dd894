package peer;

import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelConsumerOptions.CommitMode;
import io.confluent.parallelconsumer.ParallelConsumerOptions.ProcessingOrder;
import io.confluent.parallelconsumer.PollContextInternal;
import io.confluent.parallelconsumer.internal.ExternalEngine;
import java.util.Comparator;
import java.util.List;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Asynchronous completion for Parallel Consumer. Its own Vert.x module needs Vert.x 4. */
final class ParallelEngine extends ExternalEngine<byte[], byte[]> {
  private static final int BATCH_RECORDS = 128;
  private static final Comparator<ConsumerRecord<?, ?>> BY_OFFSET =
      Comparator.comparingLong(ConsumerRecord::offset);

  ParallelEngine(Consumer<byte[], byte[]> consumer, Settings settings) {
    super(
        ParallelConsumerOptions.<byte[], byte[]>builder()
            .consumer(consumer)
            // Payments keeps the order. KEY would scan every buffered key on each turn, and make
            // a command wait until the previous one's reply is acknowledged.
            .ordering(ProcessingOrder.UNORDERED)
            .commitMode(CommitMode.PERIODIC_CONSUMER_ASYNCHRONOUS)
            .commitInterval(Main.COMMIT_INTERVAL)
            .batchSize(BATCH_RECORDS)
            .maxConcurrency(settings.window() / BATCH_RECORDS + 1)
            .messageBufferSize(2 * settings.window())
            .build());
  }

  void start(List<String> topics, ConsumerRebalanceListener listener, Payments payments) {
    subscribe(topics, listener);
    Runtime.getRuntime().addShutdownHook(new Thread(this::closeDontDrainFirst));
    supervisorLoop(
        batch -> {
          // Batches come in order, but each holds its records in sets.
          var records =
              batch.getPollContext().streamConsumerRecords().sorted(BY_OFFSET).toList();
          return List.of(payments.handle(records).onSuccess(answered -> complete(batch)));
        },
        started -> {});
  }

  private void complete(PollContextInternal<byte[], byte[]> batch) {
    for (var work : batch.getWorkContainers()) {
      work.onUserFunctionSuccess();
      addToMailbox(batch, work);
    }
  }

  @Override
  protected boolean isAsyncFutureWork(List<?> results) {
    return true;
  }
}
