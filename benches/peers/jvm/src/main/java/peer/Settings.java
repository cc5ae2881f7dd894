package peer;

import java.net.URI;
import java.util.Objects;

/** What the benchmark tells every peer. */
record Settings(
    String brokers,
    String group,
    String commands,
    String replies,
    String redis,
    URI gateway,
    int concurrency,
    boolean http2) {

  static Settings fromEnvironment() {
    return new Settings(
        required("PEER_BROKERS"),
        required("PEER_GROUP"),
        required("PEER_COMMANDS"),
        required("PEER_REPLIES"),
        required("PEER_REDIS"),
        URI.create(required("PEER_GATEWAY_URL")),
        Integer.parseInt(System.getenv().getOrDefault("PEER_CONCURRENCY", "256")),
        Boolean.parseBoolean(System.getenv("PEER_HTTP2")));
  }

  /** How many deliveries may be under way, from their claim to their reply's acknowledgement. */
  int window() {
    return 8 * concurrency;
  }

  private static String required(String name) {
    return Objects.requireNonNull(System.getenv(name), name + " is not set");
  }
}
