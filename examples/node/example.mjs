// Schedule, cancel, receive and retry with amqplib. Needs AMQP_URL.
import amqp from "amqplib";

const connection = await amqp.connect(process.env.AMQP_URL);
const channel = await connection.createConfirmChannel();

async function send(body, headers) {
  channel.publish("orders.delay", "timeout", Buffer.from(body), { persistent: true, headers });
  await channel.waitForConfirms();
}

await send("order 1", { "x-delay": 3000, "x-delay-key": "order-1" });
await send("", { "x-delay-key": "order-1", "x-delay-action": "cancel" });
await send("order 2", { "x-delay": 3000, "x-delay-key": "order-2", shop: "north" });

await channel.consume("orders.timeouts", async (message) => {
  const { headers } = message.properties;
  console.log(`${message.content} ${headers.shop} ${headers["x-delay"]}`);
  if (!headers.retried) {
    await send(message.content, { ...headers, "x-delay": 500, retried: true });
  }
  channel.ack(message);
  if (headers.retried) {
    await channel.close();
    await connection.close();
  }
});
