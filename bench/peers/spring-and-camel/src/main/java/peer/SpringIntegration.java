package peer;

import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.integration.config.EnableIntegration;
import org.springframework.integration.config.EnableIntegrationManagement;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.store.MessageGroup;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.util.IdGenerator;
import org.springframework.util.SimpleIdGenerator;
import peer.Orders.Line;
import peer.Orders.Order;
import peer.Orders.Total;
import tools.jackson.databind.SequenceWriter;

/** Logging in the message flow is off, as its manual advises for high volumes, and ids are counted, not drawn. */
@Configuration(proxyBeanMethods = false)
@EnableIntegration
@EnableIntegrationManagement(defaultLoggingEnabled = "false")
public class SpringIntegration {
  public static void main(String[] args) {
    try (var context = new AnnotationConfigApplicationContext(SpringIntegration.class)) {
      var orders = context.getBean("orders", MessageChannel.class);
      Orders.read(order -> orders.send(MessageBuilder.withPayload(order).setHeader("order", order.id()).build()));
    }
  }

  @Bean
  IdGenerator ids() {
    return new SimpleIdGenerator();
  }

  @Bean
  SequenceWriter output() {
    return Orders.openOutput();
  }

  /** The aggregator counts parts, so those that are filtered must reach it too. */
  @Bean
  IntegrationFlow totals(SequenceWriter output) {
    return IntegrationFlow.from("orders")
        .split(Order.class, Order::lines)
        .filter(Line.class, line -> line.quantity() > 0, filter -> filter.discardChannel("parts"))
        .transform(Line.class, line -> line.quantity() * line.cents())
        .channel("parts")
        .aggregate(groups -> groups.outputProcessor(SpringIntegration::sum).expireGroupsUponCompletion(true))
        .handle(message -> output.write(message.getPayload()))
        .get();
  }

  private static Total sum(MessageGroup group) {
    long cents = 0;
    for (Message<?> part : group.getMessages()) if (part.getPayload() instanceof Long amount) cents += amount;
    return new Total(group.getOne().getHeaders().get("order", Long.class), cents);
  }
}
