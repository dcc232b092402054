"""aiogram's typed models, written independently of ours, check both ends of the conversation."""

from config.words import code, markdown, own
from storage import blobs, outbox
from storage.records.chat import Button, Say, Send, Settle
from tests.fakes.telegram import FakeTelegram
from tests.support.gateway import chat_of, on_telegram, serving

METHODS = {"getMe", "getUpdates", "setMyCommands", "sendMessage", "editMessageText", "sendChatAction"}
METHODS |= {"sendDocument", "sendPhoto", "getFile", "answerCallbackQuery"}


def test_our_requests_and_the_fakes_replies_fit_the_bot_api(settings, store):
    from aiogram import methods
    from aiogram.types import BufferedInputFile
    from pydantic import BaseModel, TypeAdapter

    def unknown_fields(value):
        if isinstance(value, list):
            return [name for each in value for name in unknown_fields(each)]
        if isinstance(value, BaseModel):
            return [*value.model_extra, *unknown_fields(list(vars(value).values()))]
        return []

    text = markdown("**a** *b* ~~c~~ `d` [e](https://e.example)\n```py\nf\n```") + code("g")
    bodies = [
        Say(text=text, buttons=[Button(label="Yes", command="/decide 1 1")], decision=1),
        Settle(decision=1, outcome=own("Yes.")),
        Send(file=blobs.put_file(store, "a.txt", b"a")),
        Send(file=blobs.put_file(store, "b.png", b"\x89PNG")),
    ]
    with FakeTelegram() as telegram, serving(on_telegram(settings, telegram), store, "telegram"):
        user = telegram.user(group=-1, topic=2)
        store.transact(lambda tx: [outbox.post(tx, chat_of(user), body) for body in bodies])
        asked = user.wait_for()
        user.press(asked, "/whoami")
        user.send_file("c.txt", b"c")
        user.send_photo(b"d", caption="@sansheng_bot look")
        user.edit(user.say("e", reply_to=asked), "f")
        telegram.wait(lambda: {call.method for call in telegram.calls if call.reply} >= METHODS)
        calls = [call for call in telegram.calls if call.reply and call.method in METHODS]

    assert telegram.refusals == []
    for call in calls:
        method = getattr(methods, call.method[0].upper() + call.method[1:])
        files = {k: BufferedInputFile(v[1], v[0]) for k, v in call.params.items() if isinstance(v, tuple)}
        request = method(**call.params | files)
        reply = TypeAdapter(method.__returning__).validate_python(call.reply["result"])
        assert unknown_fields([request, reply]) == [], call
