package peer;

import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.PollContextInternal;
import io.confluent.parallelconsumer.internal.ExternalEngine;
import java.util.List;

/** Asynchronous completion for Parallel Consumer. Its own Vert.x module needs Vert.x 4. */
final class Engine extends ExternalEngine<byte[], byte[]> {
  Engine(ParallelConsumerOptions<byte[], byte[]> options) {
    super(options);
  }

  void start(Payments payments) {
    supervisorLoop(
        batch -> {
          var records = batch.getPollContext().getConsumerRecordsFlattened();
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
