package peer;

import io.lettuce.core.ClientOptions;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisFuture;
import io.lettuce.core.SetArgs;
import io.lettuce.core.TimeoutOptions;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.resource.ClientResources;
import io.lettuce.core.resource.EventLoopGroupProvider;
import io.netty.channel.EventLoop;
import io.netty.channel.EventLoopGroup;
import io.netty.util.concurrent.EventExecutorGroup;
import io.netty.util.concurrent.Future;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** Redis, on one pipelined connection that is flushed once for each turn of the event loop. */
final class Store {
  private static final SetArgs CLAIM = new SetArgs().nx().px(Duration.ofMinutes(1));
  private static final SetArgs FINAL = new SetArgs().ex(Duration.ofHours(96));

  private final EventLoop loop;
  private final StatefulRedisConnection<byte[], byte[]> connection;
  private boolean flushIsDue;

  Store(Settings settings, EventLoop loop) {
    this.loop = loop;
    var resources = ClientResources.builder().eventLoopGroupProvider(new Borrowed(loop)).build();
    var client = RedisClient.create(resources, "redis://" + settings.redis());
    // Timeouts would cost a timer for each command.
    client.setOptions(ClientOptions.builder().timeoutOptions(TimeoutOptions.create()).build());
    connection = client.connect(ByteArrayCodec.INSTANCE);
    connection.setAutoFlushCommands(false);
  }

  /** Passes on what the key held already, or null if the claim is ours. */
  void claim(byte[] key, byte[] value, Consumer<byte[]> then) {
    await(connection.async().setGet(key, value, CLAIM), then);
  }

  void finish(byte[] key, byte[] value, Runnable then) {
    await(connection.async().set(key, value, FINAL), ok -> then.run());
  }

  private <T> void await(RedisFuture<T> command, Consumer<T> then) {
    command.thenAccept(then).exceptionally(Main::fail);
    if (!flushIsDue) {
      flushIsDue = true;
      loop.execute(this::flush);
    }
  }

  private void flush() {
    flushIsDue = false;
    connection.flushCommands();
  }

  /** Lends Lettuce the HTTP client's event loop, so that a command never changes threads. */
  private record Borrowed(EventLoop loop) implements EventLoopGroupProvider {
    @Override
    public <T extends EventLoopGroup> T allocate(Class<T> type) {
      return type.cast(loop.parent());
    }

    @Override
    public int threadPoolSize() {
      return 1;
    }

    @Override
    public Future<Boolean> release(
        EventExecutorGroup group, long quietPeriod, long timeout, TimeUnit unit) {
      return shutdown(quietPeriod, timeout, unit);
    }

    @Override
    public Future<Boolean> shutdown(long quietPeriod, long timeout, TimeUnit unit) {
      return loop.newSucceededFuture(true);
    }
  }
}
