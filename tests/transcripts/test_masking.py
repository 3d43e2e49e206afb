import pytest
from hypothesis import given, settings, strategies as st

from sealstream.model.codec import encode_json
from sealstream.transcripts.masking.cues import Cues
from sealstream.transcripts.masking.mask import mask, starred
from sealstream.transcripts.masking.shapes import email_addresses
from tests.support.claude_log import atoms, call, calls, edit, edited, imported, messages, result, user
from tests.support.secrets import IN_CONTEXT, RANDOM

KEY_LINE = "MIIE" + "vQ9x" * 15
BEGIN, END = (f"-----{word} RSA PRIVATE " + "KEY-----" for word in ("BEGIN", "END"))


def stars(text):
    return "*" * len(text)


# These cases are version 2 of the rules. Ids depend on them, so a change that breaks one needs a new version.
@pytest.mark.parametrize(
    ("form", "secret"),
    [
        *((prefix + "{}", RANDOM) for prefix in ("sk-", "sk-ant-", "sk_live_", "ghp_", "glpat-", "xoxb-", "hf_")),
        *((prefix + "{}", RANDOM) for prefix in ("AIza", "npm_", "github_pat_", "\\nsk-", "é ghs_")),
        ("AKIA{}", "A1B2" * 4),
        ("eyJ{}", f"{RANDOM}.{RANDOM}.{RANDOM}"),
        ("postgres://app:{}@db/main", "p@ss:wörd"),
        ("redis://:{}@cache", "hunter2"),
        ("curl -H 'Authorization: Bearer {}'", RANDOM),
        ("export DB_PASSWORD={} && run", "hunter"),
        ("the token API_TOKEN={}", "hunter"),
        ('STRIPE_KEY="{}"', "two words"),
        ('{{"password": "{}"}}', "hunter"),
        ("apiKey = '{}'", "abc123def"),
        ("aws_secret_access_key = {}\n", RANDOM + "/x"),
        ("  password: {}\n", "hunter2hunter"),
        ("mysql --password={}", "hunter"),
        ("deploy --token {}", RANDOM),
        *((prefix + "{}", RANDOM) for prefix in ("gsk_", "xai-", "GOCSPX-", "dop_v1_", "xapp-", "hvs.")),
        ("https://{}@example.com/repo", RANDOM),
        ("curl -s -u admin:{} https://example.com", "hunter"),
        ("mysql -uroot -p{} shop", "hunter"),
        ("sshpass -p '{}' ssh host", "hunter"),
        ("CREATE USER app IDENTIFIED BY '{}';", "hunter"),
        ("Authorization: Basic {}", "dXNlcjpw" + "YXNzdXNlcg"),
        ('password: str = "{}"', "hunter"),
        ("const apiKey: string = `{}`;", "abc123def"),
        ("config['password'] = b'{}'", "hunter"),
        ('os.getenv("DB_PASSWORD", "{}")', "hunter22"),
        ('{{\\"password\\": \\"{}\\"}}', "hunter"),
        ("<password>{}</password>", "hunter"),
        ("Server=db;Password={};", "hunter"),
        ("${{DB_PASSWORD:-{}", "hunter}"),
        ("DB_PASS={}", "123456"),
        ("- DB_PASSWORD={}", "xk(9sd[2"),
        ("my password is {} by the way", "hunter22"),
        ("connect(token=make(password='{}'))", "hunter"),
        *((name + "{}", RANDOM) for name in ("SECRET_KEY_BASE=", "ENV API_KEY ", "?key=", "&sig=", "auth: ")),
        ("Server=db;Pwd={};", "hunter22"),
        ("podman login -u ada -p {} quay.io", "hunter"),
        ("app:{}@unix(/run/db.sock)/shop", "hunter"),
        ("send Bearer {}", RANDOM),
        ("Access key ID,Secret access key\nAKIA" + "*" * 16 + ",{}\n", RANDOM + "/x+y"),
        ("client_secret={}", f"{RANDOM}.{RANDOM}"),
        (f"{BEGIN}\n{{}}\n{END}", KEY_LINE),
        (f'"{BEGIN}\\n{{}}\\n{END}"', KEY_LINE),
        (f"{BEGIN}\n{{}}\nand so on", KEY_LINE),
        (f"{{}}\n{END}", KEY_LINE),
    ],
)
def test_a_secret_becomes_asterisks_and_the_rest_stays(form, secret):
    assert mask(form.format(secret)) == form.format(stars(secret))


@pytest.mark.parametrize(("form", "secret", "path"), IN_CONTEXT)
def test_a_secret_is_known_by_its_place(form, secret, path):
    assert mask(form.format(secret), path) == form.format(stars(secret))


def test_addresses_are_found_but_not_remotes_packages_or_images():
    text = "Ask {} or <{}>. git@example.com:a/b react@18.2.0 logo@2x.png @app.route"
    addresses = "ada.l+x@mail.example.com", "zoë@example.org"
    written = text.format(*addresses)
    assert mask(written) == written
    assert starred(written, email_addresses(written)) == text.format(*map(stars, addresses))


@pytest.mark.parametrize(
    "code",
    [
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db\n",
        '{"key": "colour", "value": "blue"}',
        "secrets:\n  - database\nkeys:\n  - name\n",
        'const key = row.key || "unnamed"; getPassword("ada"); setPassword("")',
        "docker run -p 8080:80 web && ssh login -p 22",
        "http://localhost:5173/@vite/client https://example.com/@ada",
        "Cookie: sid=${SESSION_ID}",
        "kind: Secret\ndata:\n  user: {{ .Values.user }}\n",
        "keywords = ['array2string', 'atleast_1d']; names = ['DB_PASSWORD', 'DB_USER']",
        "http://localhost:4873/package@1.2.3 if not password:\n    return\n",
        '- name: DB_PASSWORD_FILE\n  value: /run/secrets/db1\n- name: PORT\n  value: "80"\n- name: API_TOKEN\n',
        "token = lexer.next_token()",
        "password: string;",
        "if password == expected2value:",
        "sorted(items, key=second2field)",
        "API_KEY=$API_KEY",
        'password = "${DB_PASSWORD}"',
        "https://example.com:8080/path?to=a@b",
        "postgres://app:${PASSWORD}@db",
        "a task-with-a-very-long-name-indeed",
        "--- PASS: TestCache2Layers (0.01s)",
        f'if line == "{BEGIN}": return parse(line)',
        "commit " + "ab12" * 10,
        "secret: Uint8Array; privateKey: Ed25519PrivateKey",
        "Client(API_KEY=settings.API_KEY)",
        'Client(API_KEY=os.getenv("API_KEY"), TOKEN=fetch())',
        'print("API_KEY=" + key + "x")',
        "MAX_TOKEN=4096 USE_TOKEN=true SORT_KEY=name PASSWORD_MIN_LENGTH=8",
        '"password": "Password"',
        '<div class="sk-fading-circle-container-large">',
        "Bearer token-goes-here-please",
        "http://localhost:3000?email=a@b.c docker://alpine:3.19@sha256:abcd",
        "mkdir -p out && docker run --name mysql -p3306:3306 db",
        "first_pass = layer1_out",
        'tokenizer = "meta-llama/Llama-3.1-8B-Instruct"',
        f"public_key = '{RANDOM}'",
    ],
)
def test_ordinary_code_is_left_alone(code):
    assert mask(code) == code


@pytest.mark.parametrize("path", [".env", "/repo/.env.local", "C:\\repo\\.env", "prod.env", ".envrc"])
def test_an_env_file_hides_more_but_keeps_plain_settings(path):
    form = '# Local\nPORT=3000\ndb_pass = "{}"\r\nMAILER={}\nEMPTY_KEY=\n'
    assert mask(form.format("a b", RANDOM), path) == form.format("***", stars(RANDOM))


@pytest.mark.parametrize(
    ("path", "form"), [("compose.yml", "  POSTGRES_PASSWORD: {}\n"), ("app.properties", "db.password={}\n")]
)
def test_a_bare_word_is_a_password_in_a_settings_file_and_a_name_in_code(path, form):
    assert mask(form.format("hunter"), path) == form.format("******")
    assert mask(form.format("hunter"), "app.py") == form.format("hunter")


def test_secrets_reach_no_edit_text_or_goal_unless_masking_is_off():
    token = "ghp_" + RANDOM
    lines = [user(f"Deploy with {token}"), *edited("e1", "x", token), user("x " * 245 + token)]
    lines += [call("c1", "Bash", {"command": f"login {token}"}), result("c1")]
    lines += [call("c2", "Bash", {"command": f"echo mailer={RANDOM} >> .env"}), result("c2")]

    def shown(records):
        entries = [encode_json(entry).decode() for entry in (*calls(records), *messages(records))]
        return "".join(entries + [op.content for atom in atoms(records) for op in atom.ops])

    assert RANDOM[:4] not in shown(imported(lines))
    assert shown(imported(lines, mask=False)).count(RANDOM[:4] * 9) == 6


@pytest.mark.parametrize(
    ("before", "old"), [("url = 'db://app:hunter2@host'\n", "hunter2"), (f"{BEGIN}\n{KEY_LINE}\n{END}\n", KEY_LINE)]
)
def test_an_edit_of_a_secret_alone_is_known_by_what_surrounds_it(before, old):
    made = {"filePath": "f", "structuredPatch": [], "originalFile": before, "oldString": old, "newString": old[::-1]}
    [atom] = atoms(imported([edit("e1"), result("e1", toolUseResult=made)]))
    assert [(op.offset, op.content) for op in atom.ops] == [(before.index(old), stars(old))] * 2


@pytest.mark.parametrize(
    "unit",
    [
        *("key=", "key ", 'token="', "eyJ", "eyJaaaaaaaa-", "://a:", "sk-", "key_", "key>", BEGIN, END, " ", "#"),
        *("key {", "key: |\n", 'key=["', 'key"}', "auth(", "cookie:a=", "az login ", "redis-cli ", "@tcp(:", "kty d:"),
        *("kind: secret\ndata:\n ", "pgpass:", "secret access key,", "a" * 23 + ".", "a" * 20 + "\n", "a@b."),
        *(
            "keys=",
            'keys:["',
            "key:\n- ",
            "key:\n#",
            'key" {a',
            "key\n",
            'key","',
            "cookies={",
            "echo - ",
            "sqlplus a ",
        ),
    ],
)
def test_a_megabyte_of_near_misses_is_masked_to_the_end(unit):
    """A pattern that backtracks would run into the test's time limit."""
    text = unit * (1_000_000 // len(unit))
    assert mask(f"{text}\nghp_{RANDOM}", ".env").endswith(stars(RANDOM))
    assert len(starred(text, email_addresses(text))) == len(text)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["İ", "\ud800", "TOKEN=", "://a:", "@", "\n", '"', BEGIN, END, RANDOM, " "])))
def test_masking_only_ever_puts_an_asterisk_for_a_character(pieces):
    text = "".join(pieces)
    assert all(now in (was, "*") for was, now in zip(text, mask(text, ".env"), strict=True))


def test_a_cue_is_found_inside_another_and_taken_literally():
    cues = Cues([b"pass", b"pgpass", b"ass", b"@(", b"a.c"])
    assert cues.found_in(b"\xff\0 .pgpass @( abc") == {b"pass", b"pgpass", b"ass", b"@("}
    assert cues.found_in(b"") == set()
