"""The least that a bot on the same two SDKs can be: one process, no store, no prompt."""

import asyncio
import sys

from anthropic import AsyncAnthropic
from telegram import Bot

from config.settings import DEFAULT_TRIAGE_MODEL


async def serve(telegram_url, token, model_url, key):
    model, offset = AsyncAnthropic(api_key=key, base_url=model_url), None
    async with Bot(token, base_url=f"{telegram_url}/bot") as bot:
        while True:
            for update in await bot.get_updates(offset, timeout=20):
                offset, asked = update.update_id + 1, [{"role": "user", "content": update.message.text}]
                async with model.messages.stream(
                    model=DEFAULT_TRIAGE_MODEL, max_tokens=1000, messages=asked
                ) as stream:
                    await bot.send_message(update.message.chat_id, await stream.get_final_text())


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
