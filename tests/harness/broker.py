"""A private RabbitMQ node on loopback."""

import contextlib
import os
import secrets
import shutil
import signal
import tempfile
from pathlib import Path
from urllib.parse import quote

from . import plugin as plugins
from .installation import find_installation
from .processes import (
    HOST, Server, clean_environment, end, free_port, is_listening, is_running, read_log, run, spawn,
    wait_for_server)

LOOPBACK_DISTRIBUTION = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
NO_BUSY_WAITING = "+sbwt none +sbwtdcpu none +sbwtdio none"


def binary(text):
    """An Erlang binary literal."""
    return "<<" + ",".join(map(str, text.encode())) + ">>"


def _find_queue(queue, vhost="/"):
    """An Erlang expression that binds Queue."""
    return f"""{{ok, Queue}} = rabbit_amqqueue:lookup(
        rabbit_misc:r({binary(vhost)}, queue, {binary(queue)}))"""


class Cluster:
    """What the nodes of one cluster share: a port mapper, a cookie and a password."""

    def __init__(self):
        self.epmd_port = free_port()
        self.epmd = None
        self.cookie = secrets.token_hex(16)
        self.password = secrets.token_hex(8)
        self.members = []


class Broker(Server):
    """One node. As a context manager it is started, then stopped and removed.

    plugin: REAL, STAND_IN or None. extra_plugins: names of bundled plugins to enable.
    config: rabbitmq.conf settings. tls: an Authority, which opens `tls_port` as well.
    """

    user = "delayd"

    def __init__(self, plugin=plugins.DEFAULT, extra_plugins=(), config=None, tls=None,
                 cluster=None):
        self.installation = find_installation()
        self.version = self.installation.version
        self.major = self.installation.major
        self.plugin = plugin
        self.cluster = cluster or Cluster()
        self.cluster.members.append(self)
        self.password = self.cluster.password
        self.port = free_port()
        self.distribution_port = free_port()
        self.tls_port = free_port() if tls else None
        self.node = f"rabbit{self.port}@localhost"
        self.directory = Path(tempfile.mkdtemp(prefix="delayd-broker-"))
        self.log_path = self.directory / "broker.log"
        self.process = None
        self.env = self._environment()
        self.config = {**self._settings(tls), **(config or {})}
        self._install_plugins(extra_plugins)

    def _environment(self):
        here = self.directory
        cookie = here / ".erlang.cookie"
        cookie.touch(mode=0o600)
        cookie.write_text(self.cluster.cookie)
        (here / "env.conf").touch()
        ctl_port = free_port()
        return clean_environment(
            HOME=here, LANG="C.UTF-8",
            PATH=f"{self.installation.home}/sbin:{self.installation.erlang_bin}:"
                 f"{os.environ['PATH']}",
            ERL_EPMD_ADDRESS=HOST, ERL_EPMD_PORT=self.cluster.epmd_port,
            ERL_CRASH_DUMP_SECONDS=0,
            RABBITMQ_NODENAME=self.node, RABBITMQ_DIST_PORT=self.distribution_port,
            RABBITMQ_CONF_ENV_FILE=here / "env.conf", RABBITMQ_CONFIG_FILE=here / "rabbitmq.conf",
            RABBITMQ_ADVANCED_CONFIG_FILE=here / "advanced.config",
            RABBITMQ_ENABLED_PLUGINS_FILE=here / "enabled_plugins",
            RABBITMQ_MNESIA_BASE=here / "data", RABBITMQ_LOG_BASE=here, RABBITMQ_LOGS="-",
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=f"{NO_BUSY_WAITING} {LOOPBACK_DISTRIBUTION}",
            RABBITMQ_CTL_ERL_ARGS=f"{NO_BUSY_WAITING} {LOOPBACK_DISTRIBUTION}",
            RABBITMQ_CTL_DIST_PORT_MIN=ctl_port, RABBITMQ_CTL_DIST_PORT_MAX=ctl_port,
            # The start script then execs the VM, so that signals to our child reach the broker.
            RUNNING_UNDER_SYSTEMD="true")

    def _settings(self, tls):
        settings = {
            "listeners.tcp.1": f"{HOST}:{self.port}",
            "default_user": self.user,
            "default_pass": self.password,
            "log.console.use_colors": "off",
        }
        if tls:
            cert_file, key_file = tls.issue("localhost")
            settings.update({
                "listeners.ssl.1": f"{HOST}:{self.tls_port}",
                "ssl_options.cacertfile": tls.ca_file,
                "ssl_options.certfile": cert_file,
                "ssl_options.keyfile": key_file,
            })
        return settings

    def _install_plugins(self, extra_plugins):
        path, enabled = [self.installation.home / "plugins"], list(extra_plugins)
        if self.plugin:
            path.append(self.plugin.install(self.installation, self.directory, self.env))
            enabled.append(self.plugin.application)
        self.env["RABBITMQ_PLUGINS_DIR"] = ":".join(map(str, path))
        (self.directory / "enabled_plugins").write_text(f"[{','.join(enabled)}].\n")

    # Life cycle

    @property
    def running(self):
        return is_running(self.process)

    @property
    def log(self):
        return read_log(self.log_path)

    def start(self, wait=True):
        """Starts the node with `config` as it now is, unless it is running."""
        if not self.running:
            self._start_epmd()
            (self.directory / "rabbitmq.conf").write_text(
                "".join(f"{key} = {value}\n" for key, value in self.config.items()))
            self.process = spawn([self.installation.home / "sbin/rabbitmq-server"],
                                 self.log_path, self.env, cwd=self.directory)
        if wait:
            wait_for_server(self.process, self.log_path, lambda: is_listening(self.port))
            self.eval("rabbit:await_startup()")
        return self

    def _start_epmd(self):
        cluster = self.cluster
        if not is_running(cluster.epmd):
            cluster.epmd = spawn([self.installation.erlang_bin / "epmd"], self.log_path, self.env)
            wait_for_server(cluster.epmd, self.log_path, lambda: is_listening(cluster.epmd_port))

    def stop(self):
        end(self.process, signal.SIGTERM)

    def kill(self):
        end(self.process)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        self.kill()
        if self in self.cluster.members:
            self.cluster.members.remove(self)
        if not self.cluster.members:
            end(self.cluster.epmd)
        shutil.rmtree(self.directory, ignore_errors=True)

    def restore(self):
        """Undoes what a test may have done to a node that the next test will use."""
        self.start(wait=False).thaw()
        self.start()
        self.set_memory_alarm(False)
        if self.plugin:
            self.set_plugin_enabled(True)
        if self.plugin is plugins.STAND_IN:
            self.set_plugin_lag(0)

    # Administration

    def url(self, user=None, password=None, vhost="/", port=None, tls=False):
        login = f"{quote(user or self.user, safe='')}:{quote(password or self.password, safe='')}"
        scheme, host, own_port = (
            ("amqps", "localhost", self.tls_port) if tls else ("amqp", HOST, self.port))
        return f"{scheme}://{login}@{host}:{port or own_port}/{quote(vhost, safe='')}"

    def ctl(self, *arguments, tool="rabbitmqctl"):
        """Runs one of the broker's command-line tools. That takes a second; eval() does not."""
        return run([self.installation.home / "sbin" / tool, "-q", *arguments], self.env,
                   cwd=self.directory)

    def eval(self, expressions):
        """Evaluates Erlang on the node, and returns the result as Erlang prints it."""
        output = run(
            [self.installation.erl_call, "-address", f"{HOST}:{self.distribution_port}",
             # Its own random names repeat, and the node refuses a name that it still knows.
             "-h", f"eval{secrets.token_hex(6)}", "-fetch_stdout", "-no_result_term", "-e"],
            self.env, timeout=240,
            stdin=f"""try io:format("=~0p", [begin {expressions} end])
                      catch _:Why:Where -> io:format("~p", [{{Why, Where}}]) end.\n""")
        if not output.startswith("="):
            raise RuntimeError(f"could not evaluate {expressions}: {output}")
        return output[1:]

    def add_vhost(self, vhost):
        self.eval(f'ok = rabbit_vhost:add({binary(vhost)}, <<"tests">>)')
        self.set_permissions(self.user, vhost=vhost)

    def add_user(self, user, tags=(), **permissions):
        """Adds a login with the node's password, and returns its URL."""
        self.eval(f"""
            User = {binary(user)},
            ok = rabbit_auth_backend_internal:add_user(User, {binary(self.password)}, <<"tests">>),
            ok = rabbit_auth_backend_internal:set_tags(User, [{','.join(tags)}], <<"tests">>)""")
        self.set_permissions(user, **permissions)
        return self.url(user, vhost=permissions.get("vhost", "/"))

    def set_permissions(self, user, configure=".*", write=".*", read=".*", vhost="/"):
        arguments = ", ".join(map(binary, (user, vhost, configure, write, read, "tests")))
        self.eval(f"ok = rabbit_auth_backend_internal:set_permissions({arguments})")

    def set_memory_alarm(self, raised):
        alarm = "{resource_limit, memory, node()}"
        self.eval(f"rabbit_alarm:set_alarm({{{alarm}, []}})" if raised
                  else f"rabbit_alarm:clear_alarm({alarm})")

    @contextlib.contextmanager
    def queue_stalled(self, queue):
        """The queue takes and confirms nothing, like one that is far behind."""
        self.eval(f"{_find_queue(queue)}, ok = sys:suspend(amqqueue:get_pid(Queue))")
        try:
            yield
        finally:
            self.eval(f"{_find_queue(queue)}, ok = sys:resume(amqqueue:get_pid(Queue))")

    def connection_names(self):
        """What clients call their connections, as Erlang prints the list."""
        return self.eval("""
            [binary_to_atom(Name) || Pid <- rabbit_networking:local_connections(),
             {_, Properties} <- rabbit_reader:info(Pid, [client_properties]),
             {<<"connection_name">>, _, Name} <- Properties]""")

    def close_connections(self, user):
        self.eval(f"""
            [rabbit_networking:close_connection(Pid, "closed by a test")
             || Pid <- rabbit_networking:local_connections(),
                (catch rabbit_reader:info(Pid, [user])) =:= [{{user, {binary(user)}}}]]""")

    def queue_info(self, queue, item, vhost="/"):
        """One of rabbitmqctl list_queues' columns, as Erlang prints it."""
        return self.eval(f"""
            {_find_queue(queue, vhost)},
            [{{_, Value}}] = rabbit_amqqueue:info(Queue, [{item}]),
            Value""")

    def held(self, queue, vhost="/"):
        """How many messages a quorum queue holds right now, unacknowledged ones included."""
        return int(self.eval(f"""
            {_find_queue(queue, vhost)},
            {{ok, {{_, Count}}, _}} = ra:local_query(
                amqqueue:get_pid(Queue), fun rabbit_fifo:query_messages_total/1),
            Count"""))

    def delete_all(self, prefix):
        """Deletes the queues, exchanges and logins whose names start with prefix."""
        self.eval(f"""
            Ours = fun(Name) -> string:prefix(Name, {binary(prefix)}) =/= nomatch end,
            [rabbit_amqqueue:delete(Queue, false, false, <<"tests">>)
             || Queue <- rabbit_amqqueue:list(), Ours(element(4, amqqueue:get_name(Queue)))],
            [rabbit_exchange:delete(Name, false, <<"tests">>)
             || Name <- rabbit_exchange:list_names(), Ours(element(4, Name))],
            [rabbit_auth_backend_internal:delete_user(User, <<"tests">>)
             || [{{user, User}} | _] <- rabbit_auth_backend_internal:list_users(), Ours(User)]""")

    # The x-delayed-message exchange type

    def plugin_held(self, exchange, vhost="/"):
        """How many messages this node's plugin holds for an exchange."""
        return int(self.eval(f"""
            {{ok, Exchange}} = rabbit_exchange:lookup(
                rabbit_misc:r({binary(vhost)}, exchange, {binary(exchange)})),
            {self.plugin.count_function}(Exchange)"""))

    def plugin_forget(self):
        """Drops everything that this node's plugin holds."""
        self.eval(self.plugin.forget_expression)

    @contextlib.contextmanager
    def channel_stalled_after(self, body):
        """The channel that gives the plugin a message with this body stands still after that."""
        self.eval(f"""
            Staller = spawn(fun() ->
                receive {{Plugin, Channel}} ->
                    erlang:suspend_process(Channel),
                    Plugin ! stalled,
                    timer:sleep(infinity)
                end end),
            register(staller, Staller),
            Hook = fun(_, {{in, {{'$gen_call', {{Channel, _}}, Request}}}}, _) ->
                           case binary:match(term_to_binary(Request), {binary(body)}) of
                               nomatch -> waiting;
                               _ -> Staller ! {{self(), Channel}}, receive stalled -> done end
                           end;
                      (_, _, _) -> waiting end,
            ok = sys:install({self.plugin.server}, {{Hook, waiting}})""")
        try:
            yield
        finally:
            self.eval(f"sys:no_debug({self.plugin.server}), exit(whereis(staller), kill)")

    def set_plugin_lag(self, lag_ms):
        """Makes the stand-in release every message this much late."""
        assert self.plugin is plugins.STAND_IN, "only the stand-in can be told to lag"
        self.eval(f"delay_stand_in:set_lag({lag_ms})")

    def set_plugin_enabled(self, enabled):
        application = self.plugin.application
        was_enabled = self.eval(f"lists:member({application}, rabbit_plugins:active())") == "true"
        if enabled != was_enabled:
            self.ctl("enable" if enabled else "disable", application, tool="rabbitmq-plugins")


def start_cluster(stack, size=3, **options):
    """Starts `size` joined nodes, which the contextlib.ExitStack `stack` will close."""
    cluster = Cluster()
    for _ in range(size):
        stack.callback(Broker(cluster=cluster, **options).close)
    first, *others = nodes = list(cluster.members)
    for node in nodes:
        node.start(wait=False)
    first.start()
    for node in others:
        node.start()
        node.ctl("stop_app")
        node.ctl("join_cluster", first.node)
        node.ctl("start_app")
    return nodes
