package peer;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;

/** The three JSON shapes, on Jackson's streaming API, which skips what nobody reads. */
final class Json {
  private static final JsonFactory FACTORY = new JsonFactory();

  /** The members of a command that its reply repeats. */
  record Command(String key, String account, String type, long amount, String currency) {}

  /** What the gateway said. */
  record Answer(String id, String status) {}

  private Json() {}

  static Command command(byte[] bytes) {
    String key = null;
    String account = null;
    String type = null;
    long amount = 0;
    String currency = null;
    try (JsonParser parser = FACTORY.createParser(bytes)) {
      parser.nextToken();
      for (String name; (name = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        switch (name) {
          case "idempotency_key" -> key = parser.getText();
          case "account" -> account = parser.getText();
          case "type" -> type = parser.getText();
          case "amount" -> amount = parser.getLongValue();
          case "currency" -> currency = parser.getText();
          default -> parser.skipChildren();
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    if (key == null || account == null) {
      throw new IllegalArgumentException("a command lacks its idempotency_key or account");
    }
    return new Command(key, account, type, amount, currency);
  }

  static Answer answer(byte[] bytes) {
    String id = null;
    String status = null;
    try (JsonParser parser = FACTORY.createParser(bytes)) {
      parser.nextToken();
      for (String name; (name = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        switch (name) {
          case "id" -> id = parser.getText();
          case "status" -> status = parser.getText();
          default -> parser.skipChildren();
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return new Answer(id, status);
  }

  /** An answer without an id, such as a conflict, has no result. */
  static byte[] reply(Command command, Answer answer) {
    var bytes = new ByteArrayOutputStream(256);
    try (JsonGenerator json = FACTORY.createGenerator(bytes)) {
      json.writeStartObject();
      json.writeStringField("idempotency_key", command.key());
      json.writeStringField("account", command.account());
      json.writeStringField("status", answer.status());
      json.writeStringField("type", command.type());
      json.writeNumberField("amount", command.amount());
      json.writeStringField("currency", command.currency());
      if (answer.id() != null) {
        json.writeStringField("payment_id", answer.id());
        json.writeObjectFieldStart("result");
        json.writeStringField("status", answer.status());
        json.writeEndObject();
      }
      json.writeEndObject();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return bytes.toByteArray();
  }
}
