import getpass

from orchestrator.settings import EMBEDDED_STORE


def test_tokens_are_created_listed_and_revoked_and_only_a_hash_is_stored(cli):
    made = cli.json("tokens", "create", "ann", "--role", "worker", "--group", "finance", "--group", "sales")
    plain = cli("tokens", "create", "shop", "--role", "sender").strip()
    assert (list(made), made["name"], plain[:4]) == (["name", "token"], "ann", "orc_")
    stored = b"".join(each.read_bytes() for each in EMBEDDED_STORE.parent.iterdir())
    assert (b"finance" in stored, made["token"].encode() in stored) == (True, False)

    assert "already" in cli.refusal("tokens", "create", "ann", "--role", "admin")
    assert "another name" in cli.refusal("tokens", "create", "anonymous", "--role", "admin")
    assert "space at an end" in cli.refusal("tokens", "create", "ann ", "--role", "admin")
    assert cli("tokens", "revoke", "shop") == "Revoked token shop.\n"
    assert "no token" in cli.refusal("tokens", "revoke", "shop")
    [listed] = cli.json("tokens", "list")
    assert listed | {"created_at": 0} == {
        "name": "ann",
        "role": "worker",
        "groups": ["finance", "sales"],
        "created_at": 0,
    }
    assert cli("tokens", "create", "shop", "--role", "viewer").strip() != plain


def test_a_change_is_recorded_under_the_option_the_variable_or_the_systems_user(cli, monkeypatch):
    cli("signal", "sale")
    monkeypatch.setenv("ORCHESTRATOR_ACTOR", "pipeline")
    cli("send", "paid", "--file", "-", input="{}\n{}\n")
    cli("send", "paid", "--actor", "ann", "--reason", "=by phone")
    assert [(each["actor"], each["action"]) for each in cli.json("audit")] == [
        (getpass.getuser(), "signal"),
        *[("pipeline", "send_many")] * 2,
        ("ann", "send"),
    ]
    assert cli("audit", "--actor", "ann", "--csv").splitlines()[1].endswith('"\'=by phone"')
