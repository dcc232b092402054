"""A person with the Telegram app, as `FakeTelegram.user` returns them."""

import time
from dataclasses import replace

DEADLINE_S = 60


class User:
    """One person in one chat. The methods that post return the message's wire form."""

    def __init__(self, fake, profile, chat, topic):
        self.fake, self.profile, self.chat, self.topic = fake, profile, chat, topic
        self._found = set()

    @property
    def messages(self):
        """What the bot has said in this chat or topic, as it now stands."""
        return [m for m in self.fake.messages if (m.chat, m.thread) == (self.chat, self.topic)]

    @property
    def texts(self):
        return [message.text for message in self.messages if message.text]

    @property
    def files(self):
        return {message.file_name: message.data for message in self.messages if message.file_name}

    def post(self, reply_to=None, **content):
        chat = self.fake.chats[self.chat]
        message = {
            "message_id": next(self.fake.ids),
            "date": int(time.time()),
            "chat": chat,
            "from": self.profile,
        }
        if self.topic:
            message |= {"message_thread_id": self.topic, "is_topic_message": True}
        if reply_to:
            message["reply_to_message"] = reply_to if isinstance(reply_to, dict) else self.fake.wire(reply_to)
        message |= {name: value for name, value in content.items() if value is not None}
        self.fake.push(message=message)
        return message

    def say(self, text, reply_to=None, **more):
        return self.post(reply_to, text=text, **more)

    def send_file(self, name, data, caption=None, album=None, **more):
        document = self._upload(data) | {"file_name": name} | more
        return self.post(document=document, caption=caption, media_group_id=album)

    def send_photo(self, data, caption=None, album=None):
        sizes = [
            self._upload(b"thumbnail") | {"width": 90, "height": 90},
            self._upload(data) | {"width": 1280, "height": 1280},
        ]
        return self.post(photo=sizes, caption=caption, media_group_id=album)

    def send_voice(self, data, duration=2, **more):
        return self.post(voice=self._upload(data) | {"duration": duration, "mime_type": "audio/ogg"}, **more)

    def edit(self, posted, text):
        self.fake.push(edited_message=posted | {"text": text, "edit_date": int(time.time())})

    def press(self, message, button):
        """By number from 1, by part of the label, or with callback data. Returns the key to `fake.toasts`."""
        if isinstance(button, int):
            button = message.buttons[button - 1][1]
        elif not button.startswith("/"):
            button = next(data for label, data in message.buttons if button in label)
        id = f"press-{next(self.fake.ids)}"
        query = {"id": id, "from": self.profile, "chat_instance": "1", "data": button}
        self.fake.push(callback_query=query | {"message": self.fake.wire(message)})
        return id

    def wait_for(self, wanted="", timeout=DEADLINE_S):
        """The first message not yet returned that holds this text or file name, or passes this test.

        A file with a caption can be found twice: once for its words, and once for the file.
        """

        def matches(message):
            return wanted(message) if callable(wanted) else wanted in (message.file_name or message.text)

        def find():
            parts = (
                (m, (m.id, number), part) for m in self.messages for number, part in enumerate(_parts(m))
            )
            return next(
                ((m, key) for m, key, part in parts if key not in self._found and matches(part)), None
            )

        message, key = self.fake.wait(find, f"a message with {wanted!r}", timeout)
        self._found.add(key)
        return message

    def wait_for_decision(self, timeout=DEADLINE_S):
        return self.wait_for(lambda m: any(data.startswith("/decide") for _, data in m.buttons), timeout)

    def ask(self, text, wanted=""):
        """Say something, and wait for a later message that matches."""
        after = self.say(text)["message_id"]
        return self.wait_for(lambda message: message.id > after and wanted in message.text)

    def _upload(self, data):
        id = f"file{next(self.fake.ids)}"
        self.fake.files[id] = data
        return {"file_id": id, "file_unique_id": id, "file_size": len(data)}


def _parts(message):
    if not (message.text and message.file_name):
        return [message]
    return [replace(message, file_name=None, data=None, photo=False), replace(message, text="", buttons=[])]
