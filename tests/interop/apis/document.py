"""Reads an OpenAPI 3 or Swagger 2 document into operations. It shares no code with the importer under test."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import yaml

METHODS = ["get", "put", "post", "delete", "options", "head", "patch", "trace"]
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
# The members that say nothing about a request.
UNREAD = {"responses", "callbacks", "example", "examples", "default", "enum", "const", "description", "$defs"}
DELIMITERS = {"csv": ",", "ssv": " ", "tsv": "\t", "pipes": "|", "spaceDelimited": " ", "pipeDelimited": "|"}


class Yaml12(yaml.CSafeLoader):
    """OpenAPI is written in YAML 1.2, where `no`, `12:30` and a date are strings."""

    def construct_mapping(self, node, deep=False):
        mapping = super().construct_mapping(node, deep)
        return {key if isinstance(key, str) else json.dumps(key): value for key, value in mapping.items()}


Yaml12.yaml_implicit_resolvers = {}
for tag, pattern in [
    ("null", r"~|null|Null|NULL|"),
    ("bool", r"true|True|TRUE|false|False|FALSE"),
    ("int", r"[-+]?(0|[1-9][0-9]*)"),
    ("float", r"[-+]?([0-9]*\.[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)"),
    ("merge", r"<<"),
]:
    Yaml12.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"^(?:{pattern})$"), None)


@dataclass
class Serialization:
    """How a parameter or a field of a form is written."""

    style: str
    explode: bool
    delimiter: str = ","


@dataclass
class Parameter:
    name: str
    location: str
    required: bool
    schema: dict
    serialization: Serialization
    is_json: bool = False


@dataclass
class Body:
    media_type: str
    schema: dict
    fields: dict[str, Serialization]


@dataclass
class Operation:
    id: str | None
    method: str
    path: str
    parameters: list[Parameter]
    bodies: list[Body]
    needs_body: bool
    security: list[dict]


class Document:
    """A document in which each reference has been replaced by its target, so that it may have cycles."""

    def __init__(self, path):
        self.files = {}
        self.linked = set()
        path = Path(path).resolve()
        self.root = self.read(path)
        self.is_swagger = "swagger" in self.root
        self.paths = self.link(self.root["paths"], path, are_names=True)
        schemes = self.root.get("securityDefinitions") or self.root.get("components", {}).get("securitySchemes", {})
        self.schemes = self.link(schemes, path, are_names=True)

    def read(self, path):
        if path not in self.files:
            text = path.read_text(encoding="utf-8-sig")
            self.files[path] = json.loads(text) if path.suffix == ".json" else yaml.load(text, Yaml12)
        return self.files[path]

    def link(self, node, path, are_names=False):
        """Replaces the references in `node`, which stands in the file at `path`."""
        work = []
        node = self.follow(node, path, are_names, work)
        while work:
            parent, path, are_names = work.pop()
            if id(parent) in self.linked:
                continue
            self.linked.add(id(parent))
            for key, child in list(parent.items() if isinstance(parent, dict) else enumerate(parent)):
                if are_names or not (key in UNREAD or str(key).startswith("x-")):
                    has_names = not are_names and key in ("properties", "patternProperties", "content", "encoding")
                    parent[key] = self.follow(child, path, has_names, work)
            if isinstance(parent, dict) and not are_names:
                parent.pop("$schema", None)
                parent.pop("$id", None)
        return node

    def follow(self, node, path, are_names, work):
        is_read_only = False
        while isinstance(node, dict) and isinstance(node.get("$ref"), str):
            is_read_only |= node.get("readOnly") is True
            address, _, pointer = node["$ref"].partition("#")
            if address:
                path = (path.parent / unquote(address)).resolve()
            node = self.read(path)
            for key in pointer.split("/")[1:]:
                key = unquote(key).replace("~1", "/").replace("~0", "~")
                node = node[int(key) if isinstance(node, list) else key]
        if isinstance(node, dict | list):
            work.append((node, path, are_names))
        return {"readOnly": True} if is_read_only else node

    def operations(self):
        for path, item in self.paths.items():
            for method, operation in item.items() if path.startswith("/") else []:
                if method in METHODS:
                    yield self.operation(path, item, method, operation)

    def operation(self, path, item, method, operation):
        written = (item.get("parameters") or []) + (operation.get("parameters") or [])
        written = list({(each["name"], each["in"]): each for each in written}.values())
        parameters = [self.parameter(each) for each in written if each["in"] not in ("body", "formData")]
        for name in re.findall(r"{([^}]+)}", path):
            if not any(each.location == "path" and each.name == name for each in parameters):
                parameters.append(Parameter(name, "path", True, {"type": "string"}, Serialization("simple", False)))

        if self.is_swagger:
            bodies, needs_body = swagger_bodies(written, operation.get("consumes", self.root.get("consumes")) or [])
        else:
            request_body = operation.get("requestBody") or {}
            bodies = [body_of(name, content or {}) for name, content in request_body.get("content", {}).items()]
            needs_body = request_body.get("required") is True
        security = operation.get("security", self.root.get("security")) or []
        return Operation(operation.get("operationId"), method.upper(), path, parameters, bodies, needs_body, security)

    def parameter(self, written):
        name, location = written["name"], written["in"]
        required = written.get("required") is True or location == "path"
        if self.is_swagger:
            return Parameter(name, location, required, written.get("schema", written), collection_format(written))
        media_type, holder = next(iter(written.get("content", {"": written}).items()))
        serialization = style_of(written, "form" if location in ("query", "cookie") else "simple")
        return Parameter(name, location, required, holder.get("schema", {}), serialization, "json" in media_type)


def style_of(written, default):
    style = written.get("style", default)
    return Serialization(style, written.get("explode", style == "form"), DELIMITERS.get(style, ","))


def collection_format(written):
    name = written.get("collectionFormat", "csv")
    return Serialization("form", name == "multi", DELIMITERS.get(name, ","))


def body_of(media_type, content):
    encodings = content.get("encoding", {}).items()
    fields = {name: style_of(each, "form") for name, each in encodings if "style" in each or "explode" in each}
    return Body(media_type, content.get("schema") or {}, fields)


def swagger_bodies(parameters, consumes):
    for each in parameters:
        if each["in"] == "body":
            bodies = [Body(name, each.get("schema", {}), {}) for name in consumes or ["*/*"]]
            return bodies, each.get("required") is True

    fields = {each["name"]: each for each in parameters if each["in"] == "formData"}
    if not fields:
        return [], False
    required = [name for name, each in fields.items() if each.get("required")]
    schema = {"type": "object", "properties": fields, "required": required}
    formats = {name: collection_format(each) for name, each in fields.items() if each.get("type") == "array"}
    has_file = any(each.get("type") == "file" for each in fields.values())
    media_types = [MULTIPART] if has_file else [name for name in consumes if name in (FORM, MULTIPART)] or [FORM]
    return [Body(name, schema, formats) for name in media_types], bool(required)
