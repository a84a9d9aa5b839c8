#!/bin/sh
# Schedule, cancel, receive and retry with amqp-tools. Needs AMQP_URL.
# amqp-publish sends every header as text and waits for no confirm. amqp-consume shows no headers,
# so the retry has to spell them out again.
set -eu

send() {
    amqp-publish --url "$AMQP_URL" --exchange orders.delay --routing-key timeout --persistent "$@"
}

receive() {
    amqp-consume --url "$AMQP_URL" --queue orders.timeouts --count 1 cat
}

send --body "order 1" --header "x-delay: 3000" --header "x-delay-key: order-1"
send --body "" --header "x-delay-key: order-1" --header "x-delay-action: cancel"
send --body "order 2" --header "x-delay: 3000" --header "x-delay-key: order-2" --header "shop: north"

body=$(receive)
echo "$body"
send --body "$body" --header "x-delay: 500" --header "shop: north" --header "retried: true"
receive
