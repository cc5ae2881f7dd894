package clients;

import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.Date;
import java.util.Map;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.json.JsonConverter;

/** Prints what Kafka Connect writes for rows of a table of charges: a key and a value a line. */
final class ConnectRecord {
  private static final Map<String, String> NUMERIC = Map.of("decimal.format", "numeric");
  private static final Map<String, String> NO_SCHEMAS = Map.of("schemas.enable", "false");

  private ConnectRecord() {}

  public static void main(String[] arguments) {
    var amount = new BigDecimal(1999);
    print("int64", Map.of(), row(Schema.INT64_SCHEMA, amount.longValueExact()));
    print("decimal", Map.of(), row(Decimal.schema(0), amount));
    print("numeric-decimal", NUMERIC, row(Decimal.schema(0), amount));
    print("no-schema", NO_SCHEMAS, row(Schema.INT64_SCHEMA, amount.longValueExact()));
    print("scaled-decimal", Map.of(), row(Decimal.schema(2), amount.movePointLeft(2)));
  }

  private static Struct row(Schema amountSchema, Object amount) {
    Schema schema =
        SchemaBuilder.struct()
            .name("shop.charges.Value")
            .field("idempotency_key", Schema.STRING_SCHEMA)
            .field("account", Schema.STRING_SCHEMA)
            .field("type", Schema.STRING_SCHEMA)
            .field("amount", amountSchema)
            .field("currency", Schema.STRING_SCHEMA)
            .field("payment_method", Schema.STRING_SCHEMA)
            .field("description", Schema.OPTIONAL_STRING_SCHEMA)
            .field("updated_at", Timestamp.SCHEMA)
            .build();
    return new Struct(schema)
        .put("account", "shop-7")
        .put("type", "charge")
        .put("amount", amount)
        .put("currency", "USD")
        .put("payment_method", "pm_123")
        .put("updated_at", new Date());
  }

  private static void print(String key, Map<String, String> settings, Struct row) {
    try (var converter = new JsonConverter()) {
      converter.configure(settings, false);
      byte[] value =
          converter.fromConnectData("charges", row.schema(), row.put("idempotency_key", key));
      System.out.println(key + " " + new String(value, StandardCharsets.UTF_8));
    }
  }
}
