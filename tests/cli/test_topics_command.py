from click.testing import CliRunner

from sealstream.cli.root import root
from tests.support.secure_broker import PASSWORD


def test_a_file_a_variable_and_a_flag_combine_into_one_login(secure, tmp_path):
    connection = secure.connection("SCRAM-SHA-512", {"sasl.password": "out of date"})
    lines = [f"{name}={value}" for name, value in connection.properties.items()]
    (file := tmp_path / "kcat.conf").write_text(
        "\n".join([f"bootstrap.servers={connection.bootstrap_servers}", *lines])
    )
    command = ["topics", "create", "--partitions", "1", "--prefix", "allowed-command", "-F", str(file)]

    refused = CliRunner().invoke(root, command)
    assert (refused.exit_code, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
    assert "check sasl.username and sasl.password" in refused.stderr

    by_flag = CliRunner().invoke(root, [*command, "-X", f"sasl.password={PASSWORD}"])
    by_variable = CliRunner(env={"SEALSTREAM_KAFKA_PROPERTY": f"client.id=me\nsasl.password={PASSWORD}\n"}).invoke(
        root, command
    )
    assert by_flag.exit_code == by_variable.exit_code == 0
    assert by_flag.stdout == by_variable.stdout
    assert "allowed-command.journal: 1 partition\n" in by_flag.stdout


def test_a_property_with_no_key_is_wrong_usage_and_is_not_echoed():
    result = CliRunner().invoke(root, ["topics", "create", "-X", PASSWORD.split()[0]])
    assert (result.exit_code, result.stderr) == (2, "error: --kafka-property: expected key=value\n")
