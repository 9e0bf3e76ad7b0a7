"""Checks which certificates a model's requests trust. The stand-in's CA is `company-ca.pem` in the folder."""

import json
import os
import shutil
import subprocess

import trustme

NO_ROOTS = "root certificates cannot be loaded"


def check_certificates(fixture, folder, stand_in):
    llm = {"baseUrl": "https://llm.example/v1", "model": "big", "proxy": stand_in.url, "retries": 0}
    chat = ["chat", "--once", "hi"]

    def run(arguments, settings, **variables):
        """Returns the models that the stand-in was asked for, and the program's log."""
        stand_in.requests = []
        (folder / "mcp.json").write_text(json.dumps({"toolnexus": settings}))
        environment = {"PATH": os.environ["PATH"], "HTTPS_PROXY": stand_in.url} | variables
        ended = subprocess.run(
            [fixture, *arguments], cwd=folder, env=environment, capture_output=True, text=True, timeout=60, check=False
        )
        return [request.body["model"] for request in stand_in.requests], ended.stderr

    # The system's certificates are loaded, but lack the CA, and the error says what to set.
    asked, log = run(chat, {"llm": llm})
    assert not asked and "`caFile`" in log and NO_ROOTS not in log, log

    # Either variable replaces the system's certificates, so none is left if it names none.
    roots = folder / "roots"
    roots.mkdir()
    (folder / "empty.pem").touch()
    no_roots = {"SSL_CERT_FILE": str(folder / "empty.pem"), "SSL_CERT_DIR": str(roots)}
    for name, path in no_roots.items():
        asked, log = run(chat, {"llm": llm}, **{name: path})
        assert not asked and NO_ROOTS in log, (name, log)

    # The file does not replace the folder.
    shutil.copy(folder / "company-ca.pem", roots)
    asked, log = run(chat, {"llm": llm}, **no_roots)
    assert asked == ["big"], log

    # `caFile` adds to the system's certificates, which here are the stand-in's CA.
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    asked, log = run(chat, {"llm": llm | {"caFile": "other-ca.pem"}}, **no_roots)
    assert asked == ["big"], log

    # A named model and a fallback inherit the CA, unless they have a URL of their own.
    trusting = llm | {"caFile": "company-ca.pem"}
    helper = {"helper": {"description": "Helps.", "model": "fast"}}
    call = ["call", "helper", "--args", '{"task": "hi"}']
    for model, expected in [({"model": "small"}, ["small"]), (llm | {"model": "small"}, [])]:
        asked, log = run(call, {"llm": trusting, "models": {"fast": model}, "subagents": helper})
        assert asked == expected, (asked, log)

        fallback = {key: value for key, value in model.items() if key != "retries"}
        asked, log = run(chat, {"llm": trusting | {"model": "down", "fallback": [fallback]}})
        assert asked == ["down", *expected], (asked, log)
    print("certificates: `caFile`, `SSL_CERT_FILE` and `SSL_CERT_DIR` hold where they should")
