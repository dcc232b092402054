"""Two stock RQ workers that pass a job between them. Each job tells the model when it was enqueued."""

import os
import sys
import time
from functools import cache

from anthropic import Anthropic
from redis import Redis
from rq import Queue, SimpleWorker, get_current_job
from rq.serializers import JSONSerializer

from config.settings import DEFAULT_MODEL

REST_S = 0.01


@cache
def client(url, key):
    return Anthropic(api_key=key, base_url=url)


def hop(url, key, enqueued_at, left):
    asked = [{"role": "user", "content": str(enqueued_at)}]
    list(client(url, key).messages.create(model=DEFAULT_MODEL, max_tokens=1000, messages=asked, stream=True))
    if left:
        # The other worker finishes RQ's bookkeeping of its last job, which is no part of a hop.
        time.sleep(REST_S)
        pass_on(get_current_job().connection, url, key, left - 1)


def pass_on(redis, url, key, left):
    queue = Queue(f"bare-{left % 2}", redis, serializer=JSONSerializer)
    queue.enqueue("tests.bench.bare_hop.hop", url, key, time.monotonic(), left)


def main(redis_url, url, key, hops):
    side = int(os.fork() == 0)
    redis = Redis.from_url(redis_url)
    if side:
        pass_on(redis, url, key, int(hops) - 1)
    SimpleWorker([f"bare-{side}"], connection=redis, serializer=JSONSerializer).work(logging_level="ERROR")


if __name__ == "__main__":
    main(*sys.argv[1:])
