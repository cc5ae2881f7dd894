package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.Vertx;
import io.vertx.core.internal.ContextInternal;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/**
 * The recipe: claim, call, store, reply. All of it runs on one event loop.
 *
 * <p>A claim's value is the command's hash. A final value is that hash and then the reply.
 */
final class Payments {
  private static final int HASH_BYTES = 16;
  private static final long CLAIM_RETRY_MS = 2;
  private static final Json.Answer CONFLICT = new Json.Answer(null, "conflict");

  private record Lane(int partition, ByteBuffer recordKey) {}

  private final ContextInternal context;
  private final Store store;
  private final Gateway gateway;
  private final Replies replies;
  private final MessageDigest sha256;
  private final Map<Lane, Delivery> lastInLane = new HashMap<>();

  Payments(Settings settings, Vertx vertx) throws NoSuchAlgorithmException {
    context = (ContextInternal) vertx.getOrCreateContext();
    store = new Store(settings, context.nettyEventLoop());
    gateway = new Gateway(settings, vertx);
    replies = new Replies(settings);
    sha256 = MessageDigest.getInstance("SHA-256");
  }

  /** Takes batches in offset order. The future completes when every reply is acknowledged. */
  Future<Void> handle(List<ConsumerRecord<byte[], byte[]>> batch) {
    Promise<Void> answered = Promise.promise();
    var unanswered = new AtomicInteger(batch.size());
    Runnable acknowledged =
        () -> {
          if (unanswered.decrementAndGet() == 0) {
            answered.complete();
          }
        };
    context.runOnContext(
        ignored -> batch.forEach(record -> new Delivery(record, acknowledged).enterLane()));
    return answered.future();
  }

  private final class Delivery {
    private final ConsumerRecord<byte[], byte[]> record;
    private final Runnable acknowledged;
    private final Lane lane;
    private final Json.Command command;
    private final String scopedKey;
    private final byte[] storeKey;
    private final byte[] hash;
    private Delivery next;

    Delivery(ConsumerRecord<byte[], byte[]> record, Runnable acknowledged) {
      this.record = record;
      this.acknowledged = acknowledged;
      lane =
          record.key() == null ? null : new Lane(record.partition(), ByteBuffer.wrap(record.key()));
      command = Json.command(record.value());
      scopedKey = command.account() + ':' + command.key();
      storeKey = ("p:" + scopedKey).getBytes(UTF_8);
      // The record goes to the gateway as it is, so its bytes are what is hashed.
      hash = Arrays.copyOf(sha256.digest(record.value()), HASH_BYTES);
    }

    void enterLane() {
      Delivery previous = lane == null ? null : lastInLane.put(lane, this);
      if (previous == null) {
        claim();
      } else {
        previous.next = this;
      }
    }

    private void leaveLane() {
      if (next == null) {
        lastInLane.remove(lane);
      } else {
        next.claim();
        // A promoted delivery would otherwise drag its whole lane into the old generation.
        next = null;
      }
    }

    private void claim() {
      store.claim(storeKey, hash, this::claimed);
    }

    private void claimed(byte[] stored) {
      if (stored == null) {
        gateway.charge(scopedKey, record.value(), this::charged);
      } else if (!Arrays.equals(hash, 0, HASH_BYTES, stored, 0, HASH_BYTES)) {
        replies.send(record, Json.reply(command, CONFLICT), false, acknowledged);
        leaveLane();
      } else if (stored.length == HASH_BYTES) {
        context.setTimer(CLAIM_RETRY_MS, timer -> claim());
      } else {
        byte[] reply = Arrays.copyOfRange(stored, HASH_BYTES, stored.length);
        replies.send(record, reply, true, acknowledged);
        leaveLane();
      }
    }

    private void charged(byte[] answer) {
      byte[] reply = Json.reply(command, Json.answer(answer));
      byte[] stored = ByteBuffer.allocate(HASH_BYTES + reply.length).put(hash).put(reply).array();
      store.finish(storeKey, stored, () -> replies.send(record, reply, false, acknowledged));
      // The next claim follows the result on the same connection, so they can share a round trip.
      leaveLane();
    }
  }
}
