package peer;

import org.apache.camel.Exchange;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.impl.DefaultCamelContext;
import peer.Orders.Line;
import peer.Orders.Order;
import peer.Orders.Total;

/**
 * The splitter's own aggregation strategy needs no correlation, so it is faster than an aggregator after it. Stream
 * caching and error handling are off. Exchange pooling makes this route no faster.
 */
public class Camel {
  public static void main(String[] args) throws Exception {
    try (var output = Orders.openOutput();
        var context = new DefaultCamelContext()) {
      context.setStreamCaching(false);
      RouteBuilder.addRoutes(context, route -> route
          .from("direct:orders")
          .errorHandler(route.noErrorHandler())
          .setProperty("id").body(Order.class, Order::id)
          .split().body(Order.class, Order::lines).aggregationStrategy(Camel::sum)
            .filter().body(Line.class, line -> line.quantity() > 0)
              .transform().body(Line.class, line -> line.quantity() * line.cents())
            .end()
          .end()
          .process(exchange -> output.write(new Total(exchange.getProperty("id", Long.class), amountOf(exchange)))));
      context.start();
      var producer = context.createProducerTemplate();
      producer.setDefaultEndpointUri("direct:orders");
      Orders.read(producer::sendBody);
    }
  }

  private static Exchange sum(Exchange total, Exchange part) {
    if (total == null) return part;
    total.getIn().setBody(amountOf(total) + amountOf(part));
    return total;
  }

  /** A line that was filtered is still a line. */
  private static long amountOf(Exchange exchange) {
    return exchange.getMessage().getBody() instanceof Long amount ? amount : 0;
  }
}
