"""`engine gateway`, with the makers' own SDKs as its callers."""

import hashlib
import json
import signal
import socket

import httpx
import pytest

from tests.support.missions import Project, read_lines, wait_until
from tests.support.model_server import ModelServer, Reply, call
from tests.workers.gateway.door import APIS, GITHUB, TOKEN, question

pytestmark = pytest.mark.slow
KEY = "made-up-key-0123456789"


class Served:
    def __init__(self, folder, server):
        self.project = Project(folder, {})
        self.project.env |= {"TEST_KEY": KEY, "LAPTOP_TOKEN": TOKEN}
        self.server = server
        self.policy, self.receipts = folder / "policy.yaml", folder / "receipts.jsonl"
        self.write()

    def write(self, **keys):
        entry = {"base_url": self.server.root, "key_env": "TEST_KEY", "retries": 0}
        models = {api: {"api": api, **entry} for api in APIS}
        callers = {"laptop": {"token_env": "LAPTOP_TOKEN"}}
        self.policy.write_text(json.dumps({"models": models, "callers": callers, **keys}, indent=1))

    def start(self, port=0):
        flags = ("--port", port, "--receipts", self.receipts)
        self.process = self.project.start("gateway", self.policy, *flags)
        self.url = self.process.stdout.readline().strip()

    def ask(self, text, token=TOKEN):
        path, body = question("chat", text, model="chat")
        headers = {"authorization": f"Bearer {token}"}
        return httpx.post(self.url + path, json=body, headers=headers, trust_env=False, timeout=60)


@pytest.fixture
def served(tmp_path, server):
    made = Served(tmp_path, server)
    yield made
    made.project.close()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ModelServer() as server:
        made = Served(tmp_path_factory.mktemp("gateway"), server)
        made.start()
        yield made
        made.project.close()


def openai_client(url):
    import openai

    direct = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{url}/v1", api_key=TOKEN, http_client=direct)


def by_chat(url, text, stream):
    asking = {"model": "chat", "messages": [{"role": "user", "content": text}]}
    with openai_client(url) as client:
        assert "chat" in [model.id for model in client.models.list()]
        if stream:
            with client.chat.completions.stream(**asking) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**asking).choices[0].message
    return message.content, json.loads(message.tool_calls[0].function.arguments)


def by_responses(url, text, stream):
    with openai_client(url) as client:
        if stream:
            with client.responses.stream(model="responses", input=text) as events:
                response = events.get_final_response()
        else:
            response = client.responses.create(model="responses", input=text)
    return response.output_text, json.loads(response.output[-1].arguments)


def by_anthropic(url, text, stream):
    import anthropic

    asking = {"model": "anthropic", "messages": [{"role": "user", "content": text}]}
    direct = anthropic.DefaultHttpxClient(trust_env=False)
    with anthropic.Anthropic(base_url=url, api_key=TOKEN, http_client=direct) as client:
        assert client.messages.count_tokens(**asking).input_tokens > 0
        if stream:
            with client.messages.stream(**asking, max_tokens=500) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**asking, max_tokens=500)
    return message.content[0].text, message.content[1].input


def by_gemini(url, text, stream):
    from google import genai

    options = {"base_url": url, "client_args": {"trust_env": False}}
    with genai.Client(api_key=TOKEN, vertexai=False, http_options=options) as client:
        asking = {"model": "gemini", "contents": text}
        assert client.models.count_tokens(**asking).total_tokens > 0
        if stream:
            chunks = list(client.models.generate_content_stream(**asking))
        else:
            chunks = [client.models.generate_content(**asking)]
    parts = [part for chunk in chunks for part in chunk.parts or ()]
    [called] = [part.function_call for part in parts if part.function_call]
    return "".join(part.text or "" for part in parts), called.args


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("ask", [by_chat, by_responses, by_anthropic, by_gemini])
def test_an_official_sdk(running, ask, stream):
    def reply(request):
        word = request.text.partition("Save ")[2].split()[0]
        return Reply(f"Saving {word} now.", [call("save", value=word)])

    running.server.queue("*", reply)
    before = len(read_lines(running.receipts))
    answer = ask(running.url, f"Save {GITHUB} please", stream)
    assert answer == (f"Saving {GITHUB} now.", {"value": GITHUB})
    request, [receipt] = running.server.requests[-1], read_lines(running.receipts)[before:]
    assert (request.stream, GITHUB in request.text) == (stream, False)
    assert (KEY in str(request.headers), TOKEN in str(request.headers)) == (True, False)
    assert receipt["sha256"] == hashlib.sha256(request.body).hexdigest()
    assert receipt["usage"]["input_tokens"] == request.billed.input


def test_it_follows_its_policy_and_keeps_the_last_good_one(served, server, tmp_path):
    server.always("*", "Hello.")
    served.start()
    assert served.ask("Falcon").status_code == 200
    served.write(gateway={"patterns": ["Falcon"]})
    assert served.ask("Falcon").status_code == 200
    served.write(gateway={"patern": []})
    assert served.ask("Falcon").status_code == 200
    assert ["Falcon" in request.text for request in server.requests] == [True, False, False]
    (tmp_path / "token").write_text("a" * 20)
    served.write(callers={"laptop": {"token_file": "token"}})
    assert [served.ask("?", token).status_code for token in (TOKEN, "a" * 20)] == [401, 200]
    (tmp_path / "token").write_text("b" * 21)
    assert [served.ask("?", token).status_code for token in ("a" * 20, "b" * 21)] == [401, 200]
    served.process.terminate()
    ran = served.project.finish(served.process)
    assert "policy.yaml:" in ran.stderr
    assert "did you mean" in ran.stderr
    assert "earlier policy stays" in ran.stderr


def test_a_request_that_a_signal_cuts_short_has_its_receipt(served, server):
    server.queue("*", Reply("Hello.", fault="stall"))
    served.start()
    path, body = question("chat", "Hello?", model="chat")
    options = {"json": body, "headers": {"x-api-key": TOKEN}, "trust_env": False, "timeout": 60}
    with httpx.stream("POST", served.url + path, **options):
        wait_until(lambda: server.requests)
        served.process.send_signal(signal.SIGINT)
        assert served.project.finish(served.process).code == 130
    assert [receipt["reasons"] for receipt in read_lines(served.receipts)] == [["cancelled"]]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"callers": None}, "`callers` is missing"),
        ({"callers": {"a": {}}}, "one of `token_env` and `token_file`"),
        ({"callers": {"a": {"token_env": "UNSET"}}}, "UNSET is not set"),
        ({"callers": {"a": {"token_env": "LAPTOP_TOKEN", "models": "nope"}}}, "nope"),
        ({}, "--port"),
    ],
)
def test_a_faulty_start_is_explained(served, keys, said):
    served.write(**keys)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        served.start(taken.getsockname()[1])
        ran = served.project.finish(served.process)
    assert (ran.code, said in ran.stderr) == (2, True), ran
