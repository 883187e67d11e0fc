"""librdkafka's settings, as Spark's Kafka source spells them."""

from collections.abc import Mapping

from tidemill._engine import Error

_SAME = ("security.protocol", "sasl.mechanism", "client.rack")
_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"'))


def spark_options(settings: Mapping[str, str]) -> dict[str, str]:
    given = {k.replace("sasl.mechanisms", "sasl.mechanism"): v for k, v in settings.items()}
    options = {f"kafka.{name}": given.pop(name) for name in _SAME if name in given}
    if "kafka.security.protocol" in options:
        options["kafka.security.protocol"] = options["kafka.security.protocol"].upper()
    if "sasl.username" in given:
        module = _PLAIN if options.get("kafka.sasl.mechanism") == "PLAIN" else _SCRAM
        user, password = (_quoted(given.pop(f"sasl.{k}", "")) for k in ("username", "password"))
        options["kafka.sasl.jaas.config"] = (
            f"{module} required username={user} password={password};"
        )
    if "ssl.ca.location" in given:
        options["kafka.ssl.truststore.type"] = "PEM"
        options["kafka.ssl.truststore.location"] = given.pop("ssl.ca.location")
    if given.get("auto.offset.reset") == "earliest":
        del given["auto.offset.reset"]
        options["failOnDataLoss"] = "false"
    if given:
        raise Error(f"on Spark, Kafka's setting {next(iter(given))} has no counterpart")
    return options
