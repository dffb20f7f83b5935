"""The things that go wrong. Each is over when its method returns."""

import time
from contextlib import suppress

from django.db import OperationalError, connection

from tests.servers import eventually

from .checker import rows
from .crew import SIZE
from .moments import LOSE_A_REPLY
from .servers import Standby

# Seconds. Claims and most locks last 0.5. A payout lapses as soon, and times out after 1.
PAST_TIMEOUTS = (0.9, 1.4)

OTHER_SESSIONS = {
    "postgresql": "SELECT pid, state = 'idle', state = 'active' FROM pg_stat_activity "
    "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()",
    "mysql": "SELECT id, command = 'Sleep', command = 'Query' FROM information_schema.processlist "
    "WHERE id <> CONNECTION_ID()",
}
END_SESSION = {"postgresql": "SELECT pg_terminate_backend({})", "mysql": "KILL {}"}
END_STATEMENT = {"postgresql": "SELECT pg_cancel_backend({})", "mysql": "KILL QUERY {}"}


class Faults:
    def __init__(self, crew, database, redis):
        self.crew, self.database, self.redis = crew, database, redis

    def deck(self):
        kinds = [self.kill_holder, self.pause_holder, self.lose_reply, self.wrong_clock]
        kinds += [self.silence_link, self.reset_link_on_one_side, self.kill_statements]
        kinds += [self.drop_idle_connections, self.drop_connections, self.crash_database]
        kinds += [self.restart_redis_empty, self.fail_over_redis]
        return kinds + [self.fail_over_database] * (connection.vendor == "postgresql")

    def outlast_the_locks(self):
        time.sleep(self.crew.dice.choice(PAST_TIMEOUTS))

    # Workers

    def kill_holder(self):
        slot = self.crew.stop_one_at_a_delicate_moment()
        self.crew.stop(slot)
        self.crew.start(slot)

    def pause_holder(self):
        slot = self.crew.stop_one_at_a_delicate_moment()
        self.outlast_the_locks()
        self.crew.let_go_on(slot)

    def wrong_clock(self):
        slot = self.crew.dice.randrange(SIZE)
        self.crew.stop(slot)
        self.crew.start(slot, clock_error=self.crew.dice.choice([-3600, 3600]))

    # Links

    def lose_reply(self):
        before = self.crew.read()["reply lost"]
        self.crew.signal_one(LOSE_A_REPLY)
        eventually(lambda: self.crew.read()["reply lost"] > before)

    def silence_link(self):
        slot = self.crew.stop_one_at_a_delicate_moment()
        self.crew.relays[slot].forwarding.clear()
        self.crew.let_go_on(slot)
        self.outlast_the_locks()
        self.crew.relays[slot].forwarding.set()

    def reset_link_on_one_side(self):
        slot = self.crew.stop_one_at_a_delicate_moment()
        self.crew.relays[slot].reset_clients()
        self.crew.let_go_on(slot)
        self.outlast_the_locks()
        self.crew.relays[slot].end_abandoned_links()

    # The database

    def kill_statements(self):
        killed = []

        def enough():
            for _ in range(20):
                killed.extend(_end(END_STATEMENT, lambda idle, running: running))
            return len(killed) >= 20

        eventually(enough)

    def drop_idle_connections(self):
        slot = self.crew.stop_one_at_a_delicate_moment()
        _end(END_SESSION, lambda idle, running: idle)
        self.crew.let_go_on(slot)

    def drop_connections(self):
        _end(END_SESSION, lambda idle, running: True)

    def crash_database(self):
        connection.close()
        self.database.crash()
        self.database.start()

    def fail_over_database(self):
        standby = Standby(self.database).start()
        standby.synchronize()
        self.crew.await_progress()
        connection.close()
        self.database.remove()
        standby.promote()
        self.database = standby
        connection.settings_dict["PORT"] = standby.port
        for relay in self.crew.relays:
            relay.server_port = standby.port

    # Redis

    def restart_redis_empty(self):
        for node in self.redis.nodes:
            node.crash()
        for node in self.redis.nodes:
            node.start()
        eventually(self.redis.replicated, 60)

    def fail_over_redis(self):
        self.redis.fail_over()


def _end(command, is_chosen):
    sessions = rows(OTHER_SESSIONS[connection.vendor])
    chosen = [session for session, *state in sessions if is_chosen(*state)]
    for session in chosen:
        with suppress(OperationalError), connection.cursor() as cursor:  # it may have just gone
            cursor.execute(command[connection.vendor].format(session))
    return chosen
