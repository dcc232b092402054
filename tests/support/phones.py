"""The three chat fakes behind one face, so that one test can hold a phone on any platform."""

from dataclasses import dataclass, field

from bot.channels import registry
from config.settings import FeishuSettings, SignalSettings, TelegramSettings
from tests.fakes import feishu, signal, telegram
from tests.fakes.transcriber import opus, raw_aac
from tests.support.waiting import until

PEOPLE = ("owner", "guest", "stranger")
FOR_EVER = 10_000
VOICE_S = 8


@dataclass
class Seen:
    """A message from the bot, as it stood when it was looked at."""

    raw: object
    text: str
    files: dict
    buttons: list = field(default_factory=list)
    """Their commands."""
    edits: int = 0


class Phone:
    """One of `PEOPLE`, in private or in a group's thread. Its methods that send return a handle."""

    def __init__(self, platform, who, group):
        self.platform, self.fake, self.group = platform, platform.fake, group
        self.id = platform.id_of(who)
        self._found = set()

    @property
    def messages(self):
        return self.among(self.platform.sent)

    @property
    def texts(self):
        return [seen.text for seen in self.messages if seen.text]

    @property
    def files(self):
        return {name: data for seen in self.messages for name, data in seen.files.items()}

    def now(self, seen):
        return next(each for each in self.messages if each.raw is seen.raw)

    def wait_for(self, wanted):
        """The first message that holds this text, and has not been returned before."""

        def find():
            return next((m for m in self.messages if wanted in m.text and id(m.raw) not in self._found), None)

        seen = until(find, message=lambda: f"{wanted!r} is not among {self.texts}")
        self._found.add(id(seen.raw))
        return seen

    def ask(self, text, wanted, **more):
        self._found.update(id(seen.raw) for seen in self.messages if wanted in seen.text)
        self.say(text, **more)
        return self.wait_for(wanted)


class TelegramPhone(Phone):
    def __init__(self, platform, who, group):
        super().__init__(platform, who, group)
        self._user = self.fake.user(int(self.id), who, **({"group": -100, "topic": 5} if group else {}))

    def among(self, sent):
        return [
            Seen(m, m.text, {m.file_name: m.data} if m.data else {}, [data for _, data in m.buttons], m.edits)
            for m in sent
            if (m.chat, m.thread) == (self._user.chat, self._user.topic)
        ]

    def say(self, text, reply_to=None, mention=False):
        return self._user.say("@sansheng_bot " * mention + text, reply_to and reply_to.raw)

    def quote(self, handle, text):
        self._user.say(text, handle)

    def send_file(self, name, data):
        self._user.send_file(name, data)

    def send_photo(self, data):
        self._user.send_photo(data)

    def send_voice(self):
        self._user.send_voice(opus(VOICE_S), VOICE_S)

    def send_sticker(self):
        self._user.post(sticker={"file_id": "sticker"})

    def choose(self, seen, number):
        self._user.press(seen.raw, seen.buttons[number - 1])

    def repeat(self, handle):
        self.fake.push(message=handle)


class FeishuPhone(Phone):
    def __init__(self, platform, who, group):
        super().__init__(platform, who, group)
        self._where = {"group": feishu.GROUP, "thread": platform.thread()} if group else {}

    def among(self, sent):
        place = (self._where.get("group") or feishu.chat_of(self.id), self._where.get("thread"))
        return [
            Seen(m, m.text, m.files, [value["command"] for _, value in m.view.buttons], m.edits)
            for m in sent
            if (m.chat, m.thread) == place
        ]

    def say(self, text, reply_to=None, mention=False):
        return self.fake.say(
            text, self.id, mention=mention, reply_to=reply_to and reply_to.raw.id, **self._where
        )

    def quote(self, handle, text):
        self.fake.say(text, self.id, reply_to=handle, **self._where)

    def send_file(self, name, data):
        self.fake.send_file(name, data, self.id, **self._where)

    def send_photo(self, data):
        self.fake.send_image(data, self.id, **self._where)

    def send_voice(self):
        content = {"file_key": self.fake.store(opus(VOICE_S)), "duration": VOICE_S * 1000}
        self.fake.send("audio", content, self.id, **self._where)

    def send_sticker(self):
        self.fake.send("sticker", {"file_key": "sticker"}, self.id, **self._where)

    def choose(self, seen, number):
        return self.fake.press(seen.raw, {"command": seen.buttons[number - 1]}, self.id)

    def repeat(self, handle):
        self.fake.redeliver(handle)


class SignalPhone(Phone):
    def __init__(self, platform, who, group):
        super().__init__(platform, who, group)
        self._user, self._group = signal.User(self.id, None, who), signal.GROUP if group else None

    def among(self, sent):
        return [Seen(m, m.text, m.files) for m in sent if m.to == (self._group or self.id)]

    def say(self, text, reply_to=None, mention=False, **more):
        quote = reply_to and reply_to.raw
        return self.fake.say(text, self._user, group=self._group, mention=mention, quote=quote, **more)

    def quote(self, handle, text):
        self.fake.say(text, self._user, group=self._group, quote=handle)

    def send_file(self, name, data):
        self.say(None, files=[(name, "application/octet-stream", data)])

    def send_photo(self, data):
        self.say(None, files=[(None, "image/png", data)])

    def send_voice(self):
        self.say(None, files=[(None, "audio/aac", raw_aac(VOICE_S))])

    def send_sticker(self):
        self.say(None, sticker={"packId": "pack", "stickerId": 1})

    def choose(self, seen, number):
        """By a quoted number in private, and by a reaction in a group."""
        if self.group:
            self.fake.react(seen.raw, f"{number}\ufe0f\u20e3", self._user)
        else:
            self.say(str(number), reply_to=seen)

    def repeat(self, handle):
        self.fake.redeliver(handle)


class Platform:
    """`keeps_messages`: what is sent while the bot is away waits for it. `wrong` spoils its settings."""

    keeps_messages = True

    def __init__(self, fake):
        self.fake = fake

    def phone(self, who="owner", group=False):
        return self.Phone(self, who, group)

    def configure(self, settings, **changes):
        people = {"emperors": [self.id_of("owner")], "guests": [self.id_of("guest")]}
        return settings.model_copy(update={self.name: self.Section(**self.credentials | people | changes)})

    def channel(self, settings):
        return registry.create(settings, self.name)

    def impatient_channel(self, settings):
        """One that soon gives up on a silent connection."""
        return self.channel(settings)

    @property
    def credentials(self):
        return self.fake.settings

    @property
    def sent(self):
        return self.fake.sent

    @property
    def refusals(self):
        return self.fake.refused

    @property
    def connections(self):
        return self.fake.connections

    def go_silent(self):
        self.fake.freeze_sockets()

    def hang_up(self):
        self.fake.drop_sockets(1000)

    def heal(self):
        self.fake.heal()


class Telegram(Platform):
    name, Fake, Phone, Section = "telegram", telegram.FakeTelegram, TelegramPhone, TelegramSettings
    wrong = {"token": "1:wrong-secret"}

    def id_of(self, who):
        return str(telegram.OWNER + PEOPLE.index(who))

    def impatient_channel(self, settings):
        return type(self.channel(settings))(settings.telegram, silence_s=0.5)

    @property
    def credentials(self):
        return {"token": self.fake.token, "base_url": self.fake.url}

    @property
    def sent(self):
        return self.fake.messages

    @property
    def refusals(self):
        # An edit that a stop cut off is rightly made again.
        return [call for call in self.fake.refusals if "not modified" not in call.reply["description"]]

    @property
    def connections(self):
        return sum(call.params["timeout"] == 0 for call in self.fake.called("getUpdates"))

    @property
    def typing(self):
        return self.fake.called("sendChatAction")

    def garble(self):
        self.fake.push(message={"text": "no chat \ud83d"})

    def go_silent(self):
        self.fake.stall("getUpdates")

    def hang_up(self):
        self.fake.fail("getUpdates")
        self.fake.push(message={"pinned_message": {}})

    def fail_sends(self, times=FOR_EVER):
        self.fake.fail("sendMessage", times=times)

    def throttle(self):
        self.fake.fail("sendMessage", 429, "Too Many Requests", retry_after=0)

    def refuse_a_send(self):
        self.fake.fail("sendMessage", 403, "Forbidden: bot was blocked by the user")


class Feishu(Platform):
    name, Fake, Phone, Section = "feishu", feishu.FakeFeishu, FeishuPhone, FeishuSettings
    wrong = {"app_secret": "wrong-secret"}
    _thread = None

    def id_of(self, who):
        return f"ou_{who}"

    def thread(self):
        self._thread = self._thread or self.fake.say("A topic", "ou_other", group=feishu.GROUP, thread=True)
        return self._thread

    def impatient_channel(self, settings):
        self.fake.ping_interval = 0.4
        return self.channel(settings)

    @property
    def typing(self):
        return self.fake.reactions

    def garble(self):
        self.fake.event("im.message.receive_v1", {"sender": {}, "message": {"content": 3}})

    def fail_sends(self, times=FOR_EVER):
        self.fake.fail(2200, status=500, times=times)

    def throttle(self):
        self.fake.rate_limit(0)

    def refuse_a_send(self):
        self.fake.fail(230013)


class Signal(Platform):
    name, Fake, Phone, Section = "signal", signal.FakeSignal, SignalPhone, SignalSettings
    wrong = {"number": "+15550000199"}
    keeps_messages = False

    def id_of(self, who):
        return f"a11ce000-0000-4000-8000-00000000000{PEOPLE.index(who)}"

    def impatient_channel(self, settings):
        return type(self.channel(settings))(settings.signal, settings.home, quiet_s=0.4)

    @property
    def typing(self):
        return self.fake.typing

    def garble(self):
        self.fake.push('{"envelope": {"timestamp": 1, "dataMessage": 3}}')

    def fail_sends(self, times=FOR_EVER):
        self.fake.fail(400, "Failed to send message", times)

    def throttle(self):
        self.fake.rate_limit()

    def refuse_a_send(self):
        self.fake.fail(400, "Failed to send message: Unregistered user")


PLATFORMS = {each.name: each for each in (Telegram, Feishu, Signal)}
