import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** Schedule, cancel, receive and retry with the RabbitMQ Java client. Needs AMQP_URL. */
public class JavaExample {
    static void send(Channel channel, String body, Map<String, Object> headers) throws Exception {
        var properties = new AMQP.BasicProperties.Builder().deliveryMode(2).headers(headers).build();
        channel.basicPublish(
                "orders.delay", "timeout", properties, body.getBytes(StandardCharsets.UTF_8));
        channel.waitForConfirmsOrDie();
    }

    public static void main(String[] arguments) throws Exception {
        var factory = new ConnectionFactory();
        factory.setUri(System.getenv("AMQP_URL"));
        try (Connection connection = factory.newConnection()) {
            Channel channel = connection.createChannel();
            channel.confirmSelect();

            send(channel, "order 1", Map.of("x-delay", 3000, "x-delay-key", "order-1"));
            send(channel, "", Map.of("x-delay-key", "order-1", "x-delay-action", "cancel"));
            send(channel, "order 2",
                    Map.of("x-delay", 3000L, "x-delay-key", "order-2", "shop", "north"));

            BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();
            channel.basicConsume("orders.timeouts", (tag, next) -> deliveries.add(next), tag -> {});
            for (boolean isRetry = false; !isRetry; ) {
                Delivery delivery = deliveries.take();
                var body = new String(delivery.getBody(), StandardCharsets.UTF_8);
                var headers = new HashMap<>(delivery.getProperties().getHeaders());
                System.out.println(body + " " + headers.get("shop") + " " + headers.get("x-delay"));
                isRetry = headers.containsKey("retried");
                if (!isRetry) {
                    headers.putAll(Map.of("x-delay", 500, "retried", true));
                    send(channel, body, headers);
                }
                channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
            }
        }
    }
}
