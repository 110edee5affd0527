"""PostgreSQL, PgBouncer and Redis as child processes, on free loopback ports."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg
import redis

from orchestrator.models.store import Store
from orchestrator.settings import Settings
from tests.support.waiting import eventually


class MissingProgram(Exception):
    pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find_program(name, package, folders=()):
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    if not (found := shutil.which(name, path=path)):
        raise MissingProgram(f"{name} is not installed. On Debian or Ubuntu: sudo apt-get install {package}")
    return found


class Server:
    """A context manager. It keeps its port and its files when it is killed and started again."""

    stop_signal = signal.SIGTERM
    user = None

    def __init__(self):
        self.port = free_port()
        self.folder = None
        self.process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="orchestrator-"))
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self):
        """Make the files that the first start needs."""

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, cwd=self.folder, user=self.user)
        eventually(lambda: self.process.poll() is not None or self.answers(), self.logs, timeout=60)
        assert self.process.poll() is None, self.logs()

    def logs(self):
        return (self.folder / "log").read_text(errors="replace")

    def stop(self):
        if self.process and self.process.poll() is None:
            self.thaw()
            self.process.send_signal(self.stop_signal)
            self.process.wait(30)

    def kill(self):
        """As a power cut would, but for what the operating system has cached."""
        self.process.send_signal(signal.SIGSTOP)  # So that it starts no further child.
        family = self._signal_family(signal.SIGKILL)
        self.process.wait(30)
        eventually(lambda: not any(map(_alive, family)), "the server's processes to end")

    def freeze(self):
        self._signal_family(signal.SIGSTOP)

    def thaw(self):
        self._signal_family(signal.SIGCONT)

    def _signal_family(self, number):
        parent = psutil.Process(self.process.pid)
        family = [parent, *parent.children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)
        return family


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Postgres(Server):
    stop_signal = signal.SIGINT

    def __init__(self, *, fsync=False, settings=()):
        super().__init__()
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
        self.programs = Path(find_program("initdb", "postgresql", versions)).resolve().parent
        self.settings = [f"fsync={'on' if fsync else 'off'}", "max_connections=200", *settings]
        self.user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None  # PostgreSQL refuses root.
        self._numbers = count(1)
        self._has_template = False

    def prepare(self):
        if self.user:
            os.chown(self.folder, self.user, -1)
        options = ["--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        command = [self.programs / "initdb", "data", *options]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def command(self):
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", *self.settings]
        return [self.programs / "postgres", "-D", "data", *(word for each in settings for word in ("-c", each))]

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres"), connect_timeout=2):
            return True
        return False

    def url(self, database):
        return f"postgresql://test@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, *, migrated=True):
        """The URL of a database that nobody has used."""
        if migrated and not self._has_template:
            self.execute("CREATE DATABASE migrated")
            store = Store(Settings(database_url=self.url("migrated")))
            store.upgrade()
            store.close()
            self._has_template = True
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}{' TEMPLATE migrated' if migrated else ''}")
        return self.url(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


class Standby(Postgres):
    """A copy of a running server, which follows it until it is promoted."""

    def __init__(self, primary):
        super().__init__()
        self.primary = primary

    def prepare(self):
        if self.user:
            os.chown(self.folder, self.user, -1)
        options = ["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        command = [self.programs / "pg_basebackup", f"--dbname={self.primary.url('postgres')}", *options]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def promote(self):
        self.execute("SELECT pg_promote()")


class PgBouncer(Server):
    """Pools the transactions of a running PostgreSQL server."""

    stop_signal = signal.SIGQUIT

    def __init__(self, postgres):
        super().__init__()
        self.program = find_program("pgbouncer", "pgbouncer", ["/usr/sbin"])
        self.postgres = postgres
        self.user = postgres.user  # It refuses root too.

    def prepare(self):
        if self.user:
            os.chown(self.folder, self.user, -1)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.postgres.port} user=test\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\n"
        )

    def command(self):
        return [self.program, "pgbouncer.ini"]

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url_for(self.postgres.url("postgres"))):
            return True
        return False

    def url_for(self, url):
        """The way through the pooler to the database at this URL."""
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")


class Redis(Server):
    def __init__(self, *, options=("--save", "", "--appendonly", "no")):
        super().__init__()
        self.program = find_program("redis-server", "redis-server")
        self.options = options
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [self.program, "--bind", "127.0.0.1", "--port", str(self.port), *self.options]

    def client(self):
        return redis.Redis("127.0.0.1", self.port, socket_timeout=2, retry=None)

    def answers(self):
        try:
            with self.client() as client:
                return client.ping()
        except redis.RedisError as error:
            return isinstance(error, redis.AuthenticationError)

    def wipe(self):
        with self.client() as client:
            client.flushall()
