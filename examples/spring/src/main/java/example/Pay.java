package example;

import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.requestreply.ReplyingKafkaTemplate;
import org.springframework.kafka.support.TopicPartitionOffset;
import tools.jackson.databind.ObjectMapper;

/**
 * Charges a card through payonce, then sends the same command again to show that it is safe.
 *
 * <pre>
 * mvn compile exec:java -Dexec.args="127.0.0.1:9092 payments.commands checkout.replies 0"
 * </pre>
 */
public final class Pay {
  private static final int ATTEMPTS = 10;
  private static final Duration TIMEOUT = Duration.ofSeconds(10);
  private static final Duration PAUSE = Duration.ofSeconds(2);
  private static final ObjectMapper JSON = new ObjectMapper();

  private Pay() {}

  /** Takes the brokers, the command topic, the reply topic and this instance's partition of it. */
  public static void main(String[] arguments) throws InterruptedException {
    // Made once, before the first attempt. Save it with the order, to send again after a restart.
    Map<String, Object> command =
        Map.of(
            "idempotency_key", UUID.randomUUID().toString(),
            "created_at", Instant.now().toString(),
            "account", "shop-7",
            "type", "charge",
            "amount", 1999,
            "currency", "USD",
            "payment_method", "pm_card_1881");

    var template = template(arguments[0], arguments[2], Integer.parseInt(arguments[3]));
    template.start();
    try {
      if (!template.waitForAssignment(Duration.ofMinutes(1))) {
        throw new IllegalStateException("the reply consumer is not ready");
      }
      for (int time = 0; time < 2; time++) {
        System.out.println("next: " + nextStep(pay(template, arguments[1], command)));
      }
    } finally {
      template.stop();
      template.destroy();
      template.getProducerFactory().reset();
    }
  }

  /** The template names the reply topic and partition in each command's headers. */
  private static ReplyingKafkaTemplate<String, String, String> template(
      String brokers, String replyTopic, int partition) {
    var producers =
        new DefaultKafkaProducerFactory<>(
            Map.of("bootstrap.servers", brokers), new StringSerializer(), new StringSerializer());
    // With "latest", a reply that comes before the consumer has found the end would be skipped.
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", brokers,
            "group.id", replyTopic,
            "auto.offset.reset", "earliest");
    var consumers =
        new DefaultKafkaConsumerFactory<>(
            settings, new StringDeserializer(), new StringDeserializer());
    var replies = new ContainerProperties(new TopicPartitionOffset(replyTopic, partition));
    replies.setPollTimeout(500);
    return new ReplyingKafkaTemplate<>(
        producers, new KafkaMessageListenerContainer<>(consumers, replies));
  }

  /** Sends the command, unchanged, until it is settled, and returns the last status. */
  private static String pay(
      ReplyingKafkaTemplate<String, String, String> template,
      String topic,
      Map<String, Object> command)
      throws InterruptedException {
    String recordKey = command.get("account") + "/" + command.get("idempotency_key");
    String status = "unknown";
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
      var record = new ProducerRecord<>(topic, recordKey, JSON.writeValueAsString(command));
      try {
        String reply = template.sendAndReceive(record, TIMEOUT).get().value();
        System.out.println("reply: " + reply);
        status = JSON.readTree(reply).get("status").asString();
        if (!status.equals("pending") && !status.equals("unknown")) {
          break;
        }
      } catch (ExecutionException noReply) {
        // A timeout says nothing about the payment.
        System.err.println(noReply.getCause());
      }
      Thread.sleep(PAUSE.toMillis());
    }
    return status;
  }

  private static String nextStep(String status) {
    return switch (status) {
      case "succeeded" -> "ship the order";
      case "declined" -> "ask for another card, and pay under a new key";
      case "failed", "invalid" -> "fix what the reason names, and pay under a new key";
      case "conflict", "expired" -> "have a person check the gateway's records";
      default -> "money may have moved: send the same command later, never a new key";
    };
  }
}
