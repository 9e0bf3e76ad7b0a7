"""Judges whether a request carries exactly the values of a call, in the way that its document prescribes."""

import base64
import io
import json
import re
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, unquote

import python_multipart
from document import FORM, Body, Operation, Parameter
from samples import FILE, FILE_BYTES

BASE_PATH = "/base"
KEY = "secret-key"
USER = "user:password"
TOKEN = "issued-token"
TEXT_TYPE = re.compile(r"^text/|json|xml|yaml")
BINARY_TYPE = re.compile(r"^(image|audio|video)/|octet-stream|zip|tar|pdf")


class Misfit(Exception):
    """A request is not what its document asks for."""


@dataclass
class Call:
    operation: Operation
    values: list[tuple[Parameter, object]]
    body: Body | None
    body_value: object


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: dict[str, str]
    body: bytes


def expect(what, actual, expected):
    if actual != expected:
        raise Misfit(f"{what} is {actual!r:.300}, and not {expected!r:.300}")


def essence(media_type):
    return media_type.partition(";")[0].strip().lower()


def kind_of(body):
    name = essence(body.media_type)
    is_binary = body.schema.get("format") == "binary" or body.schema.get("type") == "file"
    if (name.endswith("json") and "ndjson" not in name) or (name == "*/*" and not is_binary):
        return "json"
    if name == FORM:
        return "form"
    if name.startswith("multipart/"):
        return "multipart"
    is_encoded = body.schema.get("format") in ("byte", "base64")
    return "bytes" if (is_binary or BINARY_TYPE.search(name)) and not (TEXT_TYPE.search(name) or is_encoded) else "text"


def text_of(value):
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def joined(value, how):
    if isinstance(value, dict):
        value = [f"{key}={text_of(each)}" if how.explode else f"{key},{text_of(each)}" for key, each in value.items()]
    return how.delimiter.join(map(text_of, value)) if isinstance(value, list) else text_of(value)


def pairs_of(name, value, how):
    """The decoded pairs that stand for one value in a query or a form. `how` is `None` for a field with no style."""
    if how is None:
        return [(name, each if each is FILE else text_of(each)) for each in (value if type(value) is list else [value])]
    if how.style == "deepObject" and isinstance(value, dict | list):
        inner = value.items() if isinstance(value, dict) else enumerate(value)
        pairs = [pair for key, each in inner for pair in pairs_of(f"{name}[{key}]", each, how)]
        return [(name, "")] if value == [] else pairs
    if how.explode and isinstance(value, dict):
        return [(key, text_of(each)) for key, each in value.items()]
    return pairs_of(name, value, None) if how.explode else [(name, joined(value, how))]


def by_name(pairs):
    return sorted(pairs, key=lambda pair: pair[0])


def parse_pairs(text):
    return parse_qsl(text, keep_blank_values=True, strict_parsing=bool(text), errors="strict")


def parse_multipart(request):
    parts = []

    def add_file(file):
        file.file_object.seek(0)
        parts.append((file.field_name.decode(), file.file_object.read()))

    def add_field(field):
        parts.append((field.field_name.decode(), (field.value or b"").decode()))

    content_type = re.sub("^multipart/[^;]*", "multipart/form-data", request.headers["content-type"])
    python_multipart.parse_form({"Content-Type": content_type}, io.BytesIO(request.body), add_field, add_file)
    return parts


def judge(call, request, schemes):
    """Raises `Misfit` unless `request` is right for `call`."""
    expect("the method", request.method, call.operation.method)
    template, _, fixed_query = call.operation.path.partition("#")[0].partition("?")
    in_path = {}
    query = parse_qsl(fixed_query, keep_blank_values=True)
    cookies = [unquote(cookie) for cookie in request.headers.get("cookie", "").split("; ")]

    for parameter, value in call.values:
        name, how = parameter.name, parameter.serialization
        if parameter.is_json:
            value = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        if parameter.location == "path":
            in_path[name] = {"label": ".", "matrix": f";{name}="}.get(how.style, "") + joined(value, how)
        elif parameter.location == "query":
            query += pairs_of(name, value, how)
        elif parameter.location == "header":
            expect(f"the header {name}", request.headers.get(name.lower()), joined(value, how))
        else:
            for pair in pairs_of(name, value, how):
                expect(f"whether there is the cookie {pair}", "=".join(pair) in cookies, True)

    def fill(text):
        return re.sub(r"{([^}]+)}", lambda match: in_path.get(match[1], match[0]), text)

    segments = [fill(unquote(segment)) for segment in (BASE_PATH + template).split("/")]
    expect("the path", [unquote(segment) for segment in request.path.split("/")], segments)
    sent = parse_qsl(request.query, keep_blank_values=True, errors="strict")
    expect("the query", by_name(pair for pair in sent if pair[1] != KEY), by_name((k, fill(v)) for k, v in query))
    judge_security(call.operation, request, schemes, sent, cookies)
    judge_body(call, request)


def judge_security(operation, request, schemes, query, cookies):
    authorization = request.headers.get("authorization")

    def is_met(scheme):
        if scheme["type"] == "apiKey":
            name = scheme["name"]
            return request.headers.get(name.lower()) == KEY or (name, KEY) in query or f"{name}={KEY}" in cookies
        if is_basic(scheme):
            return authorization == f"Basic {base64.b64encode(USER.encode()).decode()}"
        return authorization == f"Bearer {TOKEN if has_client_flow(scheme) else KEY}"

    # A requirement that names a scheme which the document lacks cannot be met.
    wanted = [each for each in operation.security if each and all(name in schemes for name in each)]
    if wanted and not any(all(is_met(schemes[name]) for name in each) for each in wanted):
        raise Misfit(f"it meets none of {wanted}")
    if not wanted:
        expect("the header Authorization", authorization, None)


def is_basic(scheme):
    return "basic" in (scheme["type"], scheme.get("scheme", "").lower())


def has_client_flow(scheme):
    return scheme.get("flow") == "application" or "clientCredentials" in scheme.get("flows", {})


def judge_body(call, request):
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        expect("the header Content-Length", request.headers.get("content-length"), str(len(request.body)))
    if call.body is None:
        return expect("the body", request.body, b"")

    kind, value = kind_of(call.body), call.body_value
    if value == {} and not request.body and not call.operation.needs_body:
        return None
    declared = re.escape(essence(call.body.media_type)).replace(r"\*", ".*")
    if not re.fullmatch(declared, essence(request.headers.get("content-type", ""))):
        raise Misfit(f"its type is {request.headers.get('content-type')}, and not {call.body.media_type}")

    try:
        if kind == "json":
            return expect("the body", json.loads(request.body), value)
        if kind == "bytes":
            return expect("the body", request.body, FILE_BYTES)
        if not isinstance(value, dict):
            return expect("the body", request.body.decode(), value)
        pairs = [pair for name, each in value.items() for pair in pairs_of(name, each, call.body.fields.get(name))]
        if kind == "form":
            return expect("the form", by_name(parse_pairs(request.body.decode())), by_name(pairs))
        pairs = [(name, FILE_BYTES if each is FILE else each) for name, each in pairs]
        return expect("the parts", by_name(parse_multipart(request)), by_name(pairs))
    except ValueError as error:
        raise Misfit(f"its body cannot be read: {error}") from error


def spoilt(call, request):
    """Yields copies of a right request with one fault each, all of which `judge` must refuse."""
    yield replace(request, method="REPORT")
    yield replace(request, path=request.path + "x")
    yield replace(request, query=f"{request.query}&stray=1")
    if "%2F" in request.path and "%2F" not in call.operation.path:
        yield replace(request, path=request.path.replace("%2F", "/"))
    if request.query:
        yield replace(request, query="")
    if request.body:
        cut = request.body[: len(request.body) // 2]
        if call.body_value != {}:
            yield replace(request, body=cut, headers=request.headers | {"content-length": str(len(cut))})
        if "*" not in call.body.media_type:
            yield replace(request, headers=request.headers | {"content-type": "wrong/type"})
    given = [parameter.name.lower() for parameter, _ in call.values if parameter.location == "header"]
    for name in ["authorization", *given, *(["content-length"] if request.method == "POST" else [])]:
        if name in request.headers:
            yield replace(request, headers={key: each for key, each in request.headers.items() if key != name})
