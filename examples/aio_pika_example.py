"""Schedule, cancel, receive and retry with aio-pika. Needs AMQP_URL."""

import asyncio
import os
from typing import Any

import aio_pika


async def main() -> None:
    async with await aio_pika.connect(os.environ["AMQP_URL"]) as connection:
        channel = await connection.channel(publisher_confirms=True)
        intake = await channel.get_exchange("orders.delay")
        queue = await channel.get_queue("orders.timeouts")

        async def send(body: bytes, headers: dict[str, Any]) -> None:
            await intake.publish(aio_pika.Message(body, headers=headers, delivery_mode=2),
                                 routing_key="timeout")

        await send(b"order 1", {"x-delay": 3000, "x-delay-key": "order-1"})
        await send(b"", {"x-delay-key": "order-1", "x-delay-action": "cancel"})
        await send(b"order 2", {"x-delay": 3000, "x-delay-key": "order-2", "shop": "north"})

        async with queue.iterator() as messages:
            async for message in messages:
                async with message.process():
                    headers = message.headers
                    print(message.body.decode(), headers["shop"], headers["x-delay"])
                    if "retried" in headers:
                        break
                    await send(message.body, {**headers, "x-delay": 500, "retried": True})


asyncio.run(main())
