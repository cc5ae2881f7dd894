package peer;

import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.core.buffer.Buffer;
import io.vertx.core.http.HttpClientAgent;
import io.vertx.core.http.HttpClientConnection;
import io.vertx.core.http.HttpClientOptions;
import io.vertx.core.http.HttpClientResponse;
import io.vertx.core.http.HttpConnectOptions;
import io.vertx.core.http.HttpHeaders;
import io.vertx.core.http.HttpMethod;
import io.vertx.core.http.HttpVersion;
import io.vertx.core.http.RequestOptions;
import java.util.ArrayDeque;
import java.util.function.Consumer;

/** The gateway, on connections that are held directly: Vert.x's pool scans them for each call. */
final class Gateway {
  /** The least that HTTP/2 recommends a server to allow. */
  private static final int STREAMS_PER_CONNECTION = 100;

  private static final CharSequence KEY = HttpHeaders.createOptimized("idempotency-key");
  private static final CharSequence JSON = HttpHeaders.createOptimized("application/json");

  private record Call(String key, byte[] body, Consumer<byte[]> then) {}

  private final HttpClientAgent client;
  private final HttpConnectOptions address;
  private final RequestOptions post;
  // A link appears once for each further call that it may carry.
  private final ArrayDeque<Link> free = new ArrayDeque<>();
  private final ArrayDeque<Call> waiting = new ArrayDeque<>();

  Gateway(Settings settings, Vertx vertx) {
    var url = settings.gateway();
    client =
        vertx.createHttpClient(
            new HttpClientOptions()
                .setProtocolVersion(settings.http2() ? HttpVersion.HTTP_2 : HttpVersion.HTTP_1_1)
                .setHttp2ClearTextUpgrade(false));
    address = new HttpConnectOptions().setHost(url.getHost()).setPort(url.getPort());
    post = new RequestOptions().setMethod(HttpMethod.POST).setURI(url.getRawPath());
    int callsPerLink = settings.http2() ? STREAMS_PER_CONNECTION : 1;
    for (int call = 0; call < settings.concurrency(); call++) {
      free.add(call % callsPerLink == 0 ? new Link() : free.getLast());
    }
  }

  /** Passes on the body of a 2xx answer. */
  void charge(String key, byte[] body, Consumer<byte[]> then) {
    waiting.add(new Call(key, body, then));
    sendNext();
  }

  private void sendNext() {
    if (free.isEmpty() || waiting.isEmpty()) {
      return;
    }
    Link link = free.pop();
    Call call = waiting.remove();
    link.connection()
        .compose(connection -> connection.request(post))
        .compose(
            request ->
                request
                    .putHeader(HttpHeaders.CONTENT_TYPE, JSON)
                    .putHeader(KEY, call.key())
                    .send(Buffer.buffer(call.body()))
                    .compose(Gateway::body))
        .onComplete(
            body -> {
              free.push(link);
              call.then().accept(body.getBytes());
              sendNext();
            },
            Main::fail);
  }

  private static Future<Buffer> body(HttpClientResponse response) {
    return response.statusCode() / 100 == 2
        ? response.body()
        : Future.failedFuture("the gateway answered " + response.statusCode());
  }

  /** A connection that is opened on first use, and again after it has closed. */
  private final class Link {
    private Future<HttpClientConnection> connection;

    Future<HttpClientConnection> connection() {
      if (connection == null) {
        connection = client.connect(address);
        connection.onSuccess(open -> open.closeHandler(closed -> connection = null));
      }
      return connection;
    }
  }
}
