package peer;

import java.io.File;
import java.util.ArrayList;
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
    if (System.getenv("INPUT").isEmpty()) {
      for (int id = 0, count = Integer.parseInt(System.getenv("COUNT")); id < count; id++) send.accept(orderOf(id));
      return;
    }
    try (MappingIterator<Order> orders = JSON.readerFor(Order.class).readValues(new File(System.getenv("INPUT")))) {
      orders.forEachRemaining(send);
    }
  }

  /** As in bench/support/order-lines.js. */
  private static Order orderOf(int id) {
    var lines = new ArrayList<Line>();
    for (int line = 0; line <= id % 5; line++) lines.add(new Line("S1", (id / 7 + line) % 5, (id + line) % 10_000));
    return new Order(id, "C1", lines);
  }

  static SequenceWriter openOutput() {
    return JSON.writer().withRootValueSeparator("\n").writeValues(new File(System.getenv("OUTPUT")));
  }
}
