package peer;

import java.io.File;
import java.util.List;
import java.util.function.Consumer;
import tools.jackson.databind.MappingIterator;
import tools.jackson.databind.SequenceWriter;
import tools.jackson.databind.SerializationFeature;
import tools.jackson.databind.json.JsonMapper;

/** Reading and writing go straight through Jackson's streams, so that only the patterns cost the peers anything. */
final class Orders {
  record Line(String sku, int quantity, long cents) {}

  record Order(long id, String customer, List<Line> lines) {}

  record Total(long id, long cents) {}

  private static final JsonMapper JSON =
      JsonMapper.builder().disable(SerializationFeature.FLUSH_AFTER_WRITE_VALUE).build();

  static void read(Consumer<Order> send) {
    try (MappingIterator<Order> orders = JSON.readerFor(Order.class).readValues(new File(System.getenv("INPUT")))) {
      orders.forEachRemaining(send);
    }
  }

  static SequenceWriter openOutput() {
    return JSON.writer().withRootValueSeparator("\n").writeValues(new File(System.getenv("OUTPUT")));
  }
}
