"""RabbitMQ as a child process, with a port mapper of its own, all on loopback."""

import subprocess
from contextlib import suppress

from kombu import Connection

from tests.support.servers import Server, find_program, free_port


class RabbitMQ(Server):
    def __init__(self, settings=()):
        super().__init__()
        self.settings = settings
        # The script of that name in /usr/sbin would run the system's node, as the system's user.
        self.program = find_program("rabbitmq-server", "rabbitmq-server", ["/usr/lib/rabbitmq/bin"])
        self.mapper_program = find_program("epmd", "rabbitmq-server")
        self.mapper_port = free_port()
        self.mapper = None
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}//"

    def prepare(self):
        settings = [f"listeners.tcp.1 = 127.0.0.1:{self.port}", *self.settings]
        (self.folder / "rabbitmq.conf").write_text("".join(f"{each}\n" for each in settings))
        (self.folder / "plugins").write_text("[].\n")
        (self.folder / "environment").write_text("")
        command = [self.mapper_program, "-address", "127.0.0.1", "-port", str(self.mapper_port)]
        self.mapper = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def command(self):
        # Without its own mapper on that port, Erlang would start a daemon that outlives the test.
        erlang = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +S 1:1 +sbwt none"
        environment = {
            "HOME": self.folder,
            "ERL_EPMD_PORT": self.mapper_port,
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_CONF_ENV_FILE": self.folder / "environment",
            "RABBITMQ_CONFIG_FILE": self.folder / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "RABBITMQ_MNESIA_BASE": self.folder / "data",
            "RABBITMQ_LOG_BASE": self.folder,
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": erlang,
            "ERL_FLAGS": "-start_epmd false",
        }
        return ["env", *(f"{name}={value}" for name, value in environment.items()), self.program]

    def answers(self):
        with suppress(OSError), Connection(self.url, connect_timeout=2) as connection:
            connection.transport.establish_connection().close()
            return True
        return False

    def stop(self):
        if self.process and self.process.poll() is None:
            self.kill()
        if self.mapper:
            self.mapper.kill()
            self.mapper.wait(30)
