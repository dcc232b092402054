"""People who each give an order, answer what they are asked, and give the next when its files have come."""

import re
from dataclasses import dataclass, field

from tests.chaos.orders import SHAPES, Order

FIRST_ID = 5000


@dataclass
class Exchange:
    order: Order
    messages: list = field(default_factory=list)
    """What the bot said in the chat between this order and the next."""

    @property
    def reported(self):
        """The number of the edict, if its report has come."""
        found = [re.match(r"(?:✅|☑️) #(\d+) delivered", message.text) for message in self.messages]
        return next((int(each[1]) for each in found if each), None)

    @property
    def files(self):
        return {message.file_name: message.data for message in self.messages if message.file_name}

    @property
    def over(self):
        return bool(self.reported) and self.files.keys() >= SHAPES[self.order.shape].files.keys()


class Emperors:
    def __init__(self, telegram, count):
        self.ids = list(range(FIRST_ID, FIRST_ID + count))
        self.exchanges = []
        self._telegram = telegram
        self._users = {id: telegram.user(id) for id in self.ids}
        self._latest = {}
        self._read = 0

    def read(self):
        """Take in what has come, and answer each decision with its first option."""
        for message in self._telegram.messages[self._read :]:
            self._read += 1
            self._exchange_of(message).messages.append(message)
            if any(data.startswith("/decide") for _, data in message.buttons):
                self._users[message.chat].press(message, 1)

    def _exchange_of(self, message):
        """A repeat may come after the chat's next order. It names its edict, unless it is a file."""
        latest, earlier = self._latest[message.chat]
        if message.file_name:
            late = not latest.reported
        else:
            late = earlier and re.search(rf"#{earlier.reported}\b", message.text)
        return earlier if earlier and late else latest

    @property
    def free(self):
        self.read()
        return [id for id in self.ids if id not in self._latest or self._latest[id][0].over]

    @property
    def waiting(self):
        self.read()
        return [latest.order for latest, _ in self._latest.values() if not latest.over]

    def give(self, order):
        id, exchange = self.free[0], Exchange(order)
        self._latest[id] = exchange, self._latest.get(id, [None])[0]
        self.exchanges.append(exchange)
        self._users[id].say(order.text)
