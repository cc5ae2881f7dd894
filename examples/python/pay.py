"""Charges a card through payonce, then sends the same command again to show that it is safe.

pip install confluent-kafka
python pay.py 127.0.0.1:9092 payments.commands payments.replies
"""

import json
import sys
import time
import uuid
from datetime import UTC, datetime
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

ATTEMPTS = 10
TIMEOUT_SECONDS = 10
PAUSE_SECONDS = 2


class Payments:
    def __init__(self, brokers: str, command_topic: str, reply_topic: str) -> None:
        self.command_topic = command_topic
        self.producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
        self.consumer = Consumer(
            {"bootstrap.servers": brokers, "group.id": "checkout", "enable.auto.commit": False}
        )
        # Fix where reading starts before anything is published. A subscription finds the end
        # of the topic only later, and would skip a quick reply.
        topic = self.consumer.list_topics(reply_topic, TIMEOUT_SECONDS).topics[reply_topic]
        if topic.error:
            raise KafkaException(topic.error)
        ends = [TopicPartition(reply_topic, number) for number in topic.partitions]
        for end in ends:
            _, end.offset = self.consumer.get_watermark_offsets(end, TIMEOUT_SECONDS)
        self.consumer.assign(ends)

    def pay(self, command: dict[str, Any]) -> dict[str, Any] | None:
        """Sends the command, unchanged, until it is settled. None means that it is still open."""
        for _ in range(ATTEMPTS):
            reply = self.ask(command)
            if reply and reply["status"] not in ("pending", "unknown"):
                return reply
            time.sleep(PAUSE_SECONDS)
        return None

    def ask(self, command: dict[str, Any]) -> dict[str, Any] | None:
        correlation = ("correlation-id", uuid.uuid4().hex.encode())
        self.producer.produce(
            self.command_topic,
            key=f"{command['account']}/{command['idempotency_key']}",
            value=json.dumps(command),
            headers=[correlation],
        )
        self.producer.flush(TIMEOUT_SECONDS)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (seconds_left := deadline - time.monotonic()) > 0:
            record = self.consumer.poll(seconds_left)
            if record is None:
                break
            if record.error():
                print(record.error(), file=sys.stderr)
            elif correlation in (record.headers() or []) and (value := record.value()):
                print("reply:", value.decode())
                return dict(json.loads(value))
        return None


def next_step(reply: dict[str, Any] | None) -> str:
    match reply:
        case {"status": "succeeded"}:
            return "ship the order"
        case {"status": "declined"}:
            return "ask for another card, and pay under a new key"
        case {"status": "failed" | "invalid"}:
            return "fix what the reason names, and pay under a new key"
        case {"status": "conflict" | "expired"}:
            return "have a person check the gateway's records"
        case _:
            return "money may have moved: send the same command later, never a new key"


def main() -> None:
    brokers, command_topic, reply_topic = sys.argv[1:]
    payments = Payments(brokers, command_topic, reply_topic)
    # Made once, before the first attempt. Save it with the order, to send again after a restart.
    command = {
        "idempotency_key": str(uuid.uuid4()),
        "created_at": datetime.now(UTC).isoformat(),
        "account": "shop-7",
        "type": "charge",
        "amount": 1999,
        "currency": "USD",
        "payment_method": "pm_card_1881",
    }
    for _ in range(2):
        print("next:", next_step(payments.pay(command)))
    payments.consumer.close()


if __name__ == "__main__":
    main()
