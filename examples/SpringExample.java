import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.stereotype.Component;

/**
 * Schedule, cancel, receive and retry with Spring AMQP.
 *
 * <p>NOT RUN: Debian has no Spring AMQP, so `make clients` neither compiles nor tests this file.
 *
 * <p>Declare the target exchange without {@code delayed = "true"} or {@code setDelayed(true)},
 * which ask for the plugin's exchange type. Leave the intake for delayd to declare.
 */
@Component
public class SpringExample {
    private final RabbitTemplate template;

    public SpringExample(RabbitTemplate template) {
        this.template = template;
    }

    private void send(String body, Map<String, Object> headers) {
        template.send("orders.delay", "timeout",
                MessageBuilder.withBody(body.getBytes(StandardCharsets.UTF_8))
                        .copyHeaders(headers)
                        .build());
    }

    public void schedule(String order) {
        send(order, Map.of("x-delay", 3000, "x-delay-key", order));
    }

    public void cancel(String order) {
        send("", Map.of("x-delay-key", order, "x-delay-action", "cancel"));
    }

    @RabbitListener(queues = "orders.timeouts")
    public void receive(Message message) {
        Map<String, Object> headers = message.getMessageProperties().getHeaders();
        if (!headers.containsKey("retried")) {
            headers.putAll(Map.of("x-delay", 500, "retried", true));
            send(new String(message.getBody(), StandardCharsets.UTF_8), headers);
        }
    }
}
