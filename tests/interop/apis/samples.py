"""Makes values that a document's schemas accept, as the package `jsonschema` judges it."""

import itertools
import math
import random
import re

import jsonschema
from rstr.xeger import Xeger

# Each of these characters means something in a URL or a form.
AWKWARD_TEXT = "a b&c=d/é+%2F?#"
# A file is this object, so that it can be told from text. Its bytes are no valid UTF-8.
FILE = type("File", (str,), {})("file")
FILE_BYTES = b"\x00\xff\r\n--\x89PNG"
FORMATS = {
    "byte": "AAEC",
    "date": "2020-02-29",
    "date-time": "2020-02-29T12:00:00+01:00",
    "email": "a+b@example.com",
    "uri": "https://example.com/?a=b&c",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}
MAX_DEPTH = 14
Standard = jsonschema.Draft202012Validator


class NoSample(Exception):
    """No value was found that the schema accepts."""


def conjuncts(schemas):
    """Returns the schemas with all that their `allOf` holds."""
    found = {}
    pending = list(schemas)
    for schema in pending:
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            pending.extend(schema.get("allOf", []))
    return list(found.values())


def is_read_only(schemas):
    return any(schema.get("readOnly") is True for schema in conjuncts(schemas))


def check_type(validator, types, value, schema):
    if types != "file":
        yield from Standard.VALIDATORS["type"](validator, types, value, schema)


def check_bound(keyword):
    def check(validator, bound, value, schema):
        if bound is True:
            bound = schema.get(keyword.removeprefix("exclusive").lower())
        if bound is not False and bound is not None:
            yield from Standard.VALIDATORS[keyword](validator, bound, value, schema)

    return check


def check_pattern(validator, pattern, value, schema):
    # Python lacks some of ECMAScript's syntax.
    try:
        yield from Standard.VALIDATORS["pattern"](validator, pattern, value, schema)
    except re.error:
        yield jsonschema.ValidationError("the pattern cannot be checked")


def check_additional(validator, additional, value, schema):
    if additional is not False:
        yield from Standard.VALIDATORS["additionalProperties"](validator, additional, value, schema)


# `oneOf` is read as `anyOf`, since the branches of public documents overlap. `required` and `additionalProperties:
# false` are met by `Sampler.object`, which reads the parts of an `allOf` as one object, as their authors do.
Validator = jsonschema.validators.extend(
    Standard,
    {
        "type": check_type,
        "oneOf": Standard.VALIDATORS["anyOf"],
        "required": lambda *_: [],
        "additionalProperties": check_additional,
        "not": lambda _validator, refused, value, _schema: Standard({"not": refused}).iter_errors(value),
        "pattern": check_pattern,
        "exclusiveMinimum": check_bound("exclusiveMinimum"),
        "exclusiveMaximum": check_bound("exclusiveMaximum"),
    },
)


class Sampler:
    """Makes values with all optional properties down to `optional_depth`, and only the required ones below that."""

    def __init__(self, optional_depth, text=AWKWARD_TEXT):
        self.optional_depth = optional_depth
        self.text = text
        self.known = {}
        self.strings = Xeger(random.Random(0))

    def sample(self, *schemas, depth=0):
        key = (*map(id, schemas), depth)
        if key not in self.known:
            candidates = self.candidates(schemas, set(), depth) if depth < MAX_DEPTH else []
            valid = (each for each in candidates if all(Validator(schema).is_valid(each) for schema in schemas))
            # The schemas are kept, so that their ids are not used again.
            self.known[key] = (schemas, list(itertools.islice(valid, 1)))
        for value in self.known[key][1]:
            return value
        raise NoSample

    def candidates(self, schemas, chosen, depth):
        parts = conjuncts(schemas)
        for part, keyword in itertools.product(parts, ["oneOf", "anyOf"]):
            if part.get(keyword) and (id(part), keyword) not in chosen:
                # The sample with optional properties tries the branches from the other end.
                for branch in part[keyword][:: -1 if self.optional_depth else 1]:
                    yield from self.candidates([*parts, branch], chosen | {(id(part), keyword)}, depth)
                return

        merged = {keyword: value for part in parts for keyword, value in part.items()}
        if "const" in merged or "enum" in merged:
            listed = [merged["const"]] if "const" in merged else merged["enum"]
            yield from (value for value in listed if value not in (None, ""))
            return
        implied = "object" if "properties" in merged or "required" in merged else "string"
        types = merged.get("type", "array" if "items" in merged else implied)
        for name in [types] if isinstance(types, str) else types:
            try:
                yield from self.of_type(name, parts, merged, depth)
            except NoSample:
                continue

    def of_type(self, name, parts, merged, depth):
        if name == "object":
            yield self.object(parts, merged, depth)
            yield self.object(parts, merged, max(depth, self.optional_depth))
        elif name == "array":
            yield from self.arrays(parts, merged, depth)
        elif name == "boolean":
            yield True
        elif name in ("integer", "number"):
            bounds = [merged.get(key) for key in ["minimum", "exclusiveMinimum", "maximum", "multipleOf"]]
            bounds = [math.ceil(bound) for bound in bounds if type(bound) in (int, float) and abs(bound) < 2**53]
            yield from [1.5, 7, 0.5, *bounds, *(bound + 1 for bound in bounds)]
        elif name == "file" or merged.get("format") == "binary":
            yield FILE
        elif name == "string":
            yield from self.texts(merged)

    def texts(self, merged):
        text = FORMATS.get(merged.get("format"), self.text)
        yield text.ljust(merged.get("minLength", 0), "x")[: merged.get("maxLength")]
        examples = merged.get("examples")
        examples = [merged.get("example"), merged.get("default"), *(examples if isinstance(examples, list) else [])]
        yield from (each for each in examples if isinstance(each, str) and each)
        for _ in range(50 if "pattern" in merged else 0):
            try:
                text = self.strings.xeger(merged["pattern"])
            except (re.error, KeyError, ValueError):
                return
            if text and text.isprintable() and ".." not in text:
                yield text + "x" if text.endswith(" ") else text

    def arrays(self, parts, merged, depth):
        least = merged.get("minItems", 0)
        try:
            item = self.sample(*(part["items"] for part in parts if "items" in part), depth=depth)
            yield [item] * max(least, 1 if isinstance(item, dict) else 2)
            yield [item] * max(least, 1)
            if isinstance(item, str):
                yield [f"{item}{number}" for number in range(1, least + 1)]
        except (NoSample, RecursionError):
            yield []

    def object(self, parts, merged, depth):
        properties = {}
        for part in parts:
            for name, schema in (part.get("properties") or {}).items():
                properties.setdefault(name, []).append(schema)
        required = [name for part in parts if isinstance(part.get("required"), list) for name in part["required"]]
        least = merged.get("minProperties", 0)

        value = {}
        for name in dict.fromkeys([*required, *properties]):
            schemas = properties.get(name, [])
            is_wanted = name in required or depth < self.optional_depth or len(value) < least
            if is_wanted and not is_read_only(schemas):
                try:
                    value[name] = self.sample(*schemas, depth=depth + 1)
                except NoSample:
                    if name in required:
                        raise
        additional = merged.get("additionalProperties", True)
        if not properties and additional is not False and (depth < self.optional_depth or least):
            value["key"] = self.sample(*([] if additional is True else [additional]), depth=depth + 1)
        return value
