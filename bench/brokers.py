"""A Kafka broker and a Redis of our own, on free ports of 127.0.0.1. The tests use them too."""

import contextlib
import socket
import subprocess
import time
import uuid
from pathlib import Path

import confluent_kafka
from confluent_kafka.admin import AdminClient, NewTopic

KAFKA_JARS = Path(__file__).parents[1] / "build" / "kafka"


def spark_kafka_jars() -> str:
    """Those that Spark does not have itself."""
    jars = KAFKA_JARS.with_name("spark-kafka").glob("*.jar")
    return ",".join(str(jar) for jar in jars if "kafka" in jar.name or "pool" in jar.name)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


class _Server:
    """It keeps its folder and its ports from one start to the next."""

    def __init__(self, folder, command, port):
        self.folder, self.command, self.port = folder, command, port

    def start(self):
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=output, stderr=output
            )
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return self
            time.sleep(0.02)
        self.kill()
        raise RuntimeError(log.read_text())

    def kill(self, *_):
        self.process.kill()
        self.process.wait()

    __enter__ = start
    __exit__ = kill


class Redis(_Server):
    """It saves nothing. `settings` may name {tls_port}."""

    def __init__(self, folder, *settings):
        port, self.tls_port = free_ports(2)
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        super().__init__(
            folder, command + [s.format(tls_port=self.tls_port) for s in settings], port
        )
        self.url = f"redis://127.0.0.1:{port}"


class Kafka(_Server):
    """With a `certificate`, a PEM file that has its key too, `secure` takes SASL over TLS."""

    USER, PASSWORD = "reader", "open-sesame"

    def __init__(self, folder, certificate=None):
        port, controller, secure = free_ports(3)
        self.servers, self.secure = f"127.0.0.1:{port}", f"127.0.0.1:{secure}"
        listeners = f"PLAINTEXT://{self.servers}" + f",SASL_SSL://{self.secure}" * bool(certificate)
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,"
            "SASL_SSL:SASL_SSL",
            "advertised.listeners": listeners,
            "log.dirs": "data",
            "log.retention.ms": -1,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 500,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
        }
        if certificate:
            settings |= {
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": certificate,
                "sasl.enabled.mechanisms": "PLAIN",
                "listener.name.sasl_ssl.plain.sasl.jaas.config": "org.apache.kafka.common.security."
                f'plain.PlainLoginModule required user_{self.USER}="{self.PASSWORD}";',
            }
        (folder / "kafka.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{KAFKA_JARS}/*"]
        format_ = [
            "kafka.tools.StorageTool",
            "format",
            "-t",
            "A" * 21 + "Q",
            "-c",
            "kafka.properties",
        ]
        subprocess.run([*java, *format_], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        super().__init__(folder, [*java, "kafka.Kafka", "kafka.properties"], port)

    def client_settings(self):
        return {"bootstrap.servers": self.servers, "log_level": 0}

    def new_topic(self, partitions, name=None):
        name, admin = name or f"topic-{uuid.uuid4().hex}", AdminClient(self.client_settings())
        admin.create_topics([NewTopic(name, partitions, 1)])[name].result(60)
        return name

    def produce(self, topic, values, **options):
        """Returns once the broker has them all. With `keyed`, each is a key and a value."""
        keyed, failures = options.pop("keyed", False), []
        producer = confluent_kafka.Producer(
            self.client_settings()
            | {"enable.idempotence": True, "delivery.report.only.error": True, "linger.ms": 20}
            | {"on_delivery": lambda error, _: failures.append(error)}
        )
        for number, value in enumerate(values):
            key, value = value if keyed else (None, value)
            producer.produce(topic, value, key, **options)
            if number % 50_000 == 49_999:
                producer.flush(120)
        if producer.flush(120) or failures:
            raise RuntimeError(f"Kafka did not take every message: {failures[:1]}")
