<?php
// Schedule, cancel, receive and retry with php-amqplib. Needs AMQP_URL.

require 'PhpAmqpLib/autoload.php'; // Debian's package; with Composer, vendor/autoload.php

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;

$url = array_map('rawurldecode', parse_url(getenv('AMQP_URL')));
$connection = new AMQPStreamConnection(
    $url['host'], $url['port'], $url['user'], $url['pass'], substr($url['path'], 1));
$publisher = $connection->channel();
$publisher->confirm_select();
$publisher->set_nack_handler(fn () => throw new RuntimeException('the broker refused a message'));

$send = function (string $body, array $headers) use ($publisher): void {
    $properties = ['delivery_mode' => 2, 'application_headers' => new AMQPTable($headers)];
    $publisher->basic_publish(new AMQPMessage($body, $properties), 'orders.delay', 'timeout');
    $publisher->wait_for_pending_acks();
};

$send('order 1', ['x-delay' => 3000, 'x-delay-key' => 'order-1']);
$send('', ['x-delay-key' => 'order-1', 'x-delay-action' => 'cancel']);
$send('order 2', ['x-delay' => 3000, 'x-delay-key' => 'order-2', 'shop' => 'north']);

$consumer = $connection->channel();
$consumer->basic_consume('orders.timeouts', callback: function (AMQPMessage $message) use ($send) {
    $headers = $message->get('application_headers')->getNativeData();
    echo "{$message->body} {$headers['shop']} {$headers['x-delay']}\n";
    if (isset($headers['retried'])) {
        $message->getChannel()->basic_cancel($message->getConsumerTag());
    } else {
        $send($message->body, ['x-delay' => 500, 'retried' => true] + $headers);
    }
    $message->ack();
});
while ($consumer->is_consuming()) {
    $consumer->wait();
}
$connection->close();
