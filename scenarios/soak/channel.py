"""A person who writes to an agent on Telegram, and writes again once they are answered."""

from collections import Counter

from scenarios.soak import audit
from scenarios.soak.provider import message

PERSON = "olga"


class Texter:
    def __init__(self, rt, agent, telegram):
        self.agent, self.sent, self._telegram = agent, 0, telegram
        rt.channels.add(agent.name, "telegram", **telegram.options)
        rt.channels.allow(agent.name, "telegram", telegram.id_of(PERSON), owner=True)

    def is_answered(self):
        last = self._telegram.sent[-1:]
        return not self.sent or [each["text"] for each in last] == [f"Answer {self.sent}"]

    def keep_busy(self):
        if self.is_answered():
            self.sent += 1
            self._telegram.write(PERSON, message(self.sent))

    def faults(self, kills):
        """A kill may repeat the one reply that Telegram had taken but not yet confirmed."""
        received = self._telegram.texts(PERSON)
        distinct = list(dict.fromkeys(received))
        expected = [f"Answer {number}" for number in range(1, self.sent + 1)]
        return Counter(
            {
                "channel replies amiss": int(distinct != expected),
                "channel replies repeated": max(len(received) - len(distinct) - kills, 0),
                **audit.in_chat(self.agent, self.sent),
            }
        )
