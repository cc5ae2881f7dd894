"""Publishes a command as a CloudEvent. Takes the brokers, the topic, a mode and the command."""

import json
import sys

from cloudevents.core.bindings.kafka import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent
from confluent_kafka import Producer

brokers, topic, mode, command = sys.argv[1:]
# The event's own `type` and `id` must not be taken for the command's.
attributes = {"type": "com.example.order.placed", "source": "/checkout"}
if mode == "binary":
    event = CloudEvent(attributes | {"datacontenttype": "application/json"}, json.loads(command))
    message = to_binary_event(event)
elif mode == "structured":
    message = to_structured_event(CloudEvent(attributes, json.loads(command)))
elif mode == "structured-bytes":
    message = to_structured_event(CloudEvent(attributes, command.encode()))
else:
    sys.exit(f"no such mode: {mode}")

producer = Producer({"bootstrap.servers": brokers})
producer.produce(topic, key=message.key, value=message.value, headers=list(message.headers.items()))
sys.exit(producer.flush(60))
