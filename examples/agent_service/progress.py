"""Steps as they happen, over Redis publish/subscribe."""

import json
import logging
from collections.abc import AsyncIterator

from redis.asyncio import Redis
from redis.exceptions import RedisError

CHANNEL = "agent_stream:{}"


class Progress:
    def __init__(self, url: str | None) -> None:
        self.redis = Redis.from_url(url, decode_responses=True, socket_timeout=1) if url else None

    async def publish(self, thread_id: str, node: str, status: str) -> None:
        if self.redis is None:
            return
        event = json.dumps({"thread_id": thread_id, "node": node, "status": status})
        try:
            await self.redis.publish(CHANNEL.format(thread_id), event)
        except RedisError as error:
            logging.getLogger(__name__).warning("The answer goes on without progress: %s", error)

    async def events(self, *thread_ids: str) -> AsyncIterator[dict[str, str]]:
        """Server-sent events. A comment comes first: nothing published after it is missed."""
        assert self.redis
        async with self.redis.pubsub() as subscription:
            await subscription.subscribe(*map(CHANNEL.format, thread_ids))
            while True:
                match await subscription.get_message(timeout=30):
                    case {"type": "subscribe", "data": count} if count == len(thread_ids):
                        yield {"comment": "listening"}
                    case {"type": "message", "data": event}:
                        yield {"data": event}

    async def aclose(self) -> None:
        if self.redis:
            await self.redis.aclose()
